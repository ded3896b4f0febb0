//! What one caller may know of a collection's fields: from its schema, and from a sample of their own rows.

use std::sync::Arc;

use bson::{Bson, Document};
use http::Method;
use serde_json::{Value, json};

use super::view::View;
use crate::api::dispatch::Api;
use crate::base::document::{Mask, path};
use crate::base::error::Error;
use crate::base::likeness::{Guess, SAME_WORDS};
use crate::base::nearest::nearest;
use crate::exec::engine::Sample;
use crate::model::metadata::Collection;
use crate::model::pipeline::{Foreign, Origin, StoredField, foreign_collections};
use crate::model::schema::{Field, FieldType, Fields};
use crate::request::route::{Place, Route};

/// The most joined collections that are sampled for one call.
const MAX_JOINED: usize = 8;

/// The default knows nothing, and serves resources that have no collection.
#[derive(Default)]
pub(super) struct KnownFields {
    collection: Option<Arc<Collection>>,
    /// `None` if the caller may not read the collection.
    pub mask: Option<Mask>,
    pub sample: Arc<Sample>,
    /// Why there is no sample, where there should be one.
    pub failure: Option<Error>,
    /// The same for each collection that the call's pipeline joins.
    pub joined: Vec<KnownFields>,
    is_joined: bool,
    /// What `--expose` hides, where the caller may be told so.
    secrets: Vec<String>,
}

impl KnownFields {
    pub async fn gather(api: &Api, view: View<'_>, collection: &Arc<Collection>, route: &Route) -> Self {
        let (mask, sampled) = match view.gate.readable(&collection.ns, false) {
            Ok(source) => (Some(source.mask().clone()), api.engine.sample(collection, &source).await),
            Err(_) => (Self::readable(view, route), Ok(Arc::default())),
        };
        Self {
            collection: Some(collection.clone()),
            mask,
            failure: sampled.as_ref().err().cloned(),
            sample: sampled.unwrap_or_default(),
            secrets: view.gate.disclosed_secrets(collection).to_vec(),
            ..Self::default()
        }
    }

    /// Adds the collections that `stages` join, as far as the caller may join them.
    pub async fn gather_joined(&mut self, api: &Api, view: View<'_>, stages: &[Document]) {
        let Some(own) = self.collection.clone() else { return };
        for Foreign { ns, .. } in foreign_collections(&own.ns.db, stages).unwrap_or_default() {
            if self.joined.len() < MAX_JOINED
                && ns.db == own.ns.db
                && self.of_collection(&ns.coll).is_none()
                && view.gate.freely_readable(&ns).is_some()
                && let Some(collection) = view.gate.snapshot.collection(&ns)
                && let Some(route) = Route::to_collection(&ns, &api.settings.mounts)
            {
                self.joined
                    .push(Self { is_joined: true, ..Self::gather(api, view, collection, &route).await });
            }
        }
    }

    /// Has the next call learn the collection's fields anew.
    pub fn expire(&self) {
        self.sample.expire();
        if let Some(draft) = self.collection.as_ref().and_then(|collection| collection.draft.as_ref()) {
            draft.expire();
        }
    }

    fn name(&self) -> &str {
        self.collection.as_ref().map_or("", |collection| &collection.ns.coll)
    }

    /// Where a pipeline on the collection starts.
    pub fn documents(&self) -> Origin {
        Origin::documents_of(self.name())
    }

    /// This, or what is known of the joined collection `name`.
    pub fn of_collection(&self, name: &str) -> Option<&Self> {
        std::iter::once(self).chain(&self.joined).find(|known| known.name() == name)
    }

    /// The one type that values are compared with at `path`. A field that the sample shows to hold text has none.
    pub fn compared_type(&self, path: &str) -> Option<FieldType> {
        let sampled = self.sampled(path);
        let kind = self.declared(path).or(sampled)?.only_type()?;
        let holds_text =
            sampled.is_some_and(|field| field.value_types().any(|seen| seen == FieldType::String));
        if holds_text && kind != FieldType::String { None } else { Some(kind) }
    }

    /// [`KnownFields::compared_type`], anywhere in a pipeline.
    pub fn type_of(&self, origin: &Origin) -> Option<FieldType> {
        match origin {
            Origin::Typed(kind) => Some(*kind),
            Origin::Stored(field) => self.of_collection(&field.collection)?.compared_type(&field.path),
            Origin::Either(origins) => {
                let lacks = |field: &StoredField| {
                    self.of_collection(&field.collection).is_some_and(|known| known.is_unseen(&field.path))
                };
                let types = origins
                    .iter()
                    .filter(|origin| !origin.stored().is_some_and(lacks))
                    .map(|origin| self.type_of(origin));
                Field { types: types.collect::<Option<_>>()?, ..Field::default() }.only_type()
            }
            Origin::Unknown | Origin::Absent | Origin::Object(_) => None,
        }
    }

    /// The value that differs from `guess` only in case or accents, where `field` has few and `guess` is none of them.
    pub fn other_spelling(&self, field: &Origin, guess: &Bson) -> Option<&Bson> {
        let field = field.stored()?;
        let known = self.of_collection(&field.collection)?;
        let few = &known.sample.values.get(&field.path)?.few;
        if few.contains(guess) || !known.hints_at_spellings() {
            return None;
        }
        let guess = Guess::new(guess.as_str()?);
        few.iter().find(|value| guess.likeness(value).is_some_and(|likeness| likeness > SAME_WORDS))
    }

    /// Whether hints may quote its values, and a difference in case or accents matters.
    fn hints_at_spellings(&self) -> bool {
        self.collection.as_ref().is_some_and(|collection| {
            collection.mcp.as_ref().is_some_and(|block| block.values)
                && collection.info.as_ref().is_none_or(|info| info.collation.is_none())
        })
    }

    /// The values that the schema lists for `field`, if `guess` is none of them and was not seen either.
    pub fn listed_without(&self, field: &Origin, guess: &str) -> Option<&[Value]> {
        let StoredField { collection, path } = field.stored()?;
        let known = self
            .of_collection(collection)
            .filter(|known| known.is_visible(path) && known.hints_at_spellings())?;
        let listed = &known.declared_fields()?.get(path)?.listed;
        let is_seen = known.sample.values.get(path).is_some_and(|values| values.few.contains(&guess.into()));
        if listed.is_empty() || is_seen || listed.iter().any(|value| value == guess) {
            None
        } else {
            Some(listed)
        }
    }

    /// What the sample shows of a stored field, anywhere in a pipeline.
    pub fn sampled_at(&self, origin: &Origin) -> Option<&Field> {
        let field = origin.stored()?;
        self.of_collection(&field.collection)?.sampled(&field.path)
    }

    /// Whether the sample has an array at `field`, or on the way to it.
    pub fn passes_array(&self, field: &StoredField) -> bool {
        self.of_collection(&field.collection)
            .is_some_and(|known| known.sample.fields.passes_array(&field.path))
    }

    /// The names of the fields inside `origin`, as far as they are known.
    pub fn fields_in<'a>(&'a self, origin: &'a Origin) -> Vec<&'a str> {
        match origin.stored().and_then(|field| Some((self.of_collection(&field.collection)?, field))) {
            Some((known, field)) => known.sample.fields.children(&field.path).collect(),
            None => origin.built_fields().map(|(name, _)| name).collect(),
        }
    }

    /// The paths of the fields that the caller may know of.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.sources().flat_map(Fields::iter).map(|(name, _)| name).filter(|name| self.is_visible(name))
    }

    /// Says how to reach `path`, if a name in it has a dot of its own.
    pub fn dotted_name_hint(&self, path: &str) -> Option<String> {
        let mut fields =
            self.sources().flat_map(Fields::iter).filter(|(listed, _)| path::is_within(path, listed));
        let (listed, name) =
            fields.find_map(|(listed, field)| Some((listed, field.dotted_name.as_ref()?)))?;
        let read = match listed.strip_suffix(name)?.strip_suffix('.') {
            Some(parent) => json!({ "$getField": { "field": name, "input": format!("${parent}") } }),
            None => json!({ "$getField": name }),
        };
        let hint = format!(
            "The field `{name}` has a dot in its name, which MongoDB reads as a path. In `$expr` or a stage, write {read}."
        );
        if self.is_visible(listed) && self.is_unseen(path) { Some(hint) } else { None }
    }

    /// What the schema alone says.
    pub fn without_sample(view: View<'_>, collection: &Arc<Collection>, route: &Route) -> Self {
        Self { collection: Some(collection.clone()), mask: Self::readable(view, route), ..Self::default() }
    }

    /// The fields that no permission for reading the collection at `route` hides. `None` if there is none.
    pub fn readable(view: View<'_>, route: &Route) -> Option<Mask> {
        [Place::Itself, Place::AnyDocument]
            .into_iter()
            .find_map(|place| view.gate.standing(&Method::GET, &route.at(place)))
            .map(|standing| standing.mask())
    }

    pub fn declared_fields(&self) -> Option<&Fields> {
        self.collection.as_ref()?.declared_fields()
    }

    /// The field as a schema declares it. Only that is trusted to change what is stored.
    pub fn declared(&self, path: &str) -> Option<&Field> {
        self.declared_fields()?.get(path).filter(|field| field.value_types().next().is_some())
    }

    /// The one type that a schema, or a time series, demands at `path`.
    pub fn demanded_type(&self, path: &str) -> Option<FieldType> {
        let time_field = self.collection.as_ref()?.info.as_ref().and_then(|info| info.time_field.as_deref());
        if time_field == Some(path) { Some(FieldType::Date) } else { self.declared(path)?.only_type() }
    }

    pub fn sampled(&self, path: &str) -> Option<&Field> {
        self.sample.fields.get(path)
    }

    fn sources(&self) -> impl Iterator<Item = &Fields> {
        self.declared_fields().into_iter().chain([&self.sample.fields])
    }

    pub fn is_visible(&self, path: &str) -> bool {
        self.mask.as_ref().is_some_and(|mask| !mask.hides(path))
    }

    /// Whether neither the schema nor the sample has `path`, where one of them should.
    pub fn is_unseen(&self, path: &str) -> bool {
        let lacks = |fields: &Fields| {
            fields.resolve(path).is_err_and(|known| {
                fields.has_children(&known)
                    || fields.get(&known).is_some_and(|parent| {
                        parent.only_type().is_some_and(|kind| kind != crate::model::schema::FieldType::Object)
                    })
            })
        };
        let mut informed = self.sources().filter(|fields| !fields.is_empty()).peekable();
        !["_id", "_etag"].contains(&path::root(path)) && informed.peek().is_some() && informed.all(lacks)
    }

    /// The field that `path` is probably a misspelling of.
    pub fn meant_by(&self, path: &str) -> Option<&str> {
        if self.is_unseen(path) { nearest(path, self.paths()) } else { None }
    }

    /// Says so if `path` reads as missing only because it looks like a secret.
    pub fn secret_hint(&self, path: &str) -> Option<String> {
        let secret = self.secrets.iter().find(|secret| path::is_within(path, secret))?;
        Some(format!(
            "`{secret}` looks like a secret, so it is hidden and reads as missing. The server's --show-field shows it."
        ))
    }

    /// Advice about `path`, if it is unseen.
    pub fn unknown_field_hint(&self, path: &str) -> Option<String> {
        if !self.is_unseen(path) {
            return None;
        }
        if let Some(hint) = self.dotted_name_hint(path) {
            return Some(hint);
        }
        let guess = self.meant_by(path).map_or_else(String::new, |name| format!(" Did you mean `{name}`?"));
        let place = if self.is_joined { format!("`{}`", self.name()) } else { "this collection".into() };
        Some(format!("The field `{path}` has not been seen in {place}.{guess}"))
    }
}
