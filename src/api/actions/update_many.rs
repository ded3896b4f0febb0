//! `update_many`: changes every document that a filter matches.

use super::prelude::*;
use super::shared::checked_update;
use crate::api::input::Changes;

#[derive(Clone, Debug)]
pub(crate) struct UpdateMany {
    options: WriteOptions,
    changes: Changes,
}

impl CollectionAction for UpdateMany {
    const PLACE: Place = Place::Bulk;

    fn params() -> Vec<(&'static str, Param)> {
        vec![params::bulk_filter(), params::changes()]
    }

    fn replies() -> Vec<HttpReply> {
        vec![HttpReply::counts()]
    }
}

impl ApiAction for UpdateMany {
    const NAME: &str = "update_many";
    const METHOD: Method = Method::PATCH;

    fn read(input: &mut dyn Input, context: &ActionContext<'_>) -> Result<Self> {
        Ok(Self {
            options: WriteOptions::read_bulk(input, context, &Self::METHOD)?,
            changes: input.changes()?,
        })
    }

    fn print(&self, request: &mut HttpRequest) {
        request.add_filter(&self.options.filter);
        request.set_body(self.changes.to_body().into());
    }

    fn authorize(self, context: &ActionContext<'_>, grant: &Grant<'_>) -> Result<Operation> {
        let update = checked_update(self.changes.update, None, context)?;
        self.options.authorize(Mutation::UpdateMany(update), context, grant)
    }

    fn stages(&self, _: &ActionContext<'_>) -> Vec<Document> {
        vec![doc! { "$match": &self.options.filter }]
    }

    fn restheart_serves(&self) -> bool {
        true
    }
}
