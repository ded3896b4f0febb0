//! What one caller may know of a collection's fields: from its schema, and from a sample of their own rows.

use std::sync::Arc;

use http::Method;
use serde_json::{Map, Value, json};

use super::view::View;
use crate::acl::Scope;
use crate::api::{Api, Place, Route};
use crate::document::{Visibility, path};
use crate::engine::Sample;
use crate::error::Error;
use crate::metadata::Collection;
use crate::schema::{Field, Fields};

/// Leaves room for the rest of a context within 8 KB.
const FIELDS_BYTES: usize = 3500;

pub(super) struct Knowledge {
    collection: Arc<Collection>,
    /// `None` if the caller may not read the collection.
    pub scope: Option<Scope>,
    pub sample: Arc<Sample>,
    /// Why there is no sample, where there should be one.
    pub failure: Option<Error>,
}

impl Knowledge {
    pub async fn gather(api: &Api, view: View<'_>, collection: &Arc<Collection>, route: &Route) -> Self {
        let (scope, sampled) = match view.gate.source(&collection.ns, false) {
            Ok(source) => (Some(source.scope().clone()), api.engine.sample(collection, &source).await),
            Err(_) => (Self::readable(view, route), Ok(Arc::default())),
        };
        Self {
            collection: collection.clone(),
            scope,
            failure: sampled.as_ref().err().cloned(),
            sample: sampled.unwrap_or_default(),
        }
    }

    /// What the schema alone says.
    pub fn without_sample(view: View<'_>, collection: &Arc<Collection>, route: &Route) -> Self {
        Self {
            collection: collection.clone(),
            scope: Self::readable(view, route),
            sample: Arc::default(),
            failure: None,
        }
    }

    /// The fields that no permission for reading the collection at `route` hides. `None` if there is none.
    pub fn readable(view: View<'_>, route: &Route) -> Option<Scope> {
        [Place::Itself, Place::AnyDocument]
            .into_iter()
            .find_map(|place| view.gate.standing(&Method::GET, &route.at(place)))
            .map(|standing| standing.hidden_fields())
    }

    /// The field as a schema declares it. Only that is trusted to change what is stored.
    pub fn declared(&self, path: &str) -> Option<&Field> {
        self.collection.declared_fields()?.get(path).filter(|field| field.value_types().next().is_some())
    }

    pub fn sampled(&self, path: &str) -> Option<&Field> {
        self.sample.fields.get(path)
    }

    fn sources(&self) -> impl Iterator<Item = &Fields> {
        self.collection.declared_fields().into_iter().chain([&self.sample.fields])
    }

    fn is_visible(&self, path: &str) -> bool {
        self.scope.as_ref().is_some_and(|scope| scope.visibility(path) != Visibility::Hidden)
    }

    /// Advice about `path`, if neither the schema nor the sample has it.
    pub fn doubt(&self, path: &str) -> Option<String> {
        let lacks = |fields: &Fields| {
            fields.resolve(path).is_err_and(|known| {
                fields.has_children(&known)
                    || fields.get(&known).is_some_and(|parent| {
                        parent.only_type().is_some_and(|kind| kind != crate::schema::FieldType::Object)
                    })
            })
        };
        let mut informed = self.sources().filter(|fields| !fields.is_empty()).peekable();
        if ["_id", "_etag"].contains(&path::root(path)) || informed.peek().is_none() || !informed.all(lacks) {
            return None;
        }
        let names =
            self.sources().flat_map(Fields::iter).map(|(name, _)| name).filter(|name| self.is_visible(name));
        let guess = crate::nearest::nearest(path, names)
            .map_or_else(String::new, |name| format!(" Did you mean `{name}`?"));
        Some(format!("The field `{path}` has not been seen in this collection.{guess}"))
    }

    /// The context's `fields`, and how many did not fit.
    pub fn describe(&self) -> (Map<String, Value>, usize) {
        let declared = self.collection.declared_fields();
        let id = self
            .sampled("_id")
            .filter(|_| declared.is_some_and(|fields| fields.get("_id").is_none()))
            .map(|field| ("_id", field));
        let visible = id
            .into_iter()
            .chain(declared.unwrap_or(&self.sample.fields).iter())
            .filter(|(path, _)| self.is_visible(path));
        let entry = |field: &Field| match &field.description {
            Some(description) => json!({ "type": field.type_name(), "description": description }),
            None => json!({ "type": field.type_name() }),
        };
        let mut fields: Map<String, Value> =
            visible.map(|(path, field)| (path.to_owned(), entry(field))).collect();
        let mut by_depth: Vec<(String, usize)> = fields
            .iter()
            .map(|(path, entry)| (path.clone(), path.len() + entry.to_string().len() + 4))
            .collect();
        by_depth.sort_by_key(|(path, _)| path.matches('.').count());
        let (all, mut bytes) = (fields.len(), 0);
        by_depth.retain(|(_, size)| {
            bytes += size;
            bytes <= FIELDS_BYTES
        });
        fields.retain(|path, _| by_depth.iter().any(|(kept, _)| kept == path));
        (fields, all - by_depth.len())
    }
}
