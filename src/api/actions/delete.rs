//! `delete`: deletes one document, by its id.

use super::prelude::*;

#[derive(Clone, Debug)]
pub(crate) struct DeleteOne {
    options: WriteOptions,
    id: Bson,
}

impl CollectionAction for DeleteOne {
    const PLACE: Place = Place::AnyDocument;

    fn params() -> Vec<(&'static str, Param)> {
        vec![params::id()]
    }

    fn replies() -> Vec<HttpReply> {
        vec![HttpReply::empty("204", "The document is deleted")]
    }
}

impl ApiAction for DeleteOne {
    const NAME: &str = "delete";
    const METHOD: Method = Method::DELETE;

    fn read(input: &mut dyn Input, context: &ActionContext<'_>) -> Result<Self> {
        Ok(Self { options: WriteOptions::read(input, context, &Self::METHOD)?, id: input.id()? })
    }

    fn print(&self, _: &mut HttpRequest) {}

    fn authorize(self, context: &ActionContext<'_>, grant: &Grant<'_>) -> Result<Operation> {
        self.options.authorize(Mutation::Delete(self.id), context, grant)
    }

    fn id(&self) -> Option<&Bson> {
        Some(&self.id)
    }

    fn restheart_serves(&self) -> bool {
        true
    }

    fn report(written: &Written, _: usize) -> Report {
        Report::deleted(written)
    }
}
