//! A collection: what MongoDB says of it, and its compiled metadata.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bson::{Bson, Document, RawBsonRef, RawDocumentBuf};
use indexmap::IndexMap;

use super::database::read_etag_policy;
use super::schemas::CompiledSchema;
use super::{Constraints, Draft, Relation, SchemaStore, StoredPipeline, WriteExtras};
use crate::base::document::{ETAG, FILE_ETAG, etag_of, path};
use crate::base::document::{any_leaf, find_key_in};
use crate::base::ejson::{JsonMode, to_value};
use crate::base::namespace::Namespace;
use crate::config::settings::{EtagPolicy, Settings};
use crate::model::block::{BlockKind, McpBlock};
use crate::model::escape::{metadata_from_stored, unescape_value};
use crate::model::pipeline::stages_of;
use crate::model::problem::{Problems, Reader};
use crate::model::safeguards::Safeguards;
use crate::model::schema::{Fields, Schema, SchemaId, SchemaSource};
use crate::model::search::{KnownIndexes, VectorField};

static NEXT_GENERATION: AtomicU64 = AtomicU64::new(0);

/// What `listCollections` says.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct CollectionInfo {
    /// Tells a collection from an earlier one of the same name.
    uuid: Option<Bson>,
    /// The collection that it is a view of.
    pub view_on: Option<String>,
    /// Known even to a login that may not read a view's definition.
    pub is_view: bool,
    pub view_stages: Vec<Document>,
    pub is_time_series: bool,
    /// Whether it is named `*.files` and has `*.chunks` beside it.
    pub is_bucket: bool,
    /// The field of a time series that must hold a date.
    pub time_field: Option<String>,
    /// Capped and time-series collections cannot be written in a transaction.
    pub refuses_transactions: bool,
    pub has_images: bool,
    pub collation: Option<Box<Document>>,
    /// The fields that MongoDB's own `$jsonSchema` validator declares.
    pub validated_fields: Fields,
    /// The fields of which any part of the validator demands a type.
    pub typed_fields: Fields,
    /// Whether the validator leaves no room for `_etag`.
    pub forbids_etag: bool,
    validator: Option<Box<Bson>>,
}

impl CollectionInfo {
    pub fn read(entry: &Document) -> Self {
        let is_on = |option| path::get(entry, option) == Some(&Bson::Boolean(true));
        let (kind, view_stages) =
            (entry.get_str("type").unwrap_or_default(), path::get(entry, "options.pipeline").cloned());
        let rules = path::get(entry, "options.validator").and_then(Bson::as_document);
        let fields_of = |schema: &Bson| Fields::from_schema(&to_value(schema, JsonMode::Standard));
        Self {
            uuid: path::get(entry, "info.uuid").cloned(),
            view_on: path::get(entry, "options.viewOn").and_then(Bson::as_str).map(str::to_owned),
            is_view: kind == "view",
            view_stages: view_stages.and_then(|stages| stages_of(stages).ok()).unwrap_or_default(),
            is_time_series: kind == "timeseries",
            is_bucket: false,
            time_field: path::get(entry, "options.timeseries.timeField")
                .and_then(Bson::as_str)
                .map(str::to_owned),
            refuses_transactions: is_on("options.capped") || kind == "timeseries",
            has_images: is_on("options.changeStreamPreAndPostImages.enabled"),
            collation: path::get(entry, "options.collation")
                .and_then(Bson::as_document)
                .cloned()
                .map(Box::new),
            validated_fields: rules
                .and_then(|rules| rules.get("$jsonSchema"))
                .map(fields_of)
                .unwrap_or_default(),
            typed_fields: rules
                .map(|rules| fields_of(&super::validator::demanded_types(rules).into()))
                .unwrap_or_default(),
            forbids_etag: rules.is_some_and(super::validator::forbids_etag),
            validator: rules.map(|rules| Box::new(rules.into())),
        }
    }

    /// Whether MongoDB's validator may have a rule for `field`.
    pub fn validates(&self, field: &str) -> bool {
        let names_it = |name: &str| path::root(name.trim_start_matches('$')) == path::root(field);
        self.validator.as_deref().is_some_and(|rules| {
            find_key_in(rules, &names_it).is_some()
                || any_leaf(rules, &mut |leaf| leaf.as_str().is_some_and(names_it))
        })
    }
}

/// What `--expose` makes of a collection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exposure {
    /// No pattern names it.
    None,
    /// A pattern names it, and its own block decides.
    OwnBlock,
    /// A pattern names it, and it has no block, so it gets a drafted one.
    Drafted,
}

/// Aggregations or streams by `uri`. An invalid one is `None`.
pub(crate) type Pipelines = IndexMap<String, Option<Arc<StoredPipeline>>>;

/// A collection that MongoDB lists, or that has a metadata document.
#[derive(Debug)]
pub(crate) struct Collection {
    pub ns: Namespace,
    pub info: Option<CollectionInfo>,
    /// Its metadata document, in bytes: as a tree it would be the largest part of a snapshot.
    stored: Option<RawDocumentBuf>,
    /// The ETag of that document.
    pub etag: Option<String>,
    /// Its block, if that is valid and enabled.
    pub mcp: Option<McpBlock>,
    pub safeguards: Safeguards,
    pub constraints: Constraints,
    pub write_extras: WriteExtras,
    pub exposure: Exposure,
    /// What samples have shown, once an exposed collection has been needed.
    pub draft: Option<Arc<Draft>>,
    pub schema_source: Option<SchemaSource>,
    pub compiled_schema: Option<Arc<CompiledSchema>>,
    pub aggregations: Pipelines,
    pub streams: Pipelines,
    pub relations: Vec<Relation>,
    /// The entries of `vectorSearch`.
    pub vectors: Vec<VectorField>,
    pub indexes: Arc<KnownIndexes>,
    pub etag_policy: Option<EtagPolicy>,
    pub document_etag_policy: Option<EtagPolicy>,
    pub problems: Problems,
    /// New each time it is compiled, so that caches can key on it.
    pub generation: u64,
}

impl Collection {
    pub fn compile(
        ns: Namespace,
        info: Option<CollectionInfo>,
        stored: Option<Document>,
        schemas: &mut SchemaStore,
        settings: &Settings,
    ) -> Self {
        let mut metadata = metadata_from_stored(stored.clone().unwrap_or_default());
        if let Some(streams) = metadata.get_mut("streams") {
            *streams = unescape_value(std::mem::take(streams));
        }
        let mut problems = Problems::default();
        let reader = &mut Reader::new(&metadata, &mut problems);
        let schema_source = read_schema_source(reader, &ns.db);
        let compiled_schema = schema_source.as_ref().map(|source| schemas.compile(source));
        match (&schema_source, compiled_schema.as_ref().map(|compiled| &compiled.schema)) {
            (Some(SchemaSource::Inline(_)), Some(Err(cause))) => reader.error("jsonSchema", cause),
            // The schema may be stored after the pointer to it.
            (_, Some(Err(cause))) => {
                reader.warn("jsonSchema", format_args!("{cause}. Writes fail until that is mended"))
            }
            _ => {}
        }
        let exposure = if !settings.exposes(&ns) {
            Exposure::None
        } else if info.is_some() && metadata.get("mcp").is_none_or(|block| *block == Bson::Null) {
            Exposure::Drafted
        } else {
            Exposure::OwnBlock
        };
        let mut collection = Self {
            mcp: match exposure {
                Exposure::Drafted => Some(McpBlock::drafted(&ns.coll)),
                _ => McpBlock::read(reader, BlockKind::Collection, settings).filter(|block| block.enabled),
            },
            safeguards: Safeguards::of(&metadata),
            constraints: Constraints::read(reader, &ns, settings),
            write_extras: WriteExtras::read(reader),
            exposure,
            draft: None,
            aggregations: read_pipelines(reader, "aggrs", BlockKind::Aggregation, settings),
            streams: read_pipelines(reader, "streams", BlockKind::Stream, settings),
            relations: reader
                .each("rels", |entry| entry.unless_broken(|entry| Relation::read(entry, &ns.db))),
            vectors: VectorField::read_all(reader, settings),
            indexes: Arc::default(),
            etag_policy: read_etag_policy(reader, "etagPolicy"),
            document_etag_policy: read_etag_policy(reader, "etagDocPolicy"),
            generation: NEXT_GENERATION.fetch_add(1, Ordering::Relaxed),
            ns,
            info,
            etag: stored.as_ref().and_then(etag_of),
            stored: stored.as_ref().and_then(encode),
            schema_source,
            compiled_schema,
            problems,
        };
        if settings.is_control(&collection.ns) && collection.has_resources() {
            collection.problems.error("mcp", "the users, ACL and apps collections are never resources");
        }
        collection
    }

    /// Takes over what was learned of `earlier` from MongoDB, if that is the same collection.
    pub(crate) fn inherit(&mut self, earlier: &Self) {
        if earlier.is_same_as(self) {
            self.indexes = earlier.indexes.clone();
            if let Some(draft) = earlier.draft.clone() {
                self.add_draft(draft);
            }
        }
    }

    /// Whether its definitions may lead to a search, so that its indexes are listed before any request needs them.
    pub fn may_be_searched(&self) -> bool {
        self.info.is_some()
            && (self.mcp.is_some() || !self.vectors.is_empty() || !self.aggregations.is_empty())
    }

    /// Adds `draft`, with those of its relations that the metadata does not declare.
    pub(crate) fn add_draft(&mut self, draft: Arc<Draft>) {
        for guessed in draft.findings.relations.iter().filter(|_| self.exposure == Exposure::Drafted) {
            let clashes =
                |known: &Relation| known.name == guessed.name || known.local_field() == guessed.local_field();
            if !self.relations.iter().any(clashes) {
                self.relations.push(guessed.clone());
            }
        }
        self.draft = Some(draft);
    }

    /// Whether `other` is this collection, and not an earlier or later one of its name.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.info.as_ref().map(|info| &info.uuid) == other.info.as_ref().map(|info| &info.uuid)
    }

    /// Whether it holds the files of a GridFS bucket.
    pub fn is_bucket(&self) -> bool {
        self.info.as_ref().is_some_and(|info| info.is_bucket)
    }

    /// Where its documents keep their version.
    pub fn etag_field(&self) -> &'static str {
        if self.is_bucket() { FILE_ETAG } else { ETAG }
    }

    pub fn has_change_stream(&self) -> bool {
        !self.info.as_ref().is_some_and(|info| info.is_view || info.is_time_series)
    }

    /// Whether each write stores a new `_etag`. Otherwise a document's version is a hash of its content.
    pub fn stores_etags(&self, settings: &Settings) -> bool {
        !settings.is_guest() && !self.info.as_ref().is_some_and(|info| info.forbids_etag)
    }

    /// Its metadata document, as stored.
    pub fn stored(&self) -> Option<Document> {
        Document::try_from(self.stored.as_deref()?).ok()
    }

    pub fn has_metadata(&self) -> bool {
        self.stored.is_some()
    }

    /// One top-level field of its metadata document.
    pub fn stored_field(&self, name: &str) -> Option<RawBsonRef<'_>> {
        self.stored.as_ref()?.get(name).ok()?
    }

    /// Whether compiling these would give the same. The order of keys counts, since a `$sort` depends on it.
    pub fn comes_from(&self, info: Option<&CollectionInfo>, stored: Option<&Document>) -> bool {
        self.info.as_ref() == info && self.stored == stored.and_then(encode)
    }

    /// Whether it, or any of its aggregations or streams, has opted in.
    pub fn has_resources(&self) -> bool {
        let mut pipelines = self.aggregations.values().chain(self.streams.values()).flatten();
        self.mcp.is_some() || pipelines.any(|pipeline| pipeline.mcp.is_some())
    }

    pub fn has_writing_pipeline(&self) -> bool {
        self.aggregations.values().flatten().any(|pipeline| pipeline.writes())
    }

    /// Its schema, or why the one that it names cannot be used.
    pub fn schema(&self) -> Result<Option<&Schema>, &str> {
        match &self.compiled_schema {
            Some(compiled) => compiled.schema.as_ref().map(Some).map_err(String::as_str),
            None if self.stored_field("jsonSchema").is_some_and(|value| value != RawBsonRef::Null) => {
                Err("`jsonSchema` is malformed")
            }
            None => Ok(None),
        }
    }

    /// The fields that its JSON Schema declares, or else MongoDB's validator.
    pub fn declared_fields(&self) -> Option<&Fields> {
        let from_schema = self.schema().ok().flatten().map(|schema| &schema.fields);
        from_schema
            .into_iter()
            .chain(self.info.as_ref().map(|info| &info.validated_fields))
            .find(|fields| !fields.is_empty())
    }

    pub fn schema_is_current(&self, schemas: &SchemaStore) -> bool {
        self.compiled_schema.as_ref().is_none_or(|compiled| schemas.is_current(compiled))
    }
}

/// Whatever MongoDB has stored can be encoded.
fn encode(stored: &Document) -> Option<RawDocumentBuf> {
    RawDocumentBuf::try_from(stored).ok()
}

fn read_schema_source(metadata: &mut Reader<'_, '_>, db: &str) -> Option<SchemaSource> {
    let mut value = metadata.object("jsonSchema")?;
    if !value.document.keys().any(|key| key.to_lowercase().starts_with("schema")) {
        return Some(SchemaSource::Inline(value.document.clone()));
    }
    value.only(&["schemaId", "schemaStoreDb", "skipNotSupported"]);
    let db = value.text("schemaStoreDb").unwrap_or(db);
    value
        .require("schemaId")
        .typed("schemaId", "text or an ObjectId", |id| SchemaId::new(db, id))
        .map(SchemaSource::Stored)
}

fn read_pipelines(
    metadata: &mut Reader<'_, '_>,
    key: &str,
    kind: BlockKind,
    settings: &Settings,
) -> Pipelines {
    let mut pipelines = Pipelines::new();
    metadata.each(key, |entry| {
        let uri = entry.require("uri").text("uri");
        let pipeline = StoredPipeline::read(entry, kind, settings);
        match uri? {
            "" | "." | ".." => entry.error("uri", "must be a name"),
            uri if pipelines.contains_key(uri) => entry.error("uri", format_args!("`{uri}` is used twice")),
            uri => drop(pipelines.insert(uri.to_owned(), pipeline.map(Arc::new))),
        }
        Some(())
    });
    pipelines
}
