//! What aggregations and change streams share: variables as parameters, and a summary.

use bson::{Bson, Document};
use indexmap::IndexMap;

use super::collection_call::{argument, unquoted};
use super::repair::Repair;
use super::view::{View, examples_of};
use crate::agent::mcp::{Call, McpResource, Param, ParamType};
use crate::base::ejson::{JsonMode, to_json, to_value};
use crate::base::error::Result;
use crate::model::metadata::{Collection, PipelineVariable, StoredPipeline};
use crate::model::pipeline::{Parameter, ValueType, summarize};
use crate::model::schema::FieldType;
use crate::request::http::HttpRequest;
use crate::request::route::Place;

/// The aggregation or stream at `place`.
pub(super) fn at<'a>(collection: &'a Collection, place: &Place) -> Option<&'a StoredPipeline> {
    match place {
        Place::Aggregation(uri) => collection.aggregations.get(uri)?.as_deref(),
        Place::Stream(uri) => collection.streams.get(uri)?.as_deref(),
        _ => None,
    }
}

pub(super) fn params(pipeline: &StoredPipeline) -> IndexMap<String, Param> {
    pipeline.variables.iter().map(|(name, variable)| (name.clone(), param_of(variable))).collect()
}

fn param_of(variable: &PipelineVariable) -> Param {
    let declared = variable
        .declared
        .clone()
        .unwrap_or(Parameter { kind: Some(ValueType::String), ..Parameter::default() });
    let (kind, form) = declared.kind.map_or((None, None), |kind| match kind {
        ValueType::String => (Some(ParamType::String), None),
        ValueType::Integer => (Some(ParamType::Integer), None),
        ValueType::Number => (Some(ParamType::Number), None),
        ValueType::Boolean => (Some(ParamType::Boolean), None),
        ValueType::Object => (Some(ParamType::Object), None),
        ValueType::Array => (Some(ParamType::Array), None),
        ValueType::Date => (Some(ParamType::String), Some("An ISO 8601 date.")),
        ValueType::ObjectId => (Some(ParamType::String), Some("An ObjectId in hex.")),
    });
    let json = |value: Bson| to_value(&value, JsonMode::Agent);
    Param {
        kind,
        description: declared
            .description
            .into_iter()
            .chain(form.map(str::to_owned))
            .reduce(|description, form| format!("{description} {form}")),
        required: variable.is_required(),
        allowed: declared.allowed.map(Bson::Array).map(json),
        default: declared.default.or_else(|| variable.usage.default.clone()).map(json),
        unchecked: true,
    }
}

pub(super) fn detail(pipeline: &StoredPipeline, mut resource: McpResource) -> McpResource {
    let block = pipeline.mcp.as_ref();
    resource.warnings.extend(pipeline.warnings.iter().cloned());
    resource.examples = block.map(examples_of).unwrap_or_default();
    resource.with_detail(
        "pipeline_summary",
        block
            .and_then(|block| block.pipeline_summary.clone())
            .unwrap_or_else(|| summarize(&pipeline.template)),
    )
}

/// Adds the call's variables as `avars`. `prefix` is what stands before a stored field's path in the stages.
pub(super) fn with_variables(
    view: View<'_>,
    request: HttpRequest,
    pipeline: &StoredPipeline,
    call: &Call,
    prefix: &str,
    repair: &mut Repair<'_>,
) -> Result<HttpRequest> {
    let max_depth = view.gate.settings.limits.max_depth;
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
            .and_then(|field| repair.compared_type(field.strip_prefix(prefix)?));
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
        wanted.into_iter().for_each(|kind| repair.coerce(name, &mut value, kind));
        variables.insert(name, value);
    }
    let request = if variables.is_empty() {
        request
    } else {
        request.with_parameter("avars", to_json(&variables.into(), JsonMode::Exact))
    };
    Ok(call.cursor.iter().fold(request, |request, cursor| request.with_parameter("cursor", cursor)))
}

/// Adds the argument `name` as the query parameter `parameter`, unless a variable has that name.
pub(super) fn with_option(
    request: HttpRequest,
    pipeline: &StoredPipeline,
    call: &Call,
    name: &str,
    parameter: &str,
) -> HttpRequest {
    let value = call.args.get(name).filter(|_| !pipeline.variables.contains_key(name));
    value.into_iter().fold(request, |request, value| {
        request.with_parameter(parameter, value.as_str().map_or_else(|| value.to_string(), str::to_owned))
    })
}
