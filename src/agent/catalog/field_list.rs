//! The `fields` of a collection's context.

use serde_json::{Map, Value, json};

use super::known_fields::KnownFields;
use crate::base::document::path;
use crate::base::ejson::{JsonMode, to_value};
use crate::model::schema::{Field, FieldValues};

/// How much a context tells of the sampled values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ValuesTold {
    Nothing,
    Formats,
    All,
}

impl KnownFields {
    /// The context's `fields`, in about `budget` bytes, and what did not fit. Paths come before descriptions, those
    /// before what `told` allows of values, and shallow fields before deep ones.
    pub fn describe(&self, budget: usize, told: ValuesTold) -> (Map<String, Value>, Option<String>) {
        let declared = self.declared_fields();
        let omits_id = declared.is_some_and(|fields| fields.get("_id").is_none());
        let id = if omits_id { self.sampled("_id").map(|field| ("_id", field)) } else { None };
        let mut visible: Vec<(&str, &Field)> = id
            .into_iter()
            .chain(declared.unwrap_or(&self.sample.fields).iter())
            .filter(|(path, _)| self.is_visible(path))
            .collect();
        let mut fields: Map<String, Value> =
            visible.iter().map(|(path, _)| ((*path).to_owned(), Value::Null)).collect();
        visible.sort_by_key(|(path, _)| path.matches('.').count());
        let mut bytes = 0;
        let mut fits = |more: usize| {
            bytes += more;
            bytes <= budget
        };
        for (path, field) in &visible {
            let kind = field.type_name();
            if fits(path.len() + kind.len() + r#""":{"type":""},"#.len()) {
                fields[*path] = json!({ "type": kind });
            }
        }
        for path in self.bulky() {
            if let Some(entry) = fields.get_mut(path).filter(|entry| entry.is_object()) {
                entry["bulky"] = true.into();
            }
        }
        let mut lacks_descriptions = false;
        for (path, field) in &visible {
            match &field.description {
                Some(text) if fits(text.len() + r#","description":"""#.len()) => {
                    fields[*path]["description"] = text.as_str().into();
                }
                Some(_) => lacks_descriptions = true,
                None => {}
            }
        }
        for (path, _) in visible.iter().filter(|_| told != ValuesTold::Nothing) {
            let Some(FieldValues { few, format }) = self.sample.values.get(*path) else { continue };
            let few = if few.is_empty() || told == ValuesTold::Formats {
                None
            } else {
                Some(to_value(&few.clone().into(), JsonMode::Agent))
            };
            for (key, value) in [("values", few), ("format", format.map(Value::from))] {
                if let Some(value) =
                    value.filter(|value| fits(key.len() + value.to_string().len() + r#","":"#.len()))
                {
                    fields[*path][key] = value;
                }
            }
        }
        fields.retain(|_, entry| !entry.is_null());
        let left_out = match visible.len() - fields.len() {
            0 if lacks_descriptions => {
                Some("Some fields' descriptions are left out, to keep this short.".into())
            }
            0 => None,
            omitted => Some(format!("{omitted} more fields, the most deeply nested, are not listed.")),
        };
        (fields, left_out)
    }

    /// The sampled fields of which a few would fill a result, each as deep as it can be.
    fn bulky(&self) -> Vec<&str> {
        let all: Vec<&str> = self
            .sample
            .fields
            .iter()
            .filter(|(_, field)| field.seen.is_bulky)
            .map(|(path, _)| path)
            .collect();
        all.iter()
            .copied()
            .filter(|outer| !all.iter().any(|inner| inner != outer && path::is_within(inner, outer)))
            .collect()
    }

    pub fn bulk_warning(&self) -> Option<String> {
        let keys: Map<String, Value> =
            self.bulky().into_iter().take(5).map(|path| (path.to_owned(), 0.into())).collect();
        if keys.is_empty() {
            return None;
        }
        Some(format!(
            "Bulky fields soon fill a result. To leave them out, use `keys`: {}.",
            Value::from(keys)
        ))
    }
}
