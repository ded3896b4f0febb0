//! `delete_many`: deletes every document that a filter matches.

use super::prelude::*;

#[derive(Clone, Debug)]
pub(crate) struct DeleteMany(WriteOptions);

impl CollectionAction for DeleteMany {
    const PLACE: Place = Place::Bulk;

    fn params() -> Vec<(&'static str, Param)> {
        vec![params::bulk_filter()]
    }

    fn replies() -> Vec<HttpReply> {
        vec![HttpReply::counts()]
    }
}

impl ApiAction for DeleteMany {
    const NAME: &str = "delete_many";
    const METHOD: Method = Method::DELETE;

    fn read(input: &mut dyn Input, context: &ActionContext<'_>) -> Result<Self> {
        WriteOptions::read_bulk(input, context, &Self::METHOD).map(Self)
    }

    fn print(&self, request: &mut HttpRequest) {
        request.add_filter(&self.0.filter);
    }

    fn authorize(self, context: &ActionContext<'_>, grant: &Grant<'_>) -> Result<Operation> {
        self.0.authorize(Mutation::DeleteMany, context, grant)
    }

    fn stages(&self, _: &ActionContext<'_>) -> Vec<Document> {
        vec![doc! { "$match": &self.0.filter }]
    }

    fn restheart_serves(&self) -> bool {
        true
    }

    fn report(written: &Written, _: usize) -> Report {
        Report::deleted(written)
    }
}
