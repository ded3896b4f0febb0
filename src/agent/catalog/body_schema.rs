//! A collection's schema, as one caller's `create` or `update` must meet it.

use serde_json::{Value, json};

use super::known_fields::KnownFields;
use super::view::View;
use crate::base::document::path;
use crate::model::metadata::Collection;
use crate::model::schema::{REFERENCE, SchemaId, SchemaSource, for_each_subschema};
use crate::request::description::Action;
use crate::request::route::Route;

/// `partial` is for an update, where no field is required.
pub(super) fn of(
    view: View<'_>,
    collection: &Collection,
    known: &KnownFields,
    action: &Action,
    partial: bool,
) -> Value {
    let Some(schema) = collection.schema().ok().flatten() else { return json!({ "type": "object" }) };
    let mut body = schema.inlined.clone();
    let writable = action.writable.as_deref().or_else(|| collection.mcp.as_ref()?.writable.as_deref());
    Tailor { view, known, server_sets: &action.server_sets, writable }.cut(&mut body, "", partial);
    body
}

/// Keeps only which properties are required.
pub(super) fn shorten(schema: &mut Value) {
    if let Some(keywords) = schema.as_object_mut().filter(|keywords| keywords.contains_key("properties")) {
        keywords.retain(|keyword, _| keyword == "type" || keyword == "required");
        keywords.insert(
            "description".into(),
            "Too long to show. See `fields`, and check a body with dry_run.".into(),
        );
    }
}

struct Tailor<'a> {
    view: View<'a>,
    known: &'a KnownFields,
    server_sets: &'a [String],
    writable: Option<&'a [String]>,
}

impl Tailor<'_> {
    fn cut(&self, schema: &mut Value, at: &str, partial: bool) {
        let Some(keywords) = schema.as_object_mut() else { return };
        if let Some(Value::String(reference)) = keywords.shift_remove(REFERENCE)
            && !at.is_empty()
            && let Some(uri) = self.resource_with_schema(&reference)
        {
            *schema = json!({ "type": "object", "description": format!("Shaped like a document of {uri}; see that resource's context."), "x-resource": uri });
            return;
        }
        // `fields` has the descriptions, and a context should say nothing twice.
        keywords.retain(|keyword, _| {
            keyword != "title" && (keyword != "description" || self.known.mask.is_none())
        });
        let is_wrapper = keywords
            .get("required")
            .and_then(Value::as_array)
            .is_some_and(|names| names.iter().filter_map(Value::as_str).any(|name| name.starts_with('$')));
        let mut required = match keywords.shift_remove("required") {
            Some(Value::Array(names)) if !partial || is_wrapper => names,
            _ => Vec::new(),
        };
        required.retain(|name| {
            name.as_str().is_some_and(|name| !self.server_sets.contains(&path::join(at, name)))
        });
        if let Some(Value::Object(properties)) = keywords.get_mut("properties")
            && !is_wrapper
        {
            properties.retain(|name, _| {
                required.contains(&name.as_str().into()) || self.is_offered(&path::join(at, name))
            });
        }
        if !required.is_empty() {
            keywords.insert("required".into(), required.into());
        }
        // An array is written whole, so its elements keep what they require.
        let partial = partial && !keywords.contains_key("items");
        for_each_subschema(schema, &mut |name, inner| {
            self.cut(inner, &name.map_or_else(|| at.to_owned(), |name| path::join(at, name)), partial)
        });
    }

    fn is_offered(&self, field: &str) -> bool {
        self.known.mask.as_ref().is_none_or(|mask| !mask.hides(field))
            && self
                .writable
                .is_none_or(|writable| writable.iter().any(|allowed| path::overlap(field, allowed)))
    }

    /// The URI of a collection that this caller sees, and that has the stored schema `uri`.
    fn resource_with_schema(&self, uri: &str) -> Option<String> {
        let source = Some(SchemaSource::Stored(SchemaId::from_uri(uri)?));
        self.view.gate.snapshot.collections().filter(|other| other.schema_source == source).find_map(
            |other| {
                Some(
                    super::collection::build(
                        self.view,
                        &Route::to_collection(&other.ns, &self.view.gate.settings.mounts)?,
                        other,
                    )?
                    .uri,
                )
            },
        )
    }
}
