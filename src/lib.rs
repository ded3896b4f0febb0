//! Docent puts a MongoDB cluster in front of AI agents over MCP, and serves a RESTHeart-compatible HTTP API.
//!
//! Most people run the `docent` binary. A program that embeds the library starts from [`Docent`], and can add its
//! own [`McpAware`] providers, [`Function`]s and [`Hook`]s.

// The layers. Each imports only from those above it here; `docs/architecture.md` has their jobs.
mod base;

mod config;

mod request;

mod model;

mod store;

mod access;

mod exec;

mod api;

mod agent;

mod edge;

pub use access::auth::Principal;
pub use agent::mcp::{
    Call, CallResult, Changes, Descriptor, Example, InvalidationHook, McpAware, McpContext, McpResource,
};
pub use api::extend::{Function, Hook, OperationInfo, OperationKind, Transaction};
/// The attribute that implementations of [`McpAware`] and [`Hook`] need.
pub use async_trait::async_trait;
pub use base::error::{Error, ErrorCode, Result};
pub use config::settings::Settings;
pub use edge::cli::run_cli;
pub use edge::node::Docent;
pub use request::description::{Action, Param, ParamType};
