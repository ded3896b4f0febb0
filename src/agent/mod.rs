//! What agents see: the catalog, and the MCP tools over it.

pub(crate) mod catalog;
pub(crate) mod mcp;
