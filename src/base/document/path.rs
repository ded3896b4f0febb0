//! Dotted paths.

use std::collections::HashMap;

use bson::{Bson, Document, RawBsonRef, RawDocument};

use crate::base::error::{Error, Result};

/// `a.1000000` would pad an array with that many nulls.
const MAX_PADDING: usize = 1000;
/// The same, for all the keys of one body.
const MAX_BODY_PADDING: usize = 100_000;
/// MongoDB stores nothing deeper.
const MAX_SEGMENTS: usize = 100;

/// Whether `path` is `ancestor` or lies under it.
pub(crate) fn is_within(path: &str, ancestor: &str) -> bool {
    path.strip_prefix(ancestor).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// An empty path, with room to build most dotted paths in it.
pub(crate) fn buffer() -> String {
    String::with_capacity(64)
}

/// Whether writing one path can change the other.
pub(crate) fn overlap(one: &str, other: &str) -> bool {
    is_within(one, other) || is_within(other, one)
}

/// The first segment.
pub(crate) fn root(path: &str) -> &str {
    path.split_once('.').map_or(path, |(root, _)| root)
}

/// `key` under `parent`, which may be empty.
pub(crate) fn join(parent: &str, key: &str) -> String {
    if parent.is_empty() { key.to_owned() } else { format!("{parent}.{key}") }
}

/// Whether a segment can stand for array elements: `0`, `$`, `$[]` or `$[name]`.
pub(crate) fn is_position(segment: &str) -> bool {
    segment == "$" || segment.starts_with("$[") || is_index(segment)
}

/// The array whose matching element `path` names with `$`, as `lines.$.qty` does.
pub(crate) fn positional_array(path: &str) -> Option<&str> {
    path.strip_suffix(".$").or_else(|| Some(path.split_once(".$.")?.0))
}

fn is_index(segment: &str) -> bool {
    !segment.is_empty() && segment.bytes().all(|byte| byte.is_ascii_digit())
}

/// `lines.0.sku` as `lines.sku`.
pub(crate) fn without_positions(path: &str) -> String {
    let named = path.split('.').enumerate().filter(|(index, segment)| *index == 0 || !is_position(segment));
    named.map(|(_, segment)| segment).collect::<Vec<_>>().join(".")
}

/// The value at `path`. A segment of digits indexes an array.
pub(crate) fn get<'a>(document: &'a Document, path: &str) -> Option<&'a Bson> {
    let mut segments = path.split('.');
    let first = document.get(segments.next()?)?;
    segments.try_fold(first, |value, segment| match value {
        Bson::Document(inner) => inner.get(segment),
        Bson::Array(items) => items.get(segment.parse::<usize>().ok()?),
        _ => None,
    })
}

/// The value at `path` in a stored document, through objects only.
pub(crate) fn get_raw<'a>(document: &'a RawDocument, path: &str) -> Option<RawBsonRef<'a>> {
    path.split('.')
        .try_fold(RawBsonRef::Document(document), |value, name| value.as_document()?.get(name).ok()?)
}

/// Whether `path` is made of names alone, with no operator, position or empty part.
pub(crate) fn is_plain(path: &str) -> bool {
    !path.contains('\0')
        && path.split('.').all(|name| !name.is_empty() && !name.starts_with('$') && !is_index(name))
}

/// [`get`], for changing the value.
pub(crate) fn get_mut<'a>(document: &'a mut Document, path: &str) -> Option<&'a mut Bson> {
    let mut segments = path.split('.');
    let first = document.get_mut(segments.next()?)?;
    segments.try_fold(first, |value, segment| match value {
        Bson::Document(inner) => inner.get_mut(segment),
        Bson::Array(items) => items.get_mut(segment.parse::<usize>().ok()?),
        _ => None,
    })
}

/// The value at `path`, where a name applied to an array gives the list of that field in its elements.
pub(crate) fn gather(value: &Bson, path: &str) -> Option<Bson> {
    let (segment, rest) = path.split_once('.').map_or((path, None), |(segment, rest)| (segment, Some(rest)));
    let child = match value {
        Bson::Document(document) => document.get(segment)?,
        Bson::Array(items) if is_index(segment) => items.get(segment.parse::<usize>().ok()?)?,
        Bson::Array(items) => return Some(items.iter().filter_map(|item| gather(item, path)).collect()),
        _ => return None,
    };
    rest.map_or_else(|| Some(child.clone()), |rest| gather(child, rest))
}

/// Stores `value` at `path`, creating objects, and arrays for segments of digits, on the way.
pub(crate) fn set(document: &mut Document, path: &str, value: Bson) -> Result<()> {
    if path.split('.').any(str::is_empty) || path.split('.').count() > MAX_SEGMENTS {
        return Err(Error::invalid(format!("`{path}` has an empty part, or more than {MAX_SEGMENTS} parts")));
    }
    let mut slot = document.entry(root(path).to_owned()).or_insert(Bson::Null);
    for segment in path.split('.').skip(1) {
        if *slot == Bson::Null {
            *slot = if is_index(segment) { Bson::Array(Vec::new()) } else { Document::new().into() };
        }
        slot = match (slot, segment.parse::<usize>()) {
            (Bson::Document(inner), _) => inner.entry(segment.to_owned()).or_insert(Bson::Null),
            (Bson::Array(items), Ok(index)) if index <= items.len() + MAX_PADDING => {
                items.resize(items.len().max(index + 1), Bson::Null);
                &mut items[index]
            }
            _ => {
                return Err(Error::invalid(format!(
                    "`{path}` cannot be set: its parent cannot hold `{segment}`"
                )));
            }
        };
    }
    *slot = value;
    Ok(())
}

/// Refuses a body whose dotted keys would pad arrays with more nulls than are safe to hold in memory.
pub(crate) fn check_padding(body: &Bson) -> Result<()> {
    let mut padding = 0;
    for document in super::elements(body).iter().filter_map(Bson::as_document) {
        let operands = document.iter().filter(|(key, _)| key.starts_with('$'));
        let under_operators =
            operands.filter_map(|(_, fields)| fields.as_document()).flat_map(Document::keys);
        let mut lengths: HashMap<&str, usize> = HashMap::new();
        for key in document.keys().chain(under_operators) {
            for (dot, _) in key.match_indices('.').take(MAX_SEGMENTS) {
                let Ok(index) = root(&key[dot + 1..]).parse::<usize>() else { continue };
                let length = lengths.entry(&key[..dot]).or_default();
                padding += index.saturating_sub(*length).min(MAX_PADDING);
                *length = index.saturating_add(1).max(*length);
            }
            if padding > MAX_BODY_PADDING {
                return Err(Error::limit(format!(
                    "At `{key}`, dotted keys would pad arrays with more than {MAX_BODY_PADDING} nulls"
                )));
            }
        }
    }
    Ok(())
}

/// Takes out the value at `path`. An array element becomes null, as with MongoDB's `$unset`.
pub(crate) fn remove(document: &mut Document, path: &str) -> Option<Bson> {
    let Some((parent, last)) = path.rsplit_once('.') else { return document.remove(path) };
    match get_mut(document, parent)? {
        Bson::Document(inner) => inner.remove(last),
        Bson::Array(items) => Some(std::mem::take(items.get_mut(last.parse::<usize>().ok()?)?)),
        _ => None,
    }
}

/// Turns top-level dotted keys into nested values.
pub(crate) fn expand(document: Document) -> Result<Document> {
    if !document.keys().any(|key| key.contains('.')) {
        return Ok(document);
    }
    let mut expanded = Document::new();
    for (key, value) in document {
        if get(&expanded, &key).is_some_and(|earlier| *earlier != Bson::Null) {
            return Err(Error::invalid(format!("`{key}` is given twice, once through a dotted key")));
        }
        set(&mut expanded, &key, value)?;
    }
    Ok(expanded)
}

/// Adds the path of every value under `value` that is not a non-empty object. Arrays count as values.
pub(crate) fn collect_leaves(path: &str, value: &Bson, leaves: &mut Vec<String>) {
    match value {
        Bson::Document(fields) if !fields.is_empty() => {
            fields.iter().for_each(|(key, field)| collect_leaves(&join(path, key), field, leaves));
        }
        _ => leaves.push(path.to_owned()),
    }
}

/// `{"a": {"b": 1}}` as `{"a.b": 1}`. An object with an operator in it stays whole.
pub(crate) fn dotted(nested: Document) -> Document {
    let mut flat = Document::new();
    for (key, value) in nested {
        match value {
            Bson::Document(inner) if !inner.is_empty() && !inner.keys().any(|key| key.starts_with('$')) => {
                flat.extend(dotted(inner).into_iter().map(|(field, value)| (join(&key, &field), value)));
            }
            value => drop(flat.insert(key, value)),
        }
    }
    flat
}
