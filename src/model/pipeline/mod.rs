//! Pipelines, filters and expressions: the table of what MongoDB documents, the walker over it, and stored pipelines
//! with `$var` placeholders.

mod bind;
mod operators;
mod params;
mod policy;
mod stages;
mod summary;
mod template;
mod walk;

pub(crate) use bind::{check_is_data, substitute};
pub(crate) use operators::LOGICAL;
pub(crate) use params::{Parameter, ValueType};
pub(crate) use policy::OperatorPolicy;
pub(crate) use stages::{
    FieldEffect, Foreign, RowFilterPlace, RowOrder, Stage, foreign_collections, stages_of,
};
pub(crate) use summary::summarize;
pub(crate) use template::{Template, Usage};
pub(crate) use walk::Position;
