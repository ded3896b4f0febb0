//! `update`: changes one document, by its id.

use super::prelude::*;
use super::shared::checked_update;
use crate::api::input::Changes;
use crate::model::pipeline::stages_of;
use crate::request::operation::{Modification, WriteMode};

#[derive(Clone, Debug)]
pub(crate) struct UpdateOne {
    id: Bson,
    options: WriteOptions,
    body: Body,
    mode: WriteMode,
}

#[derive(Clone, Debug)]
enum Body {
    Changes(Changes),
    /// Only HTTP takes an update pipeline.
    Pipeline(Vec<Document>),
}

impl CollectionAction for UpdateOne {
    const PLACE: Place = Place::AnyDocument;

    fn params() -> Vec<(&'static str, Param)> {
        vec![params::id(), params::changes()]
    }

    fn replies() -> Vec<HttpReply> {
        vec![HttpReply::empty("200", "The document is changed")]
    }
}

impl ApiAction for UpdateOne {
    const NAME: &str = "update";
    const METHOD: Method = Method::PATCH;

    fn read(input: &mut dyn Input, context: &ActionContext<'_>) -> Result<Self> {
        let (options, id) = (WriteOptions::read(input, context, &Self::METHOD)?, input.id()?);
        let stages = input.http_only(|http| match http.request.body(http.max_depth())? {
            Some(array @ Bson::Array(_)) => stages_of(array.clone()),
            _ => Ok(Vec::new()),
        })?;
        let body = if stages.is_empty() { Body::Changes(input.changes()?) } else { Body::Pipeline(stages) };
        Ok(Self {
            id,
            options,
            body,
            mode: input.http_only(|http| http.write_mode())?.unwrap_or(WriteMode::Update),
        })
    }

    fn print(&self, request: &mut HttpRequest) {
        request.set_body(match &self.body {
            Body::Changes(changes) => changes.to_body().into(),
            Body::Pipeline(stages) => stages.iter().collect(),
        });
    }

    fn authorize(self, context: &ActionContext<'_>, grant: &Grant<'_>) -> Result<Operation> {
        let modification = match self.body {
            Body::Changes(changes) => {
                Modification::Operators(checked_update(changes.update, Some(&self.id), context)?)
            }
            Body::Pipeline(stages) => {
                context.operators().check_update_pipeline(&stages)?;
                Modification::Pipeline(stages)
            }
        };
        self.options.authorize(Mutation::Update(self.id, modification, self.mode), context, grant)
    }

    fn id(&self) -> Option<&Bson> {
        Some(&self.id)
    }

    fn restheart_serves(&self) -> bool {
        true
    }
}
