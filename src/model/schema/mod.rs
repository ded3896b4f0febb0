//! What is known about a collection's documents: their JSON Schema, and the types of their fields.

mod compile;
mod drafts;
mod fields;
mod numbers;
mod rewrite;
mod sample;
mod sensitive;
mod values;

pub(crate) use compile::{Schema, SchemaId, SchemaSource, Violation, check_storable};
pub(crate) use drafts::{declares_draft, modern};
pub(crate) use fields::{Field, FieldType, Fields, Seen};
pub(crate) use rewrite::{REFERENCE, for_each_subschema};
pub(crate) use sensitive::{Sensitivity, paths_to_hide, sensitivity_of};
pub(crate) use values::{FieldValues, sensitivity_along, text_format, values_at};
