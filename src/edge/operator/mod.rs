//! The operator's side: drafting definitions, keeping them in files, linting them and applying them.

mod apply;
pub(crate) mod check;
pub(crate) mod drafts;
pub(crate) mod export;

mod plan;
mod root;
mod stored;
pub(crate) mod suggest;

pub(crate) use apply::Rollout;
pub(crate) use plan::{Action, RolloutPlan};
pub(crate) use root::{Root, connect};
