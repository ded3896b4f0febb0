//! The rows and fields that a caller may read, and the checks that keep the rest from being learned.

use bson::{Bson, Document, RawDocument, RawDocumentBuf};

use crate::document::{LOGICAL, Projection, Visibility, elements};
use crate::error::{Error, Result};

/// A row filter, and projections that all apply.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Scope {
    rows: Document,
    projections: Vec<Projection>,
}

impl Scope {
    pub(super) fn new(rows: Document, projections: impl IntoIterator<Item = Projection>) -> Self {
        let mut distinct = Vec::new();
        for projection in projections {
            if !distinct.contains(&projection) {
                distinct.push(projection);
            }
        }
        Self { rows, projections: distinct }
    }

    /// Empty where every row may be read.
    pub fn rows(&self) -> &Document {
        &self.rows
    }

    pub fn projections(&self) -> &[Projection] {
        &self.projections
    }

    pub fn hides_rows(&self) -> bool {
        !self.rows.is_empty()
    }

    pub fn hides_fields(&self) -> bool {
        !self.projections.is_empty()
    }

    pub fn visibility(&self, path: &str) -> Visibility {
        self.projections
            .iter()
            .map(|projection| projection.visibility(path))
            .max()
            .unwrap_or(Visibility::Whole)
    }

    /// Whether all of the field at `path` may be read.
    pub fn shows(&self, path: &str) -> bool {
        self.visibility(path) == Visibility::Whole
    }

    /// `document` without its hidden fields, or `None` if the scope hides none.
    pub fn mask(&self, document: &RawDocument) -> Result<Option<RawDocumentBuf>> {
        let apply = |masked: Option<RawDocumentBuf>, projection: &Projection| {
            projection.apply(masked.as_deref().unwrap_or(document)).map(Some)
        };
        Ok(self.projections.iter().try_fold(None, apply)?)
    }

    pub(super) fn check_field(&self, path: &str, purpose: &str) -> Result<()> {
        if self.shows(path) {
            return Ok(());
        }
        Err(Error::forbidden(format!(
            "`{path}` is not wholly among the fields that you may read, so it cannot be used {purpose}"
        )))
    }

    /// Refuses, where a field is hidden, something that can read fields without naming them.
    pub(super) fn check_unnamed(&self, what: &str) -> Result<()> {
        if self.hides_fields() {
            Err(Error::forbidden(format!("{what} cannot be used where some fields are hidden from you")))
        } else {
            Ok(())
        }
    }

    pub(super) fn check_filter(&self, filter: &Document) -> Result<()> {
        filter.iter().try_for_each(|(key, value)| match key.as_str() {
            key if LOGICAL.contains(&key) => elements(value)
                .iter()
                .filter_map(Bson::as_document)
                .try_for_each(|clause| self.check_filter(clause)),
            "$comment" => Ok(()),
            // MongoDB may evaluate these before the row filter, and whether they fail tells what a hidden row holds.
            "$expr" | "$where" if self.hides_rows() => {
                Err(Error::forbidden(format!("`{key}` cannot be used where some rows are hidden from you")))
            }
            operator if operator.starts_with('$') => self.check_unnamed(&format!("`{operator}`")),
            field => self.check_field(field, "in a filter"),
        })
    }

    pub(super) fn check_sort(&self, sort: &Document) -> Result<()> {
        sort.iter().try_for_each(|(key, direction)| match direction {
            Bson::Document(_) => self.check_unnamed("`$meta`"),
            _ if key == "$natural" => Ok(()),
            _ => self.check_field(key, "to sort"),
        })
    }

    /// A hidden field may be named, since the reply is masked afterwards. Nothing may be computed from one.
    pub(super) fn check_keys(&self, keys: &Document) -> Result<()> {
        let is_slice = |value: &Bson| {
            let bounds = value
                .as_document()
                .and_then(crate::document::only_field)
                .filter(|(operator, _)| *operator == "$slice");
            bounds.is_some_and(|(_, bounds)| {
                elements(bounds).iter().all(|bound| crate::document::as_number(bound).is_some())
            })
        };
        let is_plain = |value: &Bson| Projection::flag(value).is_some() || is_slice(value);
        if keys.values().all(is_plain) { Ok(()) } else { self.check_unnamed("An expression in `keys`") }
    }
}
