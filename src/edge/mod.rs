//! Sockets, pages and commands.

pub(crate) mod check;
pub(crate) mod cli;
pub(crate) mod console;
pub(crate) mod demo;
pub(crate) mod node;
pub(crate) mod openapi;
pub(crate) mod operator;
pub(crate) mod server;
