//! The ETag of a document that holds no `_etag` of Docent's.

use bson::RawDocument;

use crate::base::crypto::digest;
use crate::base::document::Mask;
use crate::base::error::Result;

/// A hash of what `mask` shows of `document`. A hash of all of it would let a hidden value be guessed.
pub(super) fn of_content(document: &RawDocument, mask: &Mask) -> Result<String> {
    let shown = mask.apply(document)?;
    // As long as the ObjectId that an `_etag` is.
    Ok(hex::encode(&digest(&[shown.as_deref().unwrap_or(document).as_bytes()])[..12]))
}
