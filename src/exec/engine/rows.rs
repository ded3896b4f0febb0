//! Builds a JSON array from raw documents, and stops between two of them at a byte budget.

use bson::RawDocument;

use super::Job;
use crate::base::ejson::{JsonMode, write_document};
use crate::base::error::{Error, Result};
use crate::config::settings::Limits;
use crate::request::outcome::Data;

/// Kept free of an agent's budget, for the cursor and hints around the array.
const ENVELOPE_BYTES: usize = 1200;

/// A JSON array in the making.
pub(crate) struct Rows {
    json: String,
    mode: JsonMode,
    count: usize,
    budget: usize,
    for_agent: bool,
}

impl Rows {
    pub fn new(job: &Job<'_>, limits: &Limits) -> Self {
        let for_agent = job.profile.agent().is_some();
        let budget = if for_agent {
            limits.max_result_bytes - ENVELOPE_BYTES.min(limits.max_result_bytes / 4)
        } else {
            limits.max_response_bytes
        };
        Self { json: String::from("["), mode: job.json, count: 0, budget, for_agent }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// Makes room for documents that take about `bytes` in BSON.
    pub fn expect(&mut self, bytes: usize) {
        self.json.reserve((bytes + bytes / 4).min(self.budget));
    }

    /// Adds `document` if it fits.
    pub fn push(&mut self, document: &RawDocument) -> Result<bool> {
        self.push_with(|json, mode| Ok(write_document(json, document, mode)?))
    }

    /// Adds what `write` writes, if it fits.
    pub fn push_with(&mut self, write: impl FnOnce(&mut String, JsonMode) -> Result<()>) -> Result<bool> {
        let before = self.json.len();
        if self.count > 0 {
            self.json.push(',');
        }
        write(&mut self.json, self.mode)?;
        let fits = self.json.len() < self.budget;
        if fits {
            self.count += 1
        } else {
            self.json.truncate(before)
        }
        Ok(fits)
    }

    /// The error for a result that does not fit and cannot be continued.
    pub fn overflow(&self, advice: &str) -> Error {
        let what = if self.count == 0 { "One document" } else { "The result" };
        let setting = if self.for_agent { "max_result_bytes" } else { "max_response_bytes" };
        Error::limit(format!("{what} is larger than limits.{setting} allows")).with_hint(advice)
    }

    pub fn finish(mut self) -> Data {
        self.json.push(']');
        Data { json: self.json, is_empty: self.count == 0, ..Data::default() }
    }

    /// The one document that was added, with no array around it.
    pub fn finish_one(mut self) -> Data {
        self.json.remove(0);
        Data { json: self.json, ..Data::default() }
    }
}
