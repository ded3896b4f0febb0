//! The actions, and the function that takes a request to its outcome. Nothing here knows MCP.
//!
//! A network request and a tool call both end in [`dispatch::Api::run`].

pub(crate) mod actions;
pub(crate) mod context;
pub(crate) mod dispatch;
pub(crate) mod extend;
pub(crate) mod input;
mod management;
pub(crate) mod operation;
pub(crate) mod request;
pub(crate) mod routing;
