//! Docent puts a MongoDB cluster in front of AI agents over MCP, and serves a RESTHeart-compatible HTTP API.
//!
//! Most people run the `docent` binary. A program that embeds the library starts from [`Docent`], and can add its
//! own [`McpAware`] providers, [`Function`]s and [`Hook`]s.

mod acl;
mod api;
mod auth;
mod catalog;
mod cli;
mod cluster;
mod console;
mod demo;
mod document;
mod ejson;
mod engine;
mod error;
mod extend;
mod graphql;
mod mcp;
mod metadata;
mod metrics;
mod namespace;
mod nearest;
mod openapi;
mod operation;
mod operator;
mod pipeline;
mod predicate;
mod quota;
mod schema;
mod server;
mod settings;
mod state;
mod streams;

/// The attribute that implementations of [`McpAware`] and [`Hook`] need.
pub use async_trait::async_trait;
pub use auth::Principal;
pub use cli::run_cli;
pub use error::{Error, ErrorCode, Result};
pub use extend::{Function, Hook, OperationInfo, OperationKind, Transaction};
pub use mcp::{
    Action, Call, CallResult, Changes, Descriptor, Example, InvalidationHook, McpAware, McpContext,
    McpResource, Param, ParamType,
};
pub use server::Docent;
pub use settings::Settings;
