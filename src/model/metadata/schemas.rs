//! The documents of every `_schemas` collection, each compiled once however many collections use it.

use std::sync::Arc;

use bson::Document;

use crate::model::escape::unescape;
use crate::model::schema::{Schema, SchemaId, SchemaSource};

/// A schema, or why it does not compile, with the stored schemas that this rests on.
#[derive(Debug)]
pub(crate) struct CompiledSchema {
    pub schema: Result<Schema, String>,
    inputs: Vec<(SchemaId, Option<Arc<Document>>)>,
}

impl CompiledSchema {
    /// The stored schemas that it is made of.
    pub fn parts(&self) -> impl Iterator<Item = (&SchemaId, &Document)> {
        self.inputs.iter().filter_map(|(id, stored)| Some((id, stored.as_deref()?)))
    }
}

/// Every stored schema, unescaped.
#[derive(Clone, Debug, Default)]
pub(crate) struct SchemaStore {
    documents: imbl::OrdMap<SchemaId, Arc<Document>>,
    compiled: imbl::OrdMap<SchemaId, Arc<CompiledSchema>>,
}

impl SchemaStore {
    /// Makes `stored` the schemas of `db`. Returns whether anything changed.
    pub fn replace(&mut self, db: &str, stored: Vec<Document>) -> bool {
        let identify =
            |schema: Document| Some((SchemaId::new(db, schema.get("_id")?)?, Arc::new(unescape(schema))));
        let first = SchemaId { db: db.to_owned(), name: String::new() };
        let old: imbl::OrdMap<_, _> = self
            .documents
            .range(first..)
            .take_while(|(id, _)| id.db == db)
            .map(|(id, schema)| (id.clone(), schema.clone()))
            .collect();
        let new: imbl::OrdMap<SchemaId, Arc<Document>> = stored.into_iter().filter_map(identify).collect();
        if old == new {
            return false;
        }
        self.documents = new.union(self.documents.clone().relative_complement(old));
        self.compiled =
            self.compiled.clone().into_iter().filter(|(_, compiled)| self.is_current(compiled)).collect();
        true
    }

    /// Every schema, in the order of their ids.
    pub fn documents(&self) -> impl Iterator<Item = (&SchemaId, &Document)> {
        self.documents.iter().map(|(id, document)| (id, &**document))
    }

    /// Whether compiling again would give the same.
    pub fn is_current(&self, compiled: &CompiledSchema) -> bool {
        compiled.inputs.iter().all(|(id, then)| self.documents.get(id) == then.as_ref())
    }

    pub fn compile(&mut self, source: &SchemaSource) -> Arc<CompiledSchema> {
        if let SchemaSource::Stored(id) = source
            && let Some(compiled) = self.compiled.get(id)
        {
            return compiled.clone();
        }
        let mut inputs = Vec::new();
        let schema = Schema::compile(source, &mut |id| {
            let document = self.documents.get(id).cloned();
            inputs.push((id.clone(), document.clone()));
            document
        });
        let compiled = Arc::new(CompiledSchema { schema, inputs });
        if let SchemaSource::Stored(id) = source {
            self.compiled.insert(id.clone(), compiled.clone());
        }
        compiled
    }
}
