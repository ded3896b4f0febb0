//! Pipelines with `$var` placeholders: scanning, binding, summarising and policing them.

mod bind;
mod params;
mod policy;
mod summary;
mod template;

pub(crate) use bind::{Context, check_is_data, substitute};
pub(crate) use params::{Parameter, ValueType};
pub(crate) use policy::{Foreign, check_ad_hoc, foreign_collections};
pub(crate) use summary::summarize;
pub(crate) use template::{Template, Usage};
