//! The arguments of `explain` and `export`: those of `query`, or a pipeline.

use crate::access::acl::BoundRead;
use crate::api::actions::aggregate::Aggregate;
use crate::api::actions::prelude::*;
use crate::api::actions::query::Query;
use crate::model::block::McpBlock;

/// The read whose rows are wanted.
#[derive(Clone, Debug)]
pub(crate) enum RowSource {
    Query(Box<Query>),
    Pipeline(Aggregate),
}

impl RowSource {
    pub fn params() -> impl Iterator<Item = (&'static str, Param)> {
        let pipeline = Aggregate::params().into_iter().filter(|(name, _)| *name == "pipeline");
        let borrow = |(name, param)| (name, Param { carrier: Carrier::Borrowed, required: false, ..param });
        Query::params().into_iter().chain(pipeline).map(borrow)
    }

    pub fn read(input: &mut dyn Input, context: &ActionContext<'_>) -> Result<Self> {
        if !input.has("pipeline") {
            return Ok(Self::Query(Box::new(Query::read_rows(input, context)?)));
        }
        if context.collection()?.mcp.as_ref().is_some_and(|block| !block.lists(Aggregate::NAME)) {
            return Err(Error::forbidden(
                "This collection takes no `pipeline`, since it does not offer `aggregate`",
            ));
        }
        Aggregate::read_rows(input, context).map(Self::Pipeline)
    }

    pub fn print(&self, request: &mut HttpRequest) {
        match self {
            Self::Query(query) => query.print(request),
            Self::Pipeline(pipeline) => pipeline.print(request),
        }
    }

    pub fn stages(&self, context: &ActionContext<'_>) -> Vec<Document> {
        match self {
            Self::Query(query) => query.stages(context),
            Self::Pipeline(pipeline) => pipeline.stages(context),
        }
    }

    pub fn names_a_page(&self) -> bool {
        matches!(self, Self::Query(query) if query.page.is_given())
    }

    pub fn authorize(self, context: &ActionContext<'_>, grant: &Grant<'_>) -> Result<BoundRead> {
        let operation = match self {
            Self::Query(query) => query.authorize(context, grant)?,
            Self::Pipeline(pipeline) => pipeline.authorize(context, grant)?,
        };
        match operation {
            Operation::Find(find) => Ok(BoundRead::Find(find)),
            Operation::Aggregate(pipeline) if !pipeline.writes => Ok(BoundRead::Pipeline(Box::new(pipeline))),
            _ => Err(Error::internal("a source of rows is no read")),
        }
    }
}

/// Turns off an action that is offered only where `query` is.
pub(crate) fn follows_query(block: &McpBlock) -> Option<&'static str> {
    if block.lists(Query::NAME) {
        None
    } else {
        Some("The block's actions list leaves out query, which it needs.")
    }
}

/// Refuses any of `others`, which `name` would otherwise ignore.
pub(crate) fn refuse_beside(name: &str, others: &[&str], input: &dyn Input) -> Result<()> {
    match others.iter().find(|other| input.has(other)) {
        Some(other) => Err(Error::invalid(format!("`{other}` cannot be given with `{name}`"))),
        None => Ok(()),
    }
}
