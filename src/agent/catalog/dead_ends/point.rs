//! A place in a pipeline, and what is known of the rows there.

use bson::Document;

use crate::access::acl::Readable;
use crate::model::pipeline::{Origin, StoredField, Tracer};

/// The rows that some stages leave of a collection.
#[derive(Clone)]
pub(super) struct Point {
    pub readable: Readable,
    pub stages: Vec<Document>,
    /// Where the rows' fields come from: before the first stage, and then after each.
    origins: Vec<Origin>,
}

impl Point {
    pub fn start(readable: Readable) -> Self {
        Self { origins: vec![Origin::documents_of(&readable.namespace().coll)], stages: Vec::new(), readable }
    }

    pub fn collection(&self) -> &str {
        &self.readable.namespace().coll
    }

    pub fn rows(&self) -> Origin {
        self.origins.last().cloned().unwrap_or(Origin::Unknown)
    }

    /// The point after one more stage.
    pub fn then(&self, stage: Document) -> Self {
        self.through(&[stage])
    }

    pub fn through(&self, stages: &[Document]) -> Self {
        let mut next = self.clone();
        for stage in stages {
            next.origins.push(Tracer::new(&mut ()).stage(&mut stage.clone(), next.rows()));
            next.stages.push(stage.clone());
        }
        next
    }

    /// The point that the stage at `index` starts from.
    pub fn before(&self, index: usize) -> Self {
        let (stages, origins) = (self.stages[..index].to_vec(), self.origins[..=index].to_vec());
        Self { readable: self.readable.clone(), stages, origins }
    }

    /// If no row can have `field` here: the index of the stage that dropped it, and what it was before.
    pub fn dropped(&self, field: &str) -> Option<(usize, Origin)> {
        let index = self.origins.iter().rposition(|rows| !matches!(rows.get(field), Origin::Absent))?;
        if index < self.stages.len() { Some((index, self.origins[index].get(field))) } else { None }
    }

    /// The stored fields that the stages read.
    pub fn fields_read(&self) -> Vec<StoredField> {
        let mut read = Vec::new();
        Tracer::new(&mut read)
            .pipeline(&mut self.stages.clone().into(), Origin::documents_of(self.collection()));
        read
    }

    /// These stages, and then `more`.
    pub fn pipeline(&self, more: impl IntoIterator<Item = Document>) -> Vec<Document> {
        self.stages.iter().cloned().chain(more).collect()
    }
}
