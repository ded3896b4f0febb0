//! Turns definitions into resources, one builder for each kind, and tool calls into requests for the one road.

mod aggregation;
mod body_schema;
mod calls;
mod collection;
mod collection_call;
mod database;
mod examples;
pub(crate) mod explain;
mod function;
mod graphql;
mod known_fields;
mod mongo;
mod pipeline;
mod repair;
mod stream;
mod view;
mod writable;

pub(crate) use examples::failing_examples;
pub(crate) use function::FunctionProvider;
pub(crate) use graphql::GraphQlProvider;
pub(crate) use mongo::MongoProvider;
