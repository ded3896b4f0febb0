//! `aggregate`: a pipeline that the caller wrote.

use super::prelude::*;
use crate::access::acl::Stages;
use crate::base::ejson::{JsonMode, to_json};
use crate::config::settings::Settings;
use crate::model::block::McpBlock;
use crate::model::pipeline::stages_of;
use crate::request::operation::Concerns;

/// Parameters of `query` that a pipeline has stages for.
const NOT_BESIDE: [&str; 6] = ["filter", "sort", "keys", "page", "pagesize", "expand"];

#[derive(Clone, Debug)]
pub(crate) struct Aggregate {
    stages: Vec<Document>,
    cursor: Option<String>,
    concerns: Concerns,
}

impl CollectionAction for Aggregate {
    const PLACE: Place = Place::Itself;
    const SELECTOR: Option<&str> = Some("pipeline");

    fn params() -> Vec<(&'static str, Param)> {
        vec![(
            "pipeline",
            Param::new(ParamType::Array).with_description("Stages that read only this collection").required(),
        )]
    }

    fn replies() -> Vec<HttpReply> {
        HttpReply::documents()
    }

    fn why_off(block: &McpBlock, _: &Settings) -> Option<&'static str> {
        if block.aggregate { None } else { Some("The block does not set aggregate: true.") }
    }
}

impl ApiAction for Aggregate {
    const NAME: &str = "aggregate";
    const METHOD: Method = Method::GET;

    fn read(input: &mut dyn Input, context: &ActionContext<'_>) -> Result<Self> {
        if !context.collection()?.mcp.as_ref().is_some_and(|block| block.aggregate) {
            return Err(Error::forbidden(
                "This collection takes no `pipeline`, since its mcp block does not set `aggregate`",
            ));
        }
        if let Some(name) = input.http_only(|http| Ok(NOT_BESIDE.into_iter().find(|name| http.has(name))))? {
            return Err(Error::invalid(format!("`{name}` cannot be given with `pipeline`; use a stage")));
        }
        Ok(Self {
            stages: stages_of(input.pipeline()?)?,
            cursor: input.cursor()?,
            concerns: input.http_only(|http| http.concerns())?,
        })
    }

    fn print(&self, request: &mut HttpRequest) {
        request.add("pipeline", Some(to_json(&self.stages.iter().collect(), JsonMode::Exact)));
        request.add("cursor", self.cursor.as_ref());
    }

    fn authorize(self, context: &ActionContext<'_>, grant: &Grant<'_>) -> Result<Operation> {
        grant
            .aggregate(context.namespace()?, Stages::AdHoc(self.stages), self.cursor, self.concerns)
            .map(Operation::Aggregate)
    }
}
