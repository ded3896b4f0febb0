//! The URL grammar, and the one road from a request to its outcome.
//!
//! A network request and a tool call both end in [`Api::run`].

mod graphql;
mod mount;
mod parameters;
mod parse;
mod parse_write;
mod request;
mod route;
mod run;
mod subscribe;
#[cfg(test)]
mod tests;
mod undroppable;

pub(crate) use mount::Mount;
pub(crate) use parameters::bare_etag;
pub(crate) use request::{ApiRequest, encode, parse_query};
pub(crate) use route::{Place, Route, Target, may_be_id, render_id};
pub(crate) use run::{Api, Call, Outcome, Plan, plan};
