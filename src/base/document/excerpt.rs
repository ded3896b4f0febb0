//! Decodes documents for a sample. A decoded number takes ten times its stored size, and more of them tell nothing new.

use bson::error::Result;
use bson::spec::ElementType;
use bson::{Bson, Document, RawDocument};

use crate::base::raw::{self, RawField};

/// Enough that a vector still counts as bulky.
const KEPT_NUMBERS: usize = 200;
/// About 30 MiB.
const MAX_VALUES: usize = 200_000;

/// Decodes the documents of one sample, up to a number of values in all.
pub(crate) struct Excerpts {
    values_left: usize,
}

impl Excerpts {
    pub fn new() -> Self {
        Self { values_left: MAX_VALUES }
    }

    pub fn is_full(&self) -> bool {
        self.values_left == 0
    }

    /// `stored` with its long arrays of numbers cut short. Once the sample is full, every array is.
    pub fn of(&mut self, stored: &RawDocument) -> Result<Document> {
        self.document(stored.as_bytes())
    }

    fn document(&mut self, bytes: &[u8]) -> Result<Document> {
        let mut document = Document::new();
        for field in raw::fields(bytes) {
            let field = field?;
            document.insert(field.key(), self.value(field)?);
        }
        Ok(document)
    }

    fn value(&mut self, field: RawField<'_>) -> Result<Bson> {
        self.values_left = self.values_left.saturating_sub(1);
        match field.kind {
            ElementType::EmbeddedDocument => self.document(field.value).map(Bson::Document),
            ElementType::Array => {
                let mut kept = Vec::new();
                for item in raw::fields(field.value) {
                    let item = item?;
                    let may_be_new = matches!(item.kind, ElementType::EmbeddedDocument | ElementType::String);
                    if !kept.is_empty() && self.is_full() {
                        break;
                    }
                    if may_be_new || kept.len() < KEPT_NUMBERS {
                        kept.push(self.value(item)?);
                    }
                }
                Ok(Bson::Array(kept))
            }
            _ => field.with_value(|scalar| Bson::try_from(scalar)),
        }
    }
}
