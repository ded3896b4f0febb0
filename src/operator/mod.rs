//! The operator's side: drafting definitions, keeping them in files, linting them and applying them.

mod apply;
pub(crate) mod check;
mod definition;
mod diff;
pub(crate) mod drafts;
pub(crate) mod export;
mod finding;
pub(crate) mod folder;
mod plan;
mod root;
mod stored;
pub(crate) mod suggest;

pub(crate) use apply::Rollout;
pub(crate) use definition::{Definition, Definitions, Id, Key};
pub(crate) use finding::Finding;
pub(crate) use plan::{Action, Plan};
pub(crate) use root::{Root, connect};
