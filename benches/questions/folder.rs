//! Reads a folder in TEND's form.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, bail};
use bson::{Bson, Document, doc};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// A line of `databases.jsonl`.
#[derive(Deserialize)]
struct Collection {
    db: String,
    collection: String,
    documents: Vec<Value>,
}

/// A line of `queries.jsonl`.
#[derive(Deserialize)]
pub struct Query {
    task: Value,
    author: String,
    pub db: String,
    pub collection: String,
    #[serde(flatten)]
    pub read: Read,
}

/// The three forms of a query.
#[derive(Debug, Deserialize)]
#[serde(untagged)]
pub enum Read {
    Aggregate { pipeline: Vec<Value> },
    Count { count: Value },
    Find { filter: Value, keys: Option<Value>, sort: Option<Value> },
}

impl Query {
    pub fn is_gold(&self) -> bool {
        self.author == "gold"
    }

    /// The same for every query that answers one question.
    pub fn question(&self) -> (String, String) {
        (self.db.clone(), self.task.to_string())
    }

    /// The text values that `gold` compares fields with and this does not, if this has some of its own instead.
    pub fn lacks_values_of(&self, gold: &Self) -> Vec<String> {
        let (own, wanted) = (self.compared_text(), gold.compared_text());
        if own.is_subset(&wanted) { Vec::new() } else { wanted.difference(&own).cloned().collect() }
    }

    fn compared_text(&self) -> BTreeSet<String> {
        let mut found = BTreeSet::new();
        match &self.read {
            Read::Aggregate { pipeline } => {
                pipeline.iter().for_each(|stage| collect_text(stage, false, &mut found))
            }
            Read::Count { count: filter } | Read::Find { filter, .. } => {
                collect_text(filter, true, &mut found)
            }
        }
        found
    }
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}.{} ", self.task, self.author, self.db, self.collection)?;
        match &self.read {
            Read::Aggregate { pipeline } => write!(f, "{}", Value::from(pipeline.clone())),
            Read::Count { count: filter } | Read::Find { filter, .. } => write!(f, "{filter}"),
        }
    }
}

fn collect_text(value: &Value, is_in_filter: bool, found: &mut BTreeSet<String>) {
    match value {
        Value::String(text) if is_in_filter && !text.starts_with('$') => drop(found.insert(text.clone())),
        Value::Array(items) => items.iter().for_each(|item| collect_text(item, is_in_filter, found)),
        Value::Object(fields) => {
            for (key, field) in
                fields.iter().filter(|(key, _)| !["$options", "$type", "options"].contains(&key.as_str()))
            {
                collect_text(field, is_in_filter || key == "$match", found);
            }
        }
        _ => {}
    }
}

fn lines_of<T: DeserializeOwned>(file: &Path) -> Result<Vec<T>> {
    let text = std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    let lines =
        text.trim_start_matches('\u{feff}').lines().enumerate().filter(|(_, line)| !line.trim().is_empty());
    lines
        .map(|(index, line)| {
            serde_json::from_str(line).with_context(|| format!("{}, line {}", file.display(), index + 1))
        })
        .collect()
}

/// Extended JSON as a document.
pub fn document(value: &Value) -> Result<Document> {
    let Bson::Document(document) = Bson::try_from(value.clone())? else { bail!("{value} is no object") };
    Ok(document)
}

pub fn queries(folder: &Path) -> Result<Vec<Query>> {
    lines_of(&folder.join("queries.jsonl"))
}

/// Stores each collection, and opts it in with `aggregate`.
pub async fn load_databases(folder: &Path, client: &mongodb::Client) -> Result<()> {
    for Collection { db, collection, documents } in lines_of(&folder.join("databases.jsonl"))? {
        let database = client.database(&db);
        database.create_collection(&collection).await?;
        if !documents.is_empty() {
            let documents = documents.iter().map(document).collect::<Result<Vec<_>>>()?;
            database.collection(&collection).insert_many(documents).await?;
        }
        let block = doc! { "enabled": true, "description": &collection, "aggregate": true };
        database
            .collection("_properties")
            .insert_one(doc! { "_id": format!("_properties.{collection}"), "mcp": block })
            .await?;
    }
    Ok(())
}
