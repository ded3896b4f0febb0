//! Turns a stored document into the one that a find gives.

use std::borrow::Cow;

use bson::{Bson, Document, RawDocument, RawDocumentBuf};

use super::checks::Special;
use super::expand::Related;
use super::{Engine, Rows};
use crate::access::acl::{BoundFind, Expansion};
use crate::base::document::{Mask, Projection, Visibility, find_key_in, path};
use crate::base::error::Result;
use crate::model::escape::unescape;

const SMALL_ENOUGH_TO_BUILD: usize = 256 * 1024;

/// Turns a stored document into the one that the caller gets.
pub(super) struct Shape<'a> {
    /// The projection for MongoDB: `keys`, widened by the fields that the engine itself needs.
    pub fetched: Option<Document>,
    /// Takes those fields out again.
    narrowing: Option<Projection>,
    /// `keys` has expressions, so fields may not come back as they are stored.
    pub is_computed: bool,
    is_escaped: bool,
    mask: &'a Mask,
}

impl<'a> Shape<'a> {
    pub fn new<'n>(engine: &Engine, bound: &'a BoundFind, needed: impl Iterator<Item = &'n str>) -> Self
    where
        'a: 'n,
    {
        let BoundFind { find, mask, expansions, .. } = bound;
        let is_escaped = Special::of(&find.ns, &engine.settings).is_some_and(Special::is_escaped);
        let fetched = if find.keys.is_empty() { None } else { Some(find.keys.clone()) };
        let mut shape = Self { is_computed: fetched.is_some(), fetched, narrowing: None, is_escaped, mask };
        let Some(wanted) = plain_projection(&find.keys) else {
            shape.fetch_references(expansions);
            return shape;
        };
        shape.is_computed = false;
        let needed = needed.chain(expansions.iter().map(|expansion| expansion.relation.local_field()));
        let missing: Vec<&str> =
            needed.filter(|field| wanted.visibility(field) != Visibility::Whole).map(path::root).collect();
        if !missing.is_empty() {
            let mut paths = wanted.paths().to_vec();
            if wanted.keeps() {
                paths.extend(missing.into_iter().map(str::to_owned))
            } else {
                paths.retain(|dropped| !missing.contains(&path::root(dropped)))
            }
            let flags = Projection::new(wanted.keeps(), paths).to_flags("");
            shape.fetched = if flags.is_empty() { None } else { Some(flags) };
            shape.narrowing = Some(wanted);
        }
        shape
    }

    /// Widens `keys` that have expressions by the fields that `expansions` follow.
    fn fetch_references(&mut self, expansions: &[Expansion]) {
        let Some(keys) = &mut self.fetched else { return };
        let only_trims =
            |value: &Bson| find_key_in(value, &|key| key == "$slice" || key == "$meta").is_some();
        let keeps = keys
            .iter()
            .any(|(key, value)| key != "_id" && Projection::flag(value).unwrap_or(!only_trims(value)));
        let mut unwanted = Vec::new();
        for Expansion { relation, .. } in expansions {
            *keys = keys
                .clone()
                .into_iter()
                .filter(|(key, _)| !key.starts_with(&format!("{}.", relation.name)))
                .collect();
            let field = relation.local_field();
            if keys.get(field).and_then(Projection::flag) == Some(false) {
                keys.remove(field);
                unwanted.push(field.to_owned());
            }
            if keeps && field != "_id" && !keys.keys().any(|key| path::overlap(key, field)) {
                keys.insert(field, 1);
                unwanted.push(field.to_owned());
            }
        }
        if keeps {
            keys.entry("_id").or_insert(1.into());
        }
        if !unwanted.is_empty() {
            self.narrowing = Some(Projection::new(false, unwanted));
        }
    }

    /// Adds the parent at `position` to `rows`, if it fits.
    pub fn push(
        &self,
        rows: &mut Rows,
        stored: &RawDocument,
        related: &Related<'_>,
        position: usize,
    ) -> Result<bool> {
        // Shared related documents can multiply, so what is far too large is never built.
        if related.size(position) > rows.room().max(SMALL_ENOUGH_TO_BUILD) {
            return Ok(false);
        }
        rows.push(&self.apply(stored, related, position)?)
    }

    /// The parent at `position`, as the caller gets it.
    pub fn apply<'d>(
        &self,
        stored: &'d RawDocument,
        related: &Related<'_>,
        position: usize,
    ) -> Result<Cow<'d, RawDocument>> {
        let mut document = self.mask.apply(stored)?.map_or(Cow::Borrowed(stored), Cow::Owned);
        if let Some(narrowing) = &self.narrowing {
            document = Cow::Owned(narrowing.apply(&document)?);
        }
        document = related.attach(position, document)?;
        if self.is_escaped {
            document = Cow::Owned(RawDocumentBuf::try_from(&unescape(Document::try_from(&*document)?))?);
        }
        Ok(document)
    }
}

/// What `keys` leaves of a document, if it only keeps or drops fields. MongoDB keeps `_id` unless told not to.
fn plain_projection(keys: &Document) -> Option<Projection> {
    if keys.is_empty() {
        return None;
    }
    let mut others = keys.clone();
    let keeps_id = others.remove("_id").map(|flag| Projection::flag(&flag)).unwrap_or(Some(true))?;
    let named =
        if others.is_empty() { Projection::new(keeps_id, Vec::new()) } else { Projection::parse(&others)? };
    let mut paths = named.paths().to_vec();
    if named.keeps() == keeps_id {
        paths.push("_id".into());
    }
    Some(Projection::new(named.keeps(), paths))
}
