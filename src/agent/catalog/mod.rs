//! Turns definitions into resources, one builder for each kind, and tool calls into requests for the one road.

mod aggregation;
mod body_schema;
mod collection;
mod collection_call;
mod database;
pub(crate) mod explain;
mod function;
mod graphql;
mod knowledge;
mod mongo;
mod pipeline;
mod rehearsal;
mod repair;
mod road;
mod stream;
mod view;
mod writable;

pub(crate) use function::FunctionProvider;
pub(crate) use graphql::GraphQlProvider;
pub(crate) use mongo::MongoProvider;
pub(crate) use rehearsal::failing_examples;
