//! Stored definitions, compiled into an immutable snapshot that a watcher keeps current.
//!
//! Broken input is normal here: compiling gives a value and a list of problems, and the rest loads.

mod accounts;
mod block;
mod collection;
mod database;
pub(crate) mod escape;
mod fetch;
mod health;
mod problem;
mod relation;
mod schemas;
mod snapshot;
mod store;
mod stored_pipeline;
mod watcher;

pub(crate) use accounts::{Cached, FromStored, User};
pub(crate) use block::{BlockKind, CollectionAction, Example, McpBlock};
pub(crate) use collection::{Collection, CollectionInfo, Pipelines};
pub(crate) use database::{DatabaseMetadata, EtagPolicy, Owner};
pub(crate) use health::Health;
pub(crate) use problem::{Diagnostic, Problem, Problems, Reader, Severity};
pub(crate) use relation::Relation;
pub(crate) use schemas::SchemaStore;
pub(crate) use snapshot::Snapshot;
pub(crate) use store::{Change, Store};
pub(crate) use stored_pipeline::{StoredPipeline, Variable};
pub(crate) use watcher::Watcher;
