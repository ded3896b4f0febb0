//! Compiles a JSON Schema, and checks documents against it.

use std::collections::HashMap;
use std::sync::Arc;

use bson::{Bson, Document};
use jsonschema::error::ValidationErrorKind;
use jsonschema::{Retrieve, Uri, Validator};
use serde_json::Value;

use super::drafts::{DRAFT_4, STORE, declared_draft, declares_draft, settle_draft};
use super::rewrite::{Inliner, enforce_bson_types, for_each_subschema};
use super::{FieldType, Fields};
use crate::base::document::ETAG;
use crate::base::ejson::{JsonMode, to_value};

const MAX_REFERENCED_SCHEMAS: usize = 100;

/// A schema in a database's `_schemas`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct SchemaId {
    pub db: String,
    /// The `_id` as text. An ObjectId is in hex.
    pub name: String,
}

impl SchemaId {
    pub fn new(db: &str, id: &Bson) -> Option<Self> {
        let name = id.as_str().map(str::to_owned).or_else(|| id.as_object_id().map(|id| id.to_hex()))?;
        Some(Self { db: db.to_owned(), name })
    }

    pub fn from_uri(uri: &str) -> Option<Self> {
        let (db, name) = uri.strip_prefix(STORE)?.trim_end_matches('#').split_once('/')?;
        let decode = |part| percent_encoding::percent_decode_str(part).decode_utf8_lossy().into_owned();
        Some(Self { db: decode(db), name: decode(name) })
    }

    pub fn uri(&self) -> String {
        let encode = |part| crate::base::urls::encode(part).to_string();
        format!("{STORE}{}/{}", encode(&self.db), encode(&self.name))
    }

    /// Sets the two keywords that RESTHeart needs, on a schema that declares no draft.
    pub fn stamp(&self, schema: &mut Document) {
        if declares_draft(schema) {
            return;
        }
        schema.insert("id", format!("{}#", self.uri()));
        schema.insert("$schema", DRAFT_4);
    }
}

/// What a collection's `jsonSchema` holds.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum SchemaSource {
    Stored(SchemaId),
    Inline(Document),
}

/// A compiled schema.
#[derive(Debug)]
pub(crate) struct Schema {
    validator: Validator,
    /// The schema with every `$ref` resolved, for agents to read.
    pub inlined: Value,
    pub fields: Fields,
}

/// One way in which a document breaks its schema. It quotes no value of the document.
#[derive(Debug)]
pub(crate) struct Violation {
    /// Empty for the document itself.
    pub path: String,
    pub message: String,
}

impl Schema {
    /// Compiles `source`. A `$ref` is looked up in `store` and nowhere else.
    pub fn compile(
        source: &SchemaSource,
        store: &mut dyn FnMut(&SchemaId) -> Option<Arc<Document>>,
    ) -> Result<Self, String> {
        let mut load = |id: &SchemaId| {
            let schema =
                store(id).ok_or_else(|| format!("{}._schemas has no schema `{}`", id.db, id.name))?;
            Ok::<_, String>(SchemaText::of(&schema))
        };
        let (uri, root) = match source {
            SchemaSource::Stored(id) => (id.uri(), load(id)?),
            SchemaSource::Inline(schema) => (format!("{STORE}inline"), SchemaText::of(schema)),
        };
        let mut documents = HashMap::new();
        let mut pending = vec![(uri.clone(), root)];
        while let Some((base, mut schema)) = pending.pop() {
            let mut referenced = Vec::new();
            collect_references(&mut schema.json, &base, &mut referenced);
            documents.insert(base, schema);
            for id in referenced {
                if !documents.contains_key(&id.uri()) && !pending.iter().any(|(uri, _)| *uri == id.uri()) {
                    pending.push((id.uri(), load(&id)?));
                }
            }
            if documents.len() > MAX_REFERENCED_SCHEMAS {
                return Err(format!("it refers to more than {MAX_REFERENCED_SCHEMAS} schemas"));
            }
        }
        let inlined = Inliner::inline(&uri, &|uri| Some(documents.get(uri)?.json.clone()));
        let documents: HashMap<_, _> =
            documents.into_iter().map(|(uri, text)| (uri, text.for_validator())).collect();
        let root = documents.get(&uri).cloned().unwrap_or_default();
        let options = jsonschema::options()
            .should_validate_formats(true)
            .with_base_uri(uri)
            .with_retriever(Loaded(documents));
        let validator = options.build(&root).map_err(|error| describe(&error))?;
        Ok(Self { validator, fields: Fields::from_schema(&inlined), inlined })
    }

    /// The first few violations. `_etag` is ignored, and so is an `_id` that the schema does not declare.
    pub fn violations(&self, document: &Document) -> Vec<Violation> {
        let mut document = document.clone();
        document.remove(ETAG);
        if self.fields.get("_id").is_none() {
            document.remove("_id");
        }
        let instance = to_value(&document.into(), JsonMode::Standard);
        let violation = |error: jsonschema::ValidationError<'_>| {
            let path = error.instance_path().as_str().trim_start_matches('/').replace('/', ".");
            let wrapped = self
                .fields
                .get(&path)
                .and_then(|field| field.only_type())
                .filter(|kind| kind.wrapper().is_some());
            let message = match (wrapped, error.kind()) {
                (Some(kind), ValidationErrorKind::Type { .. } | ValidationErrorKind::Required { .. }) => {
                    wrong_wrapper(kind)
                }
                _ => error.masked_with("the value").to_string(),
            };
            Violation { path, message }
        };
        self.validator.iter_errors(&instance).take(5).map(violation).collect()
    }
}

fn wrong_wrapper(kind: FieldType) -> String {
    format!(
        "the value is not of type {}, written {{\"{}\": …}}",
        kind.name(),
        kind.wrapper().unwrap_or_default()
    )
}

/// Checks a document for `_schemas` against the meta-schema of its draft.
pub(crate) fn check_storable(schema: &Document) -> Result<(), String> {
    jsonschema::meta::validate(&SchemaText::of(schema).for_validator()).map_err(|error| describe(&error))
}

fn describe(error: &jsonschema::ValidationError<'_>) -> String {
    match error.instance_path().as_str() {
        "" => error.to_string(),
        pointer => format!("at {pointer}, {error}"),
    }
}

/// One schema as it was written, and the draft that it declares.
struct SchemaText {
    json: Value,
    draft: Option<&'static str>,
}

impl SchemaText {
    fn of(schema: &Document) -> Self {
        let mut keywords = schema.clone();
        // Its place in the store is its base URI, whatever it calls itself.
        for own in ["_id", ETAG, "id", "$id"] {
            keywords.remove(own);
        }
        Self { json: to_value(&keywords.into(), JsonMode::Standard), draft: declared_draft(schema) }
    }

    fn for_validator(mut self) -> Value {
        enforce_bson_types(&mut self.json);
        settle_draft(&mut self.json, self.draft);
        self.json
    }
}

fn collect_references(schema: &mut Value, base: &str, found: &mut Vec<SchemaId>) {
    let reference = schema.get("$ref").and_then(Value::as_str);
    if let Some(mut url) = reference.and_then(|reference| url::Url::parse(base).ok()?.join(reference).ok()) {
        url.set_fragment(None);
        found.extend(SchemaId::from_uri(url.as_str()));
    }
    for_each_subschema(schema, &mut |_, inner| collect_references(inner, base, found));
}

struct Loaded(HashMap<String, Value>);

impl Retrieve for Loaded {
    fn retrieve(&self, uri: &Uri<String>) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        Ok(self
            .0
            .get(uri.as_str())
            .cloned()
            .ok_or("a `$ref` must point into the schema store; none is fetched")?)
    }
}
