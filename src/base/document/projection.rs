//! A set of fields to keep or to drop, applied through arrays as MongoDB does.

use std::borrow::Cow;
use std::cmp::Ordering;

use bson::error::Result;
use bson::spec::ElementType;
use bson::{Bson, Document, RawDocument, RawDocumentBuf};

use super::{as_number, path};
use crate::base::raw::{self, DocumentWriter, RawField};

/// Fields to keep, or fields to drop. `_id` is not special.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Projection {
    keeps: bool,
    /// In the order of [`by_segments`]. No path lies under another.
    paths: Vec<String>,
}

/// How much of a field gets through a projection. Less is greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Visibility {
    Whole,
    Part,
    Hidden,
}

impl Projection {
    pub fn new(keeps: bool, mut paths: Vec<String>) -> Self {
        paths.sort_by(|one, other| by_segments(one, other));
        paths.dedup_by(|later, earlier| path::is_within(later, earlier));
        Self { keeps, paths }
    }

    /// Reads `{a: 1, b: 1}` or `{a: 0, b: 0}`. Anything else is `None`.
    pub fn parse(flags: &Document) -> Option<Self> {
        let keeps = Self::flag(flags.values().next()?)?;
        let is_plain =
            |key: &str| key.split('.').all(|segment| !segment.is_empty() && !segment.starts_with('$'));
        let uniform = flags.iter().all(|(key, flag)| is_plain(key) && Self::flag(flag) == Some(keeps));
        if uniform { Some(Self::new(keeps, flags.keys().cloned().collect())) } else { None }
    }

    /// Whether a projection's value includes or excludes, if it is not an expression.
    pub fn flag(value: &Bson) -> Option<bool> {
        value.as_bool().or_else(|| as_number(value).map(|number| number != 0.0))
    }

    pub fn keeps(&self) -> bool {
        self.keeps
    }

    pub fn paths(&self) -> &[String] {
        &self.paths
    }

    /// A segment of digits may be a name or an array index, so the stricter reading counts.
    pub fn visibility(&self, field: &str) -> Visibility {
        if self.keeps || !field.split('.').skip(1).any(path::is_position) {
            return self.visibility_by_name(field);
        }
        let unplaced = path::without_positions(field);
        let of_path = |dropped: &String| match path::without_positions(dropped) {
            dropped if path::is_within(&unplaced, &dropped) => Visibility::Hidden,
            dropped if path::is_within(&dropped, &unplaced) => Visibility::Part,
            _ => Visibility::Whole,
        };
        self.paths.iter().map(of_path).max().unwrap_or(Visibility::Whole)
    }

    fn visibility_by_name(&self, field: &str) -> Visibility {
        let (before, after) =
            self.paths.split_at(self.paths.partition_point(|path| by_segments(path, field).is_le()));
        let named = before.last().is_some_and(|path| path::is_within(field, path));
        match (named, self.keeps) {
            (false, _) if after.first().is_some_and(|path| path::is_within(path, field)) => Visibility::Part,
            (true, true) | (false, false) => Visibility::Whole,
            (true, false) | (false, true) => Visibility::Hidden,
        }
    }

    /// The body of a `$project` stage for the document under `parent`, or at the top if that is empty.
    pub fn to_flags(&self, parent: &str) -> Document {
        let flag = |field: &String| (path::join(parent, field), Bson::Int32(self.keeps.into()));
        let mut flags: Document = self.paths.iter().map(flag).collect();
        if parent.is_empty() && self.keeps && self.visibility("_id") == Visibility::Hidden {
            flags.insert("_id", 0);
        }
        flags
    }

    /// What is left of `document`.
    pub fn apply(&self, document: &RawDocument) -> Result<RawDocumentBuf> {
        RawDocumentBuf::from_bytes(self.apply_under(&mut path::buffer(), document.as_bytes())?)
    }

    fn apply_under(&self, parent: &mut String, document: &[u8]) -> Result<Vec<u8>> {
        let mut kept = DocumentWriter::with_capacity(document.len());
        let length = parent.len();
        for field in raw::fields(document) {
            let field = field?;
            parent.push_str(field.key());
            match self.visibility_by_name(parent) {
                Visibility::Whole => kept.push(RawField { value: &field.mended_value()?, ..field }),
                Visibility::Hidden => {}
                Visibility::Part => {
                    parent.push('.');
                    if let Some(part) = self.part_of(parent, field)? {
                        kept.push(RawField { value: &part, ..field });
                    }
                }
            }
            parent.truncate(length);
        }
        Ok(kept.into_bytes()?)
    }

    /// The bytes of what is left of the value of `field`.
    fn part_of<'a>(&self, parent: &mut String, field: RawField<'a>) -> Result<Option<Cow<'a, [u8]>>> {
        Ok(match field.kind {
            ElementType::EmbeddedDocument => Some(self.apply_under(parent, field.value)?.into()),
            ElementType::Array => {
                let (mut kept, mut index) = (DocumentWriter::with_capacity(field.value.len()), 0_usize);
                for item in raw::fields(field.value) {
                    let item = item?;
                    if let Some(part) = self.part_of(parent, item)? {
                        let mut digits = itoa::Buffer::new();
                        kept.push(RawField { name: digits.format(index).as_bytes(), value: &part, ..item });
                        index += 1;
                    }
                }
                Some(kept.into_bytes()?.into())
            }
            _ if self.keeps => None,
            _ => Some(field.mended_value()?),
        })
    }
}

/// An order in which the paths under one come right after it.
fn by_segments(one: &str, other: &str) -> Ordering {
    let rank = |byte: u8| (byte != b'.', byte);
    one.bytes().map(rank).cmp(other.bytes().map(rank))
}

#[cfg(test)]
mod tests {
    use bson::{doc, rawdoc};

    use super::*;

    #[test]
    fn projections_reach_through_arrays() {
        let order = rawdoc! { "_id": 1, "lines": [{ "sku": "a", "cost": 2 }, 7], "note": "n" };
        let apply = |flags| Projection::parse(&flags).unwrap().apply(&order).unwrap();
        assert_eq!(
            apply(doc! { "lines.cost": 0 }),
            rawdoc! { "_id": 1, "lines": [{ "sku": "a" }, 7], "note": "n" }
        );
        assert_eq!(apply(doc! { "lines.sku": 1 }), rawdoc! { "lines": [{ "sku": "a" }] });
    }

    #[test]
    fn the_items_that_are_left_are_numbered_anew() {
        let order = rawdoc! { "lines": [7, [8, { "sku": "a", "cost": 2 }], null, { "sku": "b" }] };
        let kept = Projection::parse(&doc! { "lines.sku": 1 }).unwrap().apply(&order).unwrap();
        assert_eq!(kept.as_bytes(), rawdoc! { "lines": [[{ "sku": "a" }], { "sku": "b" }] }.as_bytes());
    }

    #[test]
    fn a_kept_string_that_is_not_utf_8_is_mended() {
        let row = |text: &str| rawdoc! { "_id": text, "code": bson::RawBson::JavaScriptCode(text.into()), "a": [text] };
        let latin1 = row("caf~").into_bytes().into_iter().map(|byte| if byte == b'~' { 0xe9 } else { byte });
        let stored = RawDocumentBuf::from_bytes(latin1.collect()).unwrap();
        assert_eq!(
            Projection::parse(&doc! { "a.b": 0 }).unwrap().apply(&stored).unwrap(),
            row("caf\u{fffd}")
        );
    }

    #[test]
    fn names_that_sort_between_a_field_and_its_parts_change_nothing() {
        let projection =
            Projection::new(false, ["a-b", "a.c", "a", "a b", "d-e", "d.f"].map(String::from).into());
        assert_eq!(projection.paths(), ["a", "a b", "a-b", "d.f", "d-e"]);
        let seen = ["a.z", "a-", "d", "d.f.g", "d.g"].map(|field| projection.visibility(field));
        assert_eq!(
            seen,
            [Visibility::Hidden, Visibility::Whole, Visibility::Part, Visibility::Hidden, Visibility::Whole]
        );
    }

    #[test]
    fn an_index_in_a_path_does_not_uncover_a_field() {
        let projection = Projection::parse(&doc! { "lines.cost": 0 }).unwrap();
        for (field, expected) in [
            ("lines.0.cost", Visibility::Hidden),
            ("lines.$[].cost.net", Visibility::Hidden),
            ("lines.0", Visibility::Part),
            ("lines", Visibility::Part),
            ("lines.0.sku", Visibility::Whole),
            ("linesman", Visibility::Whole),
        ] {
            assert_eq!(projection.visibility(field), expected, "{field}");
        }
    }
}
