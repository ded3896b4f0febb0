//! Reads a tool call's values for a stored pipeline, and converts each to the type that its stage expects.

use bson::Document;

use super::repair::Repair;
use super::tool_input::{argument, unquoted};
use crate::agent::mcp::Call;
use crate::base::error::Result;
use crate::model::metadata::StoredPipeline;
use crate::model::pipeline::ValueType;
use crate::model::schema::FieldType;

/// `prefix` is what stands before a stored field's path in the stages.
pub(super) fn read_variables(
    call: &Call,
    pipeline: &StoredPipeline,
    prefix: &str,
    repair: &mut Repair<'_>,
    max_depth: usize,
) -> Result<Document> {
    let mut variables = Document::new();
    for (name, variable) in &pipeline.variables {
        let declared = variable.declared.as_ref();
        // A declared default is printed, because RESTHeart would not apply it.
        let Some(mut value) = argument(call, name, max_depth)?.or_else(|| declared?.default.clone()) else {
            continue;
        };
        let of_field = variable
            .usage
            .field
            .as_deref()
            .and_then(|field| repair.known.compared_type(field.strip_prefix(prefix)?));
        let wanted = match declared.and_then(|declared| declared.kind) {
            None => of_field.or_else(|| variable.usage.default.as_ref().map(FieldType::of)),
            Some(ValueType::String) => {
                of_field.filter(|kind| matches!(kind, FieldType::Date | FieldType::ObjectId))
            }
            Some(ValueType::Object | ValueType::Array) => {
                value = unquoted(name, value, max_depth)?;
                of_field
            }
            Some(ValueType::Integer) => Some(FieldType::Integer),
            Some(ValueType::Number) => {
                of_field.filter(|kind| *kind == FieldType::Decimal).or(Some(FieldType::Number))
            }
            Some(ValueType::Boolean) => Some(FieldType::Boolean),
            Some(ValueType::Date) => Some(FieldType::Date),
            Some(ValueType::ObjectId) => Some(FieldType::ObjectId),
        };
        if let Some(kind) = wanted {
            repair.coerce(name, &mut value, kind);
        }
        variables.insert(name, value);
    }
    Ok(variables)
}
