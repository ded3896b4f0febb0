//! From an `mcp` block to what an agent sees and calls.

mod aggregations;
mod collections;
mod invalid_definitions;
mod live_changes;
mod mistakes;
mod visibility;
