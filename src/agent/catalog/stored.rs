//! What aggregations and change streams share: how they are found, and their details.

use super::view::examples_of;
use crate::agent::mcp::McpResource;
use crate::model::metadata::{Collection, StoredPipeline};
use crate::model::pipeline::summarize;
use crate::request::route::Place;

/// The aggregation or stream at `place`.
pub(super) fn at<'a>(collection: &'a Collection, place: &Place) -> Option<&'a StoredPipeline> {
    match place {
        Place::Aggregation(uri) => collection.aggregations.get(uri)?.as_deref(),
        Place::Stream(uri) => collection.streams.get(uri)?.as_deref(),
        _ => None,
    }
}

pub(super) fn detail(pipeline: &StoredPipeline, mut resource: McpResource) -> McpResource {
    let block = pipeline.mcp.as_ref();
    resource.warnings.extend(pipeline.warnings.iter().cloned());
    resource.examples = block.map(examples_of).unwrap_or_default();
    resource.with_detail(
        "pipeline_summary",
        block
            .and_then(|block| block.pipeline_summary.clone())
            .unwrap_or_else(|| summarize(&pipeline.template)),
    )
}
