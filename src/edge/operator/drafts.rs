//! Turns the suggestions for a database or a collection into definitions that `apply` reads.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use bson::doc;
use mongodb::Client;

use super::stored;
use super::suggest::{database_block, describable, suggest};
use crate::base::error::Error;
use crate::base::namespace::Namespace;
use crate::config::settings::Settings;
use crate::model::metadata::Collection;
use crate::model::snapshot::Snapshot;
use crate::store::folder::{Definition, Definitions, Folder, Id, Key};

const REVIEW_NOTE: &str =
    "A draft. Say what the data means in each description, and enable the blocks that agents should get.";

/// Drafted definitions, and what to say above each.
#[derive(Debug, Default)]
pub(crate) struct Drafts {
    pub definitions: Definitions,
    pub comments: BTreeMap<Key, Vec<String>>,
    pub warnings: BTreeMap<Key, Vec<String>>,
}

/// Drafts `target`, which is `DB` or `DB/COLLECTION`. `progress` hears of each collection, by number and total.
pub(crate) async fn draft(
    client: &Client,
    snapshot: &Snapshot,
    settings: &Settings,
    target: &str,
    sample_size: u32,
    mut progress: impl FnMut(usize, usize, &Namespace),
) -> Result<Drafts> {
    let (db, coll) = split(target);
    let collections = select(snapshot, settings, db, coll)?;
    let stored = stored::definitions(snapshot);
    let mut drafts = Drafts::default();
    if coll.is_none() {
        let key = Key::Database(db.to_owned());
        let mut metadata = stored.get(&key).map(|stored| stored.body.clone()).unwrap_or_default();
        metadata.entry("mcp").or_insert_with(|| database_block(snapshot, settings, db).into());
        drafts.add(key, metadata, vec![REVIEW_NOTE.into()]);
    }
    for (index, collection) in collections.iter().enumerate() {
        let ns = &collection.ns;
        progress(index + 1, collections.len(), ns);
        let suggestion = suggest(client, snapshot, settings, collection, sample_size).await;
        let mut suggestion = suggestion.with_context(|| format!("cannot sample {ns}"))?;
        if let Some(schema) = suggestion.schema {
            let key_of = |name: &str| Key::Schema { db: db.to_owned(), id: Id(name.into()) };
            let mut name = ns.coll.clone();
            while stored.contains_key(&key_of(&name)) || drafts.definitions.contains_key(&key_of(&name)) {
                name.push_str("-draft");
            }
            let note = format!(
                "Drafted from {} documents. Once applied, writes through Docent must obey it.",
                suggestion.sampled
            );
            drafts.add(key_of(&name), schema, vec![note]);
            suggestion.metadata.insert("jsonSchema", doc! { "schemaId": name });
        }
        // Without the schemas that it already has, the folder would not pass `check`.
        for (schema, body) in collection.compiled_schema.iter().flat_map(|compiled| compiled.parts()) {
            drafts.add(stored::schema_key(schema, body), body.clone(), Vec::new());
        }
        let key = Key::Collection(ns.clone());
        drafts.add(
            key.clone(),
            suggestion.metadata,
            [REVIEW_NOTE.into()].into_iter().chain(suggestion.warnings.clone()).collect(),
        );
        drafts.warnings.insert(key, suggestion.warnings);
    }
    Ok(drafts)
}

impl Drafts {
    /// Drops the drafts that `existing` has a file for, which may hold the operator's own work. Returns those files.
    pub fn drop_existing(&mut self, existing: &Folder) -> Vec<String> {
        let taken = existing.definitions.iter().filter(|(key, _)| self.definitions.remove(key).is_some());
        taken.filter_map(|(_, known)| Some(known.source.as_ref()?.file.clone())).collect()
    }

    fn add(&mut self, key: Key, body: bson::Document, comments: Vec<String>) {
        self.definitions.insert(key.clone(), Definition::new(&key, body));
        self.comments.insert(key, comments);
    }
}

/// A database's name holds neither a slash nor a dot, so either can end it.
fn split(target: &str) -> (&str, Option<&str>) {
    let target = target.trim_matches('/');
    target.split_once(['/', '.']).map_or((target, None), |(db, coll)| (db, Some(coll)))
}

fn select<'a>(
    snapshot: &'a Snapshot,
    settings: &Settings,
    db: &str,
    coll: Option<&str>,
) -> Result<Vec<&'a Collection>, Error> {
    if !snapshot.databases.contains_key(db) {
        let unknown = Error::not_found(format!("there is no database `{db}`"));
        return Err(unknown.suggesting(db, snapshot.databases.keys().map(String::as_str)));
    }
    let all: Vec<&Collection> = describable(snapshot, settings, db).collect();
    if all.is_empty() {
        return Err(Error::not_found(format!("`{db}` has no collection that can be a resource")));
    }
    let Some(coll) = coll else { return Ok(all) };
    if let Some(found) = all.iter().find(|found| found.ns.coll == coll) {
        return Ok(vec![*found]);
    }
    let unknown = Error::not_found(format!("`{db}` has no collection `{coll}` that can be a resource"));
    Err(unknown.suggesting(coll, all.iter().map(|found| found.ns.coll.as_str())))
}
