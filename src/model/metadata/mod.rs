//! The metadata of databases and collections, compiled.

mod collection;
mod database;
mod invocation;
mod relation;
mod schemas;
mod stored_pipeline;

pub(crate) use collection::{Collection, CollectionInfo};
pub(crate) use database::DatabaseMetadata;
pub(crate) use invocation::Invocation;
pub(crate) use relation::Relation;
pub(crate) use schemas::SchemaStore;
pub(crate) use stored_pipeline::{PipelineVariable, StoredPipeline};
