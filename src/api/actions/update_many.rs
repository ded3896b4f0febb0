//! `update_many`: changes every document that a filter matches.

use http::Method;

use super::shared::{WriteOptions, checked_update, params};
use super::{ApiAction, CollectionAction};
use crate::access::acl::Grant;
use crate::api::context::ActionContext;
use crate::api::input::{Changes, Input};
use crate::api::operation::Operation;
use crate::base::error::Result;
use crate::request::description::{HttpReply, Param};
use crate::request::http::HttpRequest;
use crate::request::operation::Mutation;
use crate::request::route::Place;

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

    fn restheart_serves(&self) -> bool {
        true
    }
}
