//! Gets the answer to a query from Docent and from MongoDB, in a form that can be compared.

use std::fmt;

use anyhow::{Context, Result};
use bson::{Bson, Document, doc};
use futures::TryStreamExt;
use serde_json::{Value, json};

use crate::folder::{Query, Read, document};
use crate::load::{Connection, Protocol, Template};

/// What a query gave.
#[derive(PartialEq)]
pub enum Rows {
    /// Sorted, since most queries fix no order.
    Found(Vec<String>),
    Count(u64),
    Refused,
}

impl Rows {
    fn of(rows: &[Value]) -> Self {
        let mut rows: Vec<String> = rows.iter().map(canonical).collect();
        rows.sort();
        Self::Found(rows)
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::Found(Vec::new()) || *self == Self::Count(0)
    }

    pub fn has_some(&self) -> bool {
        !self.is_empty() && *self != Self::Refused
    }
}

impl fmt::Display for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match self {
            Self::Found(rows) => format!("[{}]", rows.join(",")),
            Self::Count(count) => count.to_string(),
            Self::Refused => "refused".into(),
        })
    }
}

/// Text that is the same whatever the order of keys and elements, which `$addToSet` leaves open.
fn canonical(value: &Value) -> String {
    let sorted = |mut parts: Vec<String>| {
        parts.sort();
        parts.join(",")
    };
    match value {
        Value::Array(items) => format!("[{}]", sorted(items.iter().map(canonical).collect())),
        Value::Object(fields) => format!(
            "{{{}}}",
            sorted(fields.iter().map(|(key, field)| format!("{key}:{}", canonical(field))).collect())
        ),
        Value::Number(number) => number.as_f64().unwrap_or_default().to_string(),
        other => other.to_string(),
    }
}

/// Docent's rows, and its hints or its error.
pub struct Answer {
    pub rows: Rows,
    pub hints: Vec<String>,
}

pub struct Agent {
    connection: Connection,
    template: Template,
}

impl Agent {
    pub async fn connect(port: u16, key: &str) -> Result<Self> {
        Ok(Self {
            connection: Connection::open(port).await?,
            template: Template::mcp(port, Some(key), Protocol::Y2026).await?,
        })
    }

    /// Follows the cursor to the end.
    pub async fn ask(&mut self, query: &Query) -> Result<Answer> {
        let (action, args) = match &query.read {
            Read::Aggregate { pipeline } => ("aggregate", json!({ "pipeline": pipeline })),
            Read::Count { count } => ("size", json!({ "filter": count })),
            Read::Find { filter, keys, sort } => {
                ("query", json!({ "filter": filter, "keys": keys, "sort": sort }))
            }
        };
        let mut call = json!({ "resource": format!("/{}/{}", query.db, query.collection), "action": action, "args": args });
        let (mut rows, mut hints) = (Vec::new(), Vec::new());
        loop {
            let reply: Value = serde_json::from_slice(
                &self.connection.send(&self.template.tool("read_api", &call)?).await?,
            )?;
            let text = reply["result"]["content"][0]["text"]
                .as_str()
                .with_context(|| format!("{query} gave {reply}"))?;
            let page: Value = serde_json::from_str(text)?;
            if let Some(error) = page.get("error") {
                return Ok(Answer { rows: Rows::Refused, hints: vec![error.to_string()] });
            }
            hints.extend(
                page["hints"].as_array().into_iter().flatten().filter_map(Value::as_str).map(str::to_owned),
            );
            if let Some(count) = page["body"]["_size"].as_u64() {
                return Ok(Answer { rows: Rows::Count(count), hints });
            }
            rows.extend(page["body"].as_array().into_iter().flatten().cloned());
            match page.get("next_cursor") {
                Some(cursor) => call["cursor"] = cursor.clone(),
                None => return Ok(Answer { rows: Rows::of(&rows), hints }),
            }
        }
    }
}

/// MongoDB's answer to the query, and to the same with `_id` settling the order where the query leaves it open.
pub async fn of_mongodb(client: &mongodb::Client, query: &Query) -> Result<Vec<Rows>> {
    let collection = client.database(&query.db).collection::<Document>(&query.collection);
    let optional = |fields: &Option<Value>| fields.as_ref().map_or_else(|| Ok(Document::new()), document);
    Ok(match &query.read {
        Read::Count { count } => {
            vec![collection.count_documents(document(count)?).await.map_or(Rows::Refused, Rows::Count)]
        }
        Read::Find { filter, keys, sort } => {
            vec![
                rows_of(
                    collection
                        .find(document(filter)?)
                        .projection(optional(keys)?)
                        .sort(optional(sort)?)
                        .await,
                )
                .await,
            ]
        }
        Read::Aggregate { pipeline } => {
            let stages = pipeline.iter().map(document).collect::<Result<Vec<_>>>()?;
            let settled = with_settled_order(stages.clone());
            vec![
                rows_of(collection.aggregate(stages).await).await,
                rows_of(collection.aggregate(settled).await).await,
            ]
        }
    })
}

fn with_settled_order(mut stages: Vec<Document>) -> Vec<Document> {
    if let Some(last) =
        stages.iter().rposition(|stage| stage.contains_key("$sort") || stage.contains_key("$group"))
    {
        match stages[last].get_document_mut("$sort") {
            Ok(sort) => drop(sort.entry("_id").or_insert(Bson::Int32(1))),
            Err(_) => stages.insert(last + 1, doc! { "$sort": { "_id": 1 } }),
        }
    }
    stages
}

async fn rows_of(cursor: mongodb::error::Result<mongodb::Cursor<Document>>) -> Rows {
    let rows =
        async { cursor?.map_ok(|row| Bson::from(row).into_relaxed_extjson()).try_collect::<Vec<_>>().await };
    rows.await.map_or(Rows::Refused, |rows| Rows::of(&rows))
}
