//! Drafts metadata from a sample of real data. It only reads, and its blocks are not enabled.

mod params;

mod schema;
mod search;

use std::collections::BTreeMap;

use bson::{Bson, Document, doc};
use mongodb::Client;

use crate::base::document::{ETAG, path};
use crate::base::error::Result;
use crate::config::settings::Settings;
use crate::model::description::{self, list_of_names};
use crate::model::escape::metadata_from_stored;
use crate::model::metadata::Collection;
use crate::model::metadata::Relation;
use crate::model::schema::paths_to_hide;
use crate::model::schema::{Sensitivity, sensitivity_of};
use crate::model::snapshot::Snapshot;
use crate::store::drafts::Sample;
use crate::store::drafts::links::{self, Link};

/// How many documents are read, unless the operator says otherwise.
pub(crate) const DEFAULT_SAMPLE_SIZE: u32 = 1000;

/// Every caller sees an example, so it may quote only a category: one of few values, shared by many documents.
const MAX_CATEGORIES: usize = 60;
const MIN_DOCUMENTS_PER_CATEGORY: usize = 5;

/// A draft for one collection.
#[derive(Debug)]
pub(crate) struct Suggestion {
    /// A new `mcp` block, not enabled, whether or not the collection has one.
    pub block: Document,
    /// The collection's metadata, unescaped, with what it lacked: a block, `rels` and its pipelines' `params`.
    pub metadata: Document,
    /// A JSON Schema, if the collection has documents and no schema.
    pub schema: Option<Document>,
    /// What the operator should know before enabling it.
    pub warnings: Vec<String>,
    /// The relations that `metadata` has gained.
    pub relations: Vec<Relation>,
    /// The paths that hide what looks like a secret.
    pub secrets: Vec<String>,
    /// The top-level fields.
    pub fields: Vec<String>,
    /// How many documents were read.
    pub sampled: usize,
}

/// Samples up to `sample_size` documents of `collection`, and drafts what its metadata lacks.
pub(crate) async fn suggest(
    client: &Client,
    snapshot: &Snapshot,
    settings: &Settings,
    collection: &Collection,
    sample_size: u32,
) -> Result<Suggestion> {
    let ns = &collection.ns;
    let sample = Sample::take(client, ns, sample_size).await?;
    let neighbours: Vec<&str> =
        describable(snapshot, settings, &ns.db).map(|other| other.ns.coll.as_str()).collect();
    let links = links::find(client, ns, &sample, &neighbours).await?;
    let classify = |(path, field)| Some((path, sensitivity_of(&ns.coll, path, field, &sample.values(path))?));
    let sensitive: Vec<(&str, Sensitivity)> = sample.fields.iter().filter_map(classify).collect();

    let mut examples = vec![example(&sample, &sensitive)];
    if search::has_words(client, ns).await {
        examples.push(search::example());
    }
    let block = doc! {
        "enabled": false,
        "description": describe(&ns.coll, &sample, &sensitive),
        "aggregate": true,
        "examples": examples,
    };
    let mut metadata = metadata_from_stored(collection.stored().unwrap_or_default());
    metadata.remove("_id");
    metadata.remove(ETAG);
    metadata.entry("mcp").or_insert_with(|| block.clone().into());
    let fields: Vec<String> =
        sample.fields.iter().map(|(at, _)| at.to_owned()).filter(|at| !at.contains('.')).collect();
    let mut relations = Vec::new();
    for link in links
        .iter()
        .filter(|link| !collection.relations.iter().any(|known| known.local_field() == link.field))
    {
        if let Some(relation) = link.relation(&ns.db, |name| is_name_taken(&metadata, &fields, name)) {
            add_relation(&mut metadata, &relation);
            relations.push(relation);
        }
    }
    for (key, kind, pipelines) in
        [("aggrs", "aggregation", &collection.aggregations), ("streams", "stream", &collection.streams)]
    {
        for entry in metadata.get_array_mut(key).into_iter().flatten().filter_map(Bson::as_document_mut) {
            if let Some((uri, Some(pipeline))) =
                entry.get_str("uri").ok().and_then(|uri| pipelines.get_key_value(uri))
            {
                params::complete(
                    entry,
                    pipeline,
                    &sample.fields,
                    format!("The {uri} {kind} on {}.", ns.coll),
                );
            }
        }
    }
    let describe_link = |at: &str| {
        links
            .iter()
            .find(|link| link.field == at)
            .map(|link| format!("Refers to {} in {}.", link.target_field, link.target))
    };
    let mut warnings = warnings(&sample, &sensitive, &links);
    let vectors = sample.vector_fields();
    warnings.extend(search::add_vectors(&mut metadata, &vectors));
    let needs_schema = !sample.documents.is_empty() && !metadata.contains_key("jsonSchema");
    Ok(Suggestion {
        schema: needs_schema.then(|| schema::draft(&sample, &vectors, &describe_link)),
        warnings,
        secrets: outermost(sensitive.iter().filter(|(_, kind)| *kind == Sensitivity::Secret)),
        relations,
        fields,
        sampled: sample.documents.len(),
        block,
        metadata,
    })
}

/// A block for the database `db`, not enabled.
pub(crate) fn database_block(snapshot: &Snapshot, settings: &Settings, db: &str) -> Document {
    let names: Vec<&str> =
        describable(snapshot, settings, db).map(|collection| collection.ns.coll.as_str()).collect();
    doc! { "enabled": false, "description": format!("The {db} database: {}.", list_of_names(&names)) }
}

/// The collections of `db` that could become resources.
pub(crate) fn describable<'a>(
    snapshot: &'a Snapshot,
    settings: &Settings,
    db: &str,
) -> impl Iterator<Item = &'a Collection> {
    let collections =
        snapshot.databases.get(db).into_iter().flat_map(|database| database.collections.values());
    collections.map(AsRef::as_ref).filter(|found: &&Collection| settings.may_be_resource(&found.ns))
}

fn describe(coll: &str, sample: &Sample, sensitive: &[(&str, Sensitivity)]) -> String {
    // A description is shown even to a caller from whom these fields are hidden.
    let is_plain =
        |at: &&str| *at != "_id" && !at.contains('.') && !sensitive.iter().any(|(path, _)| path == at);
    let names: Vec<_> = sample.fields.iter().map(|(at, _)| at).filter(is_plain).collect();
    description::of_collection(coll, &names)
}

fn example(sample: &Sample, sensitive: &[(&str, Sensitivity)]) -> Document {
    let is_off_limits =
        |at: &str| at.contains('*') || sensitive.iter().any(|(path, _)| path::is_within(at, path));
    let commonest_category = |at: &str| {
        let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
        for text in sample.values(at).into_iter().filter_map(Bson::as_str) {
            *counts.entry(text).or_default() += 1;
        }
        let is_category = (2..=MAX_CATEGORIES).contains(&counts.len())
            && counts.values().sum::<usize>() >= counts.len() * MIN_DOCUMENTS_PER_CATEGORY;
        if !is_category {
            return None;
        }
        let (value, _) = counts
            .into_iter()
            .filter(|(text, _)| (1..=40).contains(&text.len()))
            // A filter that nearly every document passes teaches nothing.
            .filter(|(_, count)| count * 5 <= sample.documents.len() * 4)
            .max_by_key(|(_, count)| *count)?;
        Some((format!("Documents with {value} in {at}"), doc! { "filter": { at: value }, "pagesize": 5 }))
    };
    let found =
        sample.fields.iter().map(|(at, _)| at).filter(|at| !is_off_limits(at)).find_map(commonest_category);
    let (description, args) = found.unwrap_or_else(|| ("A few documents".into(), doc! { "pagesize": 5 }));
    doc! { "description": description, "action": "query", "args": args }
}

/// Whether a relation of this name would clash with one in `metadata`, or cover one of `fields`.
pub(super) fn is_name_taken(metadata: &Document, fields: &[String], name: &str) -> bool {
    let mut declared = metadata.get_array("rels").into_iter().flatten().filter_map(Bson::as_document);
    fields.iter().any(|field| field == name) || declared.any(|entry| entry.get_str("rel").ok() == Some(name))
}

pub(super) fn add_relation(metadata: &mut Document, relation: &Relation) {
    if let Bson::Array(relations) = metadata.entry("rels").or_insert_with(|| Bson::Array(Vec::new())) {
        relations.push(relation.to_entry().into());
    }
}

fn warnings(sample: &Sample, sensitive: &[(&str, Sensitivity)], links: &[Link]) -> Vec<String> {
    let mut warnings = Vec::new();
    if sample.documents.is_empty() {
        warnings.push("The collection is empty, so nothing is known of its fields.".to_owned());
    }
    for (kind, adjective) in [(Sensitivity::Secret, "secret"), (Sensitivity::Personal, "personal")] {
        let fields = outermost(sensitive.iter().filter(|(_, found)| *found == kind));
        if !fields.is_empty() {
            warnings.push(format!("These fields look {adjective}: {}.", fields.join(", ")));
        }
    }
    if !sensitive.is_empty() {
        let flags: serde_json::Value = outermost(sensitive.iter()).into_iter().map(|at| (at, 0)).collect();
        warnings.push(format!("To hide them, give a permission `mongo: {{projectResponse: {flags}}}`."));
    }
    for Link { field, target, target_field, .. } in links {
        if target_field != "_id" {
            warnings.push(format!("{field} refers to {target_field} in {target}. `rels` can only point at _id, so it cannot be expanded."));
        }
    }
    warnings
}

fn outermost<'a>(fields: impl Iterator<Item = &'a (&'a str, Sensitivity)>) -> Vec<String> {
    paths_to_hide(fields.map(|(at, _)| *at))
}
