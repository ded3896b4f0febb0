//! The metadata of databases and collections, compiled.

mod collection;
mod database;
mod relation;
mod schemas;
mod stored_pipeline;

pub(crate) use collection::{Collection, CollectionInfo, Pipelines};
pub(crate) use database::{DatabaseMetadata, Owner};
pub(crate) use relation::Relation;
pub(crate) use schemas::SchemaStore;
pub(crate) use stored_pipeline::{PipelineVariable, StoredPipeline};
