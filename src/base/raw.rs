//! Walks the fields of raw BSON, and copies them, without decoding their strings.
//!
//! The `bson` crate checks each name and string for UTF-8 as it passes, which would double the cost of a page.
//! `inline(always)` marks what runs for each field and the compiler would not inline.

use std::borrow::Cow;

use bson::oid::ObjectId;
use bson::raw::cstr;
use bson::spec::ElementType;
use bson::{DateTime, RawBsonRef, RawDocument, RawDocumentBuf};

use super::lossy;

/// The size of the length that opens a document, a string or binary data.
const LENGTH_BYTES: usize = 4;
/// What follows the last field.
const END: &[u8] = &[0];

/// Bytes that are not BSON, or a name that is not UTF-8.
#[derive(Debug)]
pub(crate) struct Malformed;

impl From<Malformed> for bson::error::Error {
    fn from(_: Malformed) -> Self {
        serde::de::Error::custom("BSON is malformed, or a field's name is not UTF-8")
    }
}

/// One field of a document or item of an array, as it is stored.
#[derive(Clone, Copy)]
pub(crate) struct RawField<'a> {
    pub kind: ElementType,
    /// Always UTF-8.
    pub name: &'a [u8],
    pub value: &'a [u8],
}

/// The fields of the document or array whose bytes are `container`.
pub(crate) fn fields(container: &[u8]) -> RawFields<'_> {
    RawFields { rest: container.get(LENGTH_BYTES..).unwrap_or_default() }
}

/// What [`fields`] gives. It ends after an error.
pub(crate) struct RawFields<'a> {
    rest: &'a [u8],
}

impl<'a> Iterator for RawFields<'a> {
    type Item = Result<RawField<'a>, Malformed>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if self.rest == END {
            return None;
        }
        let Some((field, following)) = split_field(self.rest) else {
            self.rest = END;
            return Some(Err(Malformed));
        };
        self.rest = following;
        Some(Ok(field))
    }
}

#[inline(always)]
fn split_field(bytes: &[u8]) -> Option<(RawField<'_>, &[u8])> {
    let (&tag, rest) = bytes.split_first()?;
    let kind = ElementType::from(tag)?;
    let (name, rest) = split_at_nul(rest)?;
    // A name that is not UTF-8 is refused, not mended: MongoDB could not hide a field by its mended name.
    if !name.is_ascii() && str::from_utf8(name).is_err() {
        return None;
    }
    let (value, rest) = rest.split_at_checked(size_of_value(kind, rest)?)?;
    Some((RawField { kind, name, value }, rest))
}

#[inline(always)]
fn split_at_nul(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let end = bytes.iter().position(|byte| *byte == 0)?;
    Some((&bytes[..end], &bytes[end + 1..]))
}

/// How many of `bytes` the value at their start takes, by <https://bsonspec.org/spec.html>.
#[inline(always)]
fn size_of_value(kind: ElementType, bytes: &[u8]) -> Option<usize> {
    let stated = || usize::try_from(i32::from_le_bytes(*bytes.first_chunk()?)).ok();
    Some(match kind {
        ElementType::Null | ElementType::Undefined | ElementType::MinKey | ElementType::MaxKey => 0,
        ElementType::Boolean => 1,
        ElementType::Int32 => 4,
        ElementType::Int64 | ElementType::Double | ElementType::DateTime | ElementType::Timestamp => 8,
        ElementType::ObjectId => 12,
        ElementType::Decimal128 => 16,
        ElementType::EmbeddedDocument | ElementType::Array | ElementType::JavaScriptCodeWithScope => {
            stated()?
        }
        ElementType::String | ElementType::Symbol | ElementType::JavaScriptCode => LENGTH_BYTES + stated()?,
        ElementType::Binary => LENGTH_BYTES + 1 + stated()?,
        ElementType::DbPointer => LENGTH_BYTES + stated()? + 12,
        ElementType::RegularExpression => {
            let (pattern, rest) = split_at_nul(bytes)?;
            pattern.len() + split_at_nul(rest)?.0.len() + 2
        }
    })
}

impl<'a> RawField<'a> {
    #[inline]
    pub fn key(&self) -> &'a str {
        str::from_utf8(self.name).unwrap_or_default()
    }

    /// The bytes of a string, which may not be UTF-8.
    #[inline]
    pub fn text(&self) -> Option<&'a [u8]> {
        if self.kind != ElementType::String {
            return None;
        }
        self.value.get(LENGTH_BYTES..)?.strip_suffix(&[0])
    }

    /// Gives `read` the value, with any text in it [mended](lossy).
    #[inline]
    pub fn with_value<T, E: From<bson::error::Error>>(
        &self,
        read: impl FnOnce(RawBsonRef<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        if let Some(value) = self.common_value() {
            return read(value);
        }
        // The `bson` crate reads all other values, but only as part of a document.
        let mut alone = DocumentWriter::with_capacity(self.name.len() + self.value.len());
        alone.push(*self);
        let alone = alone.into_document()?;
        let element = alone.iter_elements().next().unwrap_or_else(|| Err(Malformed.into()))?;
        lossy::with_value(&element, read)
    }

    /// The bytes of the value, with its own text mended. What an object or array holds stays as it is.
    #[inline]
    pub fn mended_value(&self) -> bson::error::Result<Cow<'a, [u8]>> {
        let needs_care = match self.kind {
            ElementType::String => self.common_value().is_none(),
            ElementType::Symbol
            | ElementType::JavaScriptCode
            | ElementType::JavaScriptCodeWithScope
            | ElementType::DbPointer => true,
            _ => false,
        };
        if !needs_care {
            return Ok(self.value.into());
        }
        self.with_value(|value| {
            let mut alone = RawDocumentBuf::new();
            alone.append(cstr!(""), value);
            let mended = fields(alone.as_bytes()).next().unwrap_or(Err(Malformed))?;
            Ok(mended.value.to_vec().into())
        })
    }

    #[inline]
    fn common_value(&self) -> Option<RawBsonRef<'a>> {
        let bytes = self.value;
        Some(match self.kind {
            ElementType::String => RawBsonRef::String(str::from_utf8(self.text()?).ok()?),
            ElementType::EmbeddedDocument => RawBsonRef::Document(RawDocument::from_bytes(bytes).ok()?),
            ElementType::Int32 => i32::from_le_bytes(*bytes.first_chunk()?).into(),
            ElementType::Int64 => i64::from_le_bytes(*bytes.first_chunk()?).into(),
            ElementType::Double => f64::from_le_bytes(*bytes.first_chunk()?).into(),
            ElementType::DateTime => DateTime::from_millis(i64::from_le_bytes(*bytes.first_chunk()?)).into(),
            ElementType::ObjectId => ObjectId::from_bytes(*bytes.first_chunk()?).into(),
            ElementType::Boolean => (bytes != [0]).into(),
            ElementType::Null => RawBsonRef::Null,
            _ => return None,
        })
    }
}

/// A document or array in the making, from fields of others.
pub(crate) struct DocumentWriter(Vec<u8>);

impl DocumentWriter {
    /// With room for about `bytes` of fields.
    pub fn with_capacity(bytes: usize) -> Self {
        let mut written = Vec::with_capacity(bytes + 2 * LENGTH_BYTES);
        written.extend([0; LENGTH_BYTES]);
        Self(written)
    }

    pub fn push(&mut self, field: RawField<'_>) {
        self.0.push(field.kind as u8);
        self.0.extend_from_slice(field.name);
        self.0.push(0);
        self.0.extend_from_slice(field.value);
    }

    pub fn into_bytes(mut self) -> Result<Vec<u8>, Malformed> {
        self.0.push(0);
        let length = i32::try_from(self.0.len()).map_err(|_| Malformed)?;
        self.0[..LENGTH_BYTES].copy_from_slice(&length.to_le_bytes());
        Ok(self.0)
    }

    fn into_document(self) -> bson::error::Result<RawDocumentBuf> {
        RawDocumentBuf::from_bytes(self.into_bytes()?)
    }
}

#[cfg(test)]
mod tests {
    use bson::{Bson, Document, RawDocumentBuf};
    use serde_json::json;

    use super::{DocumentWriter, Malformed, RawField, fields};

    fn one_of_each_type() -> RawDocumentBuf {
        let id = "65a1b2c3d4e5f60718293a4b";
        let values = json!({
            "double": 1.5, "text": "é", "object": { "a": [] }, "array": [1, {}], "flag": true, "off": false,
            "binary": { "$binary": { "base64": "AQI=", "subType": "00" } },
            "old binary": { "$binary": { "base64": "AQI=", "subType": "02" } },
            "undefined": { "$undefined": true }, "id": { "$oid": id }, "null": null, "": 7,
            "date": { "$date": { "$numberLong": "-1" } }, "long": { "$numberLong": "-2" },
            "pattern": { "$regularExpression": { "pattern": "a+", "options": "i" } },
            "pointer": { "$dbPointer": { "$ref": "db.coll", "$id": { "$oid": id } } },
            "code": { "$code": "x" }, "scoped": { "$code": "x", "$scope": { "x": 1 } }, "symbol": { "$symbol": "s" },
            "stamp": { "$timestamp": { "t": 1, "i": 2 } }, "decimal": { "$numberDecimal": "1.10" },
            "least": { "$minKey": 1 }, "greatest": { "$maxKey": 1 },
        });
        RawDocumentBuf::try_from(Bson::try_from(values).unwrap().as_document().unwrap()).unwrap()
    }

    #[test]
    fn every_type_is_read_as_the_bson_crate_reads_it_and_copied_unchanged() {
        let stored = one_of_each_type();
        let (mut read, mut copy) = (Document::new(), DocumentWriter::with_capacity(0));
        for field in fields(stored.as_bytes()).map(Result::unwrap) {
            let value = field.with_value(|value| Bson::try_from(value)).unwrap();
            read.insert(field.key(), value);
            copy.push(RawField { value: &field.mended_value().unwrap(), ..field });
        }
        assert_eq!(read, Document::try_from(&stored).unwrap());
        assert_eq!(copy.into_bytes().unwrap(), stored.as_bytes());
    }

    #[test]
    fn a_document_that_is_cut_short_ends_in_one_error() {
        let stored = one_of_each_type();
        for length in 0..stored.as_bytes().len() {
            let last = fields(&stored.as_bytes()[..length]).last();
            assert!(matches!(last, Some(Err(Malformed))), "{length}");
        }
    }
}
