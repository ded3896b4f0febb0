//! `delete_many`: deletes every document that a filter matches.

use http::Method;

use super::shared::{WriteOptions, params};
use super::{ApiAction, CollectionAction, Report};
use crate::access::acl::Grant;
use crate::api::context::ActionContext;
use crate::api::input::Input;
use crate::api::operation::Operation;
use crate::base::error::Result;
use crate::request::description::{HttpReply, Param};
use crate::request::http::HttpRequest;
use crate::request::operation::Mutation;
use crate::request::outcome::Written;
use crate::request::route::Place;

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

    fn restheart_serves(&self) -> bool {
        true
    }

    fn report(written: &Written, _: usize) -> Report {
        Report::deleted(written)
    }
}
