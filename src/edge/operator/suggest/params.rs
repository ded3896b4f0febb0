//! Drafts the `mcp` block of an aggregation or a stream, with a type for each variable.

use bson::{Bson, Document, doc};

use crate::base::document::{elements, only_field};
use crate::model::metadata::{PipelineVariable, StoredPipeline};
use crate::model::pipeline::ValueType;
use crate::model::schema::{FieldType, Fields};

/// Gives `entry` a block if it has none, and declares the variables that its block does not.
pub(super) fn complete(
    entry: &mut Document,
    pipeline: &StoredPipeline,
    fields: &Fields,
    description: String,
) {
    let block =
        entry.entry("mcp").or_insert_with(|| doc! { "enabled": false, "description": description }.into());
    let Some(block) = block.as_document_mut() else { return };
    for (name, variable) in &pipeline.variables {
        if let Bson::Document(params) = block.entry("params").or_insert_with(|| Document::new().into()) {
            params
                .entry(name.clone())
                .or_insert_with(|| declaration(name, variable, pipeline, fields).into());
        }
    }
}

fn declaration(
    name: &str,
    variable: &PipelineVariable,
    pipeline: &StoredPipeline,
    fields: &Fields,
) -> Document {
    let field =
        variable.usage.field.as_deref().map(|path| path.strip_prefix("fullDocument.").unwrap_or(path));
    let mut stages = pipeline.template.stages();
    let by_operator = stages.find_map(|(stage, _)| demanded_type(stage, name));
    let has_parts =
        pipeline.template.usages().keys().find_map(|used| match used.strip_prefix(name)?.chars().next()? {
            '.' => Some(ValueType::Object),
            '[' => Some(ValueType::Array),
            _ => None,
        });
    let by_field = field.and_then(|path| fields.get(path)?.only_type());
    let by_default = variable.usage.default.as_ref().map(FieldType::of);
    let kind = by_operator
        .or(has_parts)
        .or(by_field.or(by_default).and_then(value_type))
        .unwrap_or(ValueType::String);
    let mut declared = doc! { "type": kind.name(), "required": variable.usage.required };
    if let Some(field) = field {
        declared.insert("description", format!("Compared with {field}."));
    }
    declared
}

/// The type that an operator demands, where the variable `name` is its whole operand.
fn demanded_type(within: &Document, name: &str) -> Option<ValueType> {
    within.iter().find_map(|(key, value)| {
        let placeholder = value.as_document().and_then(only_field).filter(|(key, _)| *key == "$var");
        let Some((_, named)) = placeholder else {
            return elements(value)
                .iter()
                .filter_map(Bson::as_document)
                .find_map(|inner| demanded_type(inner, name));
        };
        let kind = match key.as_str() {
            "$limit" | "$skip" | "$size" | "size" => ValueType::Integer,
            "$in" | "$nin" | "$all" => ValueType::Array,
            "$sort" | "$match" | "$project" => ValueType::Object,
            "$exists" => ValueType::Boolean,
            _ => return None,
        };
        if elements(named).first()?.as_str()? == name { Some(kind) } else { None }
    })
}

fn value_type(kind: FieldType) -> Option<ValueType> {
    match kind {
        FieldType::Decimal => Some(ValueType::Number),
        kind => ValueType::ALL.into_iter().find(|declared| declared.name() == kind.name()),
    }
}
