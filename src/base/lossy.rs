//! Reads stored BSON whose text may not be UTF-8, as old drivers wrote it. Each bad byte becomes U+FFFD.

use std::borrow::Cow;

use bson::error::Result;
use bson::raw::RawElement;
use bson::{Document, RawBsonRef, RawDocument, Utf8Lossy};

pub(crate) fn document(raw: &RawDocument) -> Result<Document> {
    Utf8Lossy::<Document>::try_from(raw).map(|lossy| lossy.0)
}

#[inline]
pub(crate) fn text(bytes: &[u8]) -> Cow<'_, str> {
    // The strict check is several times quicker on good text.
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

/// Gives `read` the element's value, which is copied only if it has to be mended.
pub(crate) fn with_value<T, E: From<bson::error::Error>>(
    element: &RawElement<'_>,
    read: impl FnOnce(RawBsonRef<'_>) -> std::result::Result<T, E>,
) -> std::result::Result<T, E> {
    match element.value() {
        Ok(value) => read(value),
        Err(_) => read(element.value_utf8_lossy()?.as_raw_bson_ref()),
    }
}
