//! Runs authorised operations on MongoDB. Nothing here knows HTTP or MCP.

pub(crate) mod engine;
pub(crate) mod streams;
