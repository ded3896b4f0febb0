//! `delete`: deletes one document, by its id.

use bson::Bson;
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
