//! A PUT of one document, which replaces it whole. Only HTTP has this.

use super::prelude::*;
use super::shared::{check_same_id, storable};
use crate::base::document::path;
use crate::request::operation::WriteMode;

#[derive(Clone, Debug)]
pub(crate) struct Replace {
    options: WriteOptions,
    id: Bson,
    body: Document,
    mode: WriteMode,
}

impl ApiAction for Replace {
    const NAME: &str = "replace";
    const METHOD: Method = Method::PUT;

    fn read(input: &mut dyn Input, context: &ActionContext<'_>) -> Result<Self> {
        Ok(Self {
            options: WriteOptions::read(input, context, &Self::METHOD)?,
            id: input.id()?,
            body: input.body()?,
            mode: input.http_only(|http| http.write_mode())?.unwrap_or(WriteMode::Update),
        })
    }

    fn print(&self, request: &mut HttpRequest) {
        request.set_body(self.body.clone().into());
    }

    fn authorize(self, context: &ActionContext<'_>, grant: &Grant<'_>) -> Result<Operation> {
        path::check_padding(&self.body.clone().into())?;
        let mut document = storable(self.body, WriteMode::Insert, context)?;
        if let Some(in_body) = document.insert("_id", self.id.clone()) {
            check_same_id(&self.id, &in_body)?;
        }
        self.options.authorize(Mutation::Store(document, self.mode), context, grant)
    }

    fn id(&self) -> Option<&Bson> {
        Some(&self.id)
    }
}
