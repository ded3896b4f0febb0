//! Integration tests. Each one runs the real binary against a mongod of its own.

mod graphql;
mod support;
