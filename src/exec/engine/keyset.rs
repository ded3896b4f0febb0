//! Cursors that continue after the last row's sort keys, so that concurrent writes cause no gap or repeat.
//!
//! An array has no single place in a filter's order. From the first row that has one in a sort key, the cursor
//! keeps its last keys and counts rows from there.

use bson::{Bson, Document, RawBson, RawBsonRef, RawDocument, doc};
use serde::{Deserialize, Serialize};

use super::{Engine, Job};
use crate::base::document::{all_of, as_number, is_same_value, single};
use crate::base::error::{Error, Result};

const MAX_KEY_BYTES: usize = 512;
/// MongoDB's types in sort order. `$gt` and `$lt` compare only within one of these groups.
const TYPE_ORDER: [&[&str]; 13] = [
    &["minKey"],
    &["undefined"],
    &["null"],
    &["number"],
    &["string", "symbol"],
    &["object"],
    &["binData"],
    &["objectId"],
    &["bool"],
    &["date"],
    &["timestamp"],
    &["regex", "dbPointer", "javascript", "javascriptWithScope"],
    &["maxKey"],
];
const NULL: usize = 2;
const NUMBER: usize = 3;

/// Where a page starts: `skip` rows after the row with the keys `after`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct PageStart {
    after: Vec<Bson>,
    pub skip: u64,
}

impl Engine {
    /// Where the page that `cursor` names starts. With none, at `skip`.
    pub(super) fn position(&self, job: &Job<'_>, cursor: Option<&str>, skip: u64) -> Result<PageStart> {
        let position = match cursor.filter(|cursor| !cursor.is_empty()) {
            Some(cursor) => {
                self.sealer.open(&job.binding("cursor"), cursor).ok_or_else(Job::foreign_cursor)?
            }
            None => PageStart { after: Vec::new(), skip },
        };
        let max_offset = job.profile.pages.max_offset;
        if position.skip > max_offset {
            return Err(Error::limit(format!(
                "This would skip more than {max_offset} documents (limits.max_offset)"
            ))
            .with_hint(
                "Narrow the filter, or follow next_cursor from the first page with a sort on plain fields.",
            ));
        }
        Ok(position)
    }

    pub(super) fn cursor(&self, job: &Job<'_>, position: &PageStart) -> Result<String> {
        self.sealer.seal(&job.binding("cursor"), position)
    }
}

impl PageStart {
    #[must_use]
    pub fn skipping(self, rows: usize) -> Self {
        Self { skip: self.skip + rows as u64, ..self }
    }
}

/// Follows a page's rows, to tell where the next page starts.
pub(super) struct Keyset {
    /// Each field, and whether it ascends. Empty where the order has no keys to continue from.
    fields: Vec<(String, bool)>,
    start: PageStart,
    /// `None` once a row's keys cannot be continued from.
    last: Option<Vec<RawBson>>,
}

impl Keyset {
    /// Adds `_id` to `sort`, so that no two rows tie.
    pub fn new(sort: &mut Document, start: PageStart) -> Self {
        let direction = |(field, order): (&String, &Bson)| {
            if field == "$natural" { None } else { Some((field.clone(), as_number(order)? > 0.0)) }
        };
        let mut fields: Vec<(String, bool)> =
            sort.iter().map(direction).collect::<Option<_>>().unwrap_or_default();
        if let Some(&(_, ascends)) = fields.last()
            && !sort.contains_key("_id")
        {
            sort.insert("_id", if ascends { 1 } else { -1 });
            fields.push(("_id".into(), ascends));
        }
        // A row that was skipped may have had an array in a key, unless the key is `_id`.
        let follows_keys =
            fields.first().is_some_and(|(first, _)| start.skip == 0 || (first == "_id" && fields.len() == 1));
        Self { last: if follows_keys { Some(Vec::new()) } else { None }, fields, start }
    }

    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(|(field, _)| field.as_str())
    }

    /// Each field, and whether it ascends.
    pub fn order(&self) -> &[(String, bool)] {
        &self.fields
    }

    /// A looser [`Keyset::filter`] on the first field alone, which an index on that field can start from.
    pub fn start_of_index(&self) -> Document {
        let (Some((field, ascends)), Some(value)) = (self.fields.first(), self.start.after.first()) else {
            return Document::new();
        };
        let mut tests = doc! { "$not": single(if *ascends { "$lt" } else { "$gt" }, value.clone()) };
        if *ascends && *value != Bson::Null {
            tests.insert("$ne", Bson::Null);
        }
        single(field, tests)
    }

    /// Gives up on keys, because rows will not have them as they are stored.
    pub fn count_rows_instead(&mut self) {
        self.last = None;
    }

    /// Matches the rows after the start's keys.
    pub fn filter(&self) -> Document {
        let keys = || self.fields.iter().zip(&self.start.after);
        let mut branches = Vec::new();
        for (index, ((field, ascends), value)) in keys().enumerate() {
            let ties = keys().take(index).map(|((field, _), value)| single(field, doc! { "$eq": value }));
            branches.push(all_of(ties.chain([beyond(field, *ascends, value)])));
        }
        // No row with an array on the way to a key came before these keys, so every such row comes after them.
        for ((field, _), _) in keys().filter(|((field, _), _)| field != "_id") {
            let parents = field.match_indices('.').map(|(dot, _)| &field[..dot]);
            branches
                .extend(parents.chain([field.as_str()]).map(|path| single(path, doc! { "$type": "array" })));
        }
        if branches.len() > 1 {
            doc! { "$or": branches }
        } else {
            branches.pop().unwrap_or_default()
        }
    }

    pub fn observe(&mut self, row: &RawDocument) {
        self.last = self.last.take().and_then(|mut keys| {
            keys.clear();
            for (field, _) in &self.fields {
                keys.push(key_of(row, field)?);
            }
            Some(keys)
        });
    }

    /// Looks at the first row of the next page. If it ties with the last one, as rows of a view can, no keys part them.
    pub fn stop_before(&mut self, row: &RawDocument, is_collated: bool) {
        let may_equal = |(field, last): (&str, &RawBson)| {
            let keys = [key_of(row, field), Some(last.clone())].map(|key| Bson::try_from(key?).ok());
            match keys {
                [Some(Bson::String(_) | Bson::Document(_)), _] if is_collated => true,
                [Some(Bson::Decimal128(_)), _] | [_, Some(Bson::Decimal128(_))] => true,
                [Some(next), Some(last)] => is_same_value(&next, &last),
                _ => false,
            }
        };
        if self.last.as_ref().is_some_and(|last| self.fields().zip(last).all(may_equal)) {
            self.count_rows_instead();
        }
    }

    /// Where the page after `rows` observed ones starts.
    pub fn next(self, rows: usize) -> PageStart {
        if rows == 0 {
            return self.start;
        }
        let keys = self.last.and_then(|keys| {
            keys.into_iter().map(|key| Bson::try_from(key).ok()).collect::<Option<Vec<_>>>()
        });
        let is_short =
            |keys: &Vec<Bson>| doc! { "": keys }.to_vec().is_ok_and(|bytes| bytes.len() <= MAX_KEY_BYTES);
        match keys.filter(|keys| keys.iter().all(|key| rank(key).is_some()) && is_short(keys)) {
            Some(after) => PageStart { after, skip: 0 },
            None => self.start.skipping(rows),
        }
    }
}

/// [`key_of`], if an equality with it matches just the rows that tie with `row`.
pub(super) fn plain_key_of(row: &RawDocument, field: &str) -> Option<Bson> {
    let key = Bson::try_from(key_of(row, field)?).ok()?;
    let is_long = key.as_str().is_some_and(|text| text.len() > MAX_KEY_BYTES);
    if rank(&key).is_none() || key.as_document().is_some() || is_long { None } else { Some(key) }
}

/// A missing field sorts as null. `None` if the path meets an array, or a row of a view has no `_id`.
pub(super) fn key_of(row: &RawDocument, field: &str) -> Option<RawBson> {
    let mut value = RawBsonRef::Document(row);
    for segment in field.split('.') {
        value = match value {
            RawBsonRef::Document(document) if field == "_id" => document.get(segment).ok()??,
            RawBsonRef::Document(document) => document.get(segment).ok()?.unwrap_or(RawBsonRef::Null),
            RawBsonRef::Array(_) => return None,
            _ => RawBsonRef::Null,
        };
    }
    if value.as_array().is_some() { None } else { Some(value.into()) }
}

/// The value's place in [`TYPE_ORDER`], if a filter can compare with it.
fn rank(value: &Bson) -> Option<usize> {
    Some(match value {
        Bson::Null => NULL,
        Bson::Double(number) if number.is_nan() => return None,
        Bson::Decimal128(number) if number.to_string() == "NaN" => return None,
        Bson::Int32(_) | Bson::Int64(_) | Bson::Double(_) | Bson::Decimal128(_) => NUMBER,
        Bson::String(_) => 4,
        Bson::Document(_) => 5,
        Bson::Binary(_) => 6,
        Bson::ObjectId(_) => 7,
        Bson::Boolean(_) => 8,
        Bson::DateTime(_) => 9,
        Bson::Timestamp(_) => 10,
        _ => return None,
    })
}

/// Matches the rows whose `field` comes after `value`.
fn beyond(field: &str, ascends: bool, value: &Bson) -> Document {
    let rank = rank(value).unwrap_or(NULL);
    let types = if ascends { TYPE_ORDER[rank + 1..].concat() } else { TYPE_ORDER[..rank].concat() };
    let mut tests = Vec::new();
    if rank != NULL {
        tests.push(single(if ascends { "$gt" } else { "$lt" }, value.clone()));
    }
    if !ascends && rank == NUMBER {
        tests.push(doc! { "$eq": f64::NAN });
    }
    if !ascends && rank > NULL && field != "_id" {
        tests.extend([doc! { "$eq": null }, doc! { "$exists": false }]);
    }
    tests.push(doc! { "$type": types });
    doc! { "$or": tests.into_iter().map(|test| single(field, test)).collect::<Vec<_>>() }
}
