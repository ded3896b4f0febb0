//! `aggregate`: a pipeline that the caller wrote.

use super::prelude::*;
use crate::access::acl::Stages;
use crate::base::ejson::{JsonMode, to_json};
use crate::config::settings::Settings;
use crate::model::block::McpBlock;
use crate::model::pipeline::stages_of;
use crate::request::operation::Delivery;

/// Parameters of `query` that a pipeline has stages for.
const NOT_BESIDE: [&str; 6] = ["filter", "sort", "keys", "page", "pagesize", "expand"];

#[derive(Clone, Debug)]
pub(crate) struct Aggregate {
    stages: Vec<Document>,
    delivery: Delivery,
}

impl Aggregate {
    /// The arguments that choose the rows, without those that say how a page of them is sent.
    pub(super) fn read_rows(input: &mut dyn Input, context: &ActionContext<'_>) -> Result<Self> {
        if !context.collection()?.mcp.as_ref().is_some_and(|block| block.aggregate) {
            return Err(Error::forbidden(
                "This collection takes no `pipeline`, since its mcp block does not set `aggregate`",
            ));
        }
        if let Some(name) = NOT_BESIDE.into_iter().find(|name| input.has(name)) {
            return Err(Error::invalid(format!("`{name}` cannot be given with `pipeline`; use a stage")));
        }
        let stages = stages_of(input.pipeline()?)?;
        let concerns = input.http_only(|http| http.concerns())?;
        Ok(Self { stages, delivery: Delivery { concerns, ..Delivery::default() } })
    }
}

impl CollectionAction for Aggregate {
    const PLACE: Place = Place::Itself;
    const SELECTOR: Option<&str> = Some("pipeline");

    fn params() -> Vec<(&'static str, Param)> {
        let pipeline =
            Param::new(ParamType::Array).with_description("Stages; they may join other collections");
        vec![("pipeline", pipeline.required()), params::format()]
    }

    fn replies() -> Vec<HttpReply> {
        HttpReply::rows()
    }

    fn why_off(block: &McpBlock, _: &Settings) -> Option<&'static str> {
        if block.aggregate { None } else { Some("The block does not set aggregate: true.") }
    }
}

impl ApiAction for Aggregate {
    const NAME: &str = "aggregate";
    const METHOD: Method = Method::GET;

    fn read(input: &mut dyn Input, context: &ActionContext<'_>) -> Result<Self> {
        let Self { stages, delivery } = Self::read_rows(input, context)?;
        Ok(Self {
            stages,
            delivery: Delivery { cursor: input.cursor()?, layout: input.layout()?, ..delivery },
        })
    }

    fn print(&self, request: &mut HttpRequest) {
        request.add("pipeline", Some(to_json(&self.stages.iter().collect(), JsonMode::Exact)));
        request.add("cursor", self.delivery.cursor.as_ref());
        request.add("format", self.delivery.layout.parameter());
    }

    fn authorize(self, context: &ActionContext<'_>, grant: &Grant<'_>) -> Result<Operation> {
        grant
            .aggregate(context.namespace()?, Stages::AdHoc(self.stages), self.delivery)
            .map(Operation::Aggregate)
    }

    fn stages(&self, _: &ActionContext<'_>) -> Vec<Document> {
        self.stages.clone()
    }
}
