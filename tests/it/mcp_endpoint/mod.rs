//! The MCP transports: HTTP in each protocol version, and standard input and output.

mod access;
mod protocols;
mod stdio;
