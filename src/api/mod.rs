//! The actions, and the function that takes a request to its outcome. Nothing here knows MCP.

pub(crate) mod dispatch;
pub(crate) mod extend;
pub(crate) mod parameters;
pub(crate) mod parse;
pub(crate) mod parse_write;
