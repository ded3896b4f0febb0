//! Reads a tool call's values for a stored pipeline, and converts each to the type that its stage expects.

use bson::{Bson, Document};

use super::repair::Repair;
use super::tool_input::{argument, unquoted};
use crate::agent::mcp::Call;
use crate::base::error::Result;
use crate::model::metadata::{PipelineVariable, StoredPipeline};
use crate::model::pipeline::{Position, ValueType};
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
        let mut given = argument(call, name, max_depth)?;
        if given.as_ref().is_some_and(|value| stands_for_nothing(value, variable)) {
            repair.hint(format!("`{name}` is optional and was empty, so it was taken as not given."));
            given = None;
        }
        let Some(mut value) = given.or_else(|| declared?.default.clone()) else {
            continue;
        };
        let field = variable.usage.field.as_deref().and_then(|field| field.strip_prefix(prefix));
        let operator = variable.usage.operator.as_deref().unwrap_or_default();
        let is_compared = Position::Condition.under(operator).is_in_filter();
        let of_field = field.filter(|_| is_compared).and_then(|field| repair.known.compared_type(field));
        let wanted = match declared.and_then(|declared| declared.kind) {
            None => of_field.or_else(|| variable.usage.default.as_ref().map(FieldType::of)),
            Some(ValueType::String) => of_field
                .filter(|kind| matches!(kind, FieldType::Date | FieldType::ObjectId | FieldType::Binary)),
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
        if let Some(field) = field.filter(|_| call.args.contains_key(name)) {
            let mut mended = value.clone();
            repair.tested(name, field, operator, &mut mended);
            // A value that the block's enum lists stays as it is.
            if declared.is_none_or(|declared| declared.check(name, &mended).is_ok()) {
                value = mended;
            }
        }
        variables.insert(name, value);
    }
    if let Some(when) = &pipeline.notify_when
        && call.args.get(&when.parameter).is_some_and(|audience| audience == "")
    {
        repair.hint(format!(
            "`{}` is empty, so only events with an empty value there come. Leave it out for all.",
            when.parameter
        ));
    }
    Ok(variables)
}

/// Whether `value` is the empty text that forms and models send for what they leave out.
fn stands_for_nothing(value: &Bson, variable: &PipelineVariable) -> bool {
    let is_listed = variable
        .declared
        .iter()
        .flat_map(|declared| &declared.allowed)
        .any(|allowed| allowed.contains(value));
    value.as_str().is_some_and(|text| text.trim().is_empty()) && !variable.is_required() && !is_listed
}
