//! Turns the suggestions for a database or a collection into definitions that `apply` reads.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use bson::{Document, doc};
use mongodb::Client;

use super::suggest::{Suggestion, add_relation, database_block, describable, is_name_taken, suggest};
use crate::access::acl::prefix_predicate;
use crate::base::document::path;
use crate::base::error::{Error, ErrorCode};
use crate::base::namespace::Namespace;
use crate::config::settings::Settings;
use crate::model::metadata::Collection;
use crate::model::snapshot::Snapshot;
use crate::request::route::Route;
use crate::store::folder::{Definition, Definitions, Folder, Id, Key, stored};

const REVIEW_NOTE: &str =
    "A draft. Say what the data means in each description, and enable the blocks that agents should get.";

const ENABLED_NOTE: &str = "A draft. Say what the data means in each description.";
const READER: &str = "reader";

/// What to draft.
#[derive(Clone, Copy)]
pub(crate) struct Order<'a> {
    /// `DB` or `DB/COLLECTION`.
    pub target: &'a str,
    pub sample_size: u32,
    /// Whether new blocks are enabled, and come with permissions to read them.
    pub enables: bool,
}

/// Drafted definitions, and what to say above each.
#[derive(Debug, Default)]
pub(crate) struct Drafts {
    pub definitions: Definitions,
    pub comments: BTreeMap<Key, Vec<String>>,
    pub warnings: BTreeMap<Key, Vec<String>>,
}

/// `progress` hears of each collection, by number and total.
pub(crate) async fn draft(
    client: &Client,
    snapshot: &Snapshot,
    settings: &Settings,
    Order { target, sample_size, enables }: Order<'_>,
    mut progress: impl FnMut(usize, usize, &Namespace),
) -> Result<Drafts> {
    let (db, coll) = split(target);
    let collections = select(snapshot, settings, db, coll)?;
    let stored = stored::definitions(snapshot);
    let mut drafts = Drafts::default();
    let note = if enables { ENABLED_NOTE } else { REVIEW_NOTE };
    if coll.is_none() {
        let key = Key::Database(db.to_owned());
        let mut metadata = stored.get(&key).map(|stored| stored.body.clone()).unwrap_or_default();
        if !metadata.contains_key("mcp") {
            metadata.insert("mcp", database_block(snapshot, settings, db));
            path::set(&mut metadata, "mcp.enabled", enables.into())?;
        }
        drafts.add(key, metadata, vec![note.into()]);
    }
    let mut suggestions = Vec::new();
    for (index, collection) in collections.iter().enumerate() {
        let ns = &collection.ns;
        progress(index + 1, collections.len(), ns);
        let suggestion = suggest(client, snapshot, settings, collection, sample_size).await;
        match suggestion {
            // One view that fails, or one collection that may not be read, must not cost the other drafts.
            Err(error) if coll.is_none() && error.code() != ErrorCode::Unavailable => {
                let cause = error.server_text.as_ref().map_or(error.message(), |text| &text.0);
                drafts.warnings.insert(
                    Key::Collection(ns.clone()),
                    vec![format!("It has no draft, because it cannot be sampled: {cause}")],
                );
            }
            suggestion => {
                suggestions.push((*collection, suggestion.with_context(|| format!("cannot sample {ns}"))?))
            }
        }
    }
    add_inverse_relations(&mut suggestions);
    for (collection, mut suggestion) in suggestions {
        let ns = &collection.ns;
        if enables && collection.stored_field("mcp").is_none() {
            path::set(&mut suggestion.metadata, "mcp.enabled", true.into())?;
            if let Some(permission) = reader_permission(ns, &suggestion.secrets, settings) {
                drafts.add(Key::Permission(Id(format!("{READER}-{ns}").into())), permission, Vec::new());
            }
        }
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
            [note.into()].into_iter().chain(suggestion.warnings.clone()).collect(),
        );
        drafts.warnings.insert(key, suggestion.warnings);
    }
    Ok(drafts)
}

/// Gives the target of each drafted relation the same link from its own side.
fn add_inverse_relations(suggestions: &mut [(&Collection, Suggestion)]) {
    let drafted = suggestions
        .iter()
        .flat_map(|(source, drafted)| drafted.relations.iter().map(|relation| (*source, relation.clone())));
    for (source, relation) in Vec::from_iter(drafted) {
        let Some((target, drafted)) = suggestions.iter_mut().find(|(other, _)| other.ns == relation.target)
        else {
            continue;
        };
        let is_taken = |name: &str| is_name_taken(&drafted.metadata, &drafted.fields, name);
        let inverse = relation.inverse(&source.ns, is_taken);
        if !is_taken(&inverse.name) && !target.relations.iter().any(|known| known.links_as(&inverse)) {
            add_relation(&mut drafted.metadata, &inverse);
        }
    }
}

/// A permission to read all of `ns` but its `secrets`, if a mount serves it.
fn reader_permission(ns: &Namespace, secrets: &[String], settings: &Settings) -> Option<Document> {
    let under = prefix_predicate(&Route::to_collection(ns, &settings.mounts)?);
    let mut permission = doc! { "roles": [READER], "predicate": format!("method(GET) and {under}") };
    if !secrets.is_empty() {
        let hidden: Document = secrets.iter().map(|field| (field.clone(), 0.into())).collect();
        permission.insert("mongo", doc! { "projectResponse": hidden });
    }
    Some(permission)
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
