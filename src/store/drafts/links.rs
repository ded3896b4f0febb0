//! Finds fields that refer to another collection: guessed from names, then confirmed by looking values up.

use std::time::Duration;

use bson::{Bson, Document, doc};
use mongodb::Client;

use super::sample::Sample;
use crate::base::error::Result;
use crate::base::names::{singular, words};
use crate::base::namespace::Namespace;
use crate::model::metadata::Relation;
use crate::model::schema::FieldType;
use crate::store::server_error::is_refusal;

const VALUES_LOOKED_UP: usize = 40;
const MAX_LOOKUPS: usize = 200;
const MAX_LOOKUP_TIME: Duration = Duration::from_secs(2);
const REFERENCE_WORDS: [&str; 4] = ["id", "ids", "ref", "refs"];

/// A field whose values are found in another collection.
pub(crate) struct Link {
    pub field: String,
    pub target: String,
    pub target_field: String,
    many: bool,
}

impl Link {
    /// Its relation in the database `db`, under a name that `is_taken` does not refuse. One can only point at `_id`.
    pub fn relation(&self, db: &str, is_taken: impl Fn(&str) -> bool) -> Option<Relation> {
        if self.target_field != "_id" {
            return None;
        }
        let mut stem = stem(&self.field);
        if stem.is_empty() {
            stem = "related".into();
        }
        let name = if self.many { format!("{}s", singular(&stem)) } else { stem };
        let fallback = format!("{name}_{}", if self.many { "documents" } else { "document" });
        let name = [name, fallback].into_iter().find(|name| !is_taken(name))?;
        Some(Relation::owning(name, self.field.clone(), self.many, Namespace::new(db, &self.target)))
    }
}

/// The links from the sampled collection `ns` to `neighbours`, the collections of its database.
pub(crate) async fn find(
    client: &Client,
    ns: &Namespace,
    sample: &Sample,
    neighbours: &[&str],
) -> Result<Vec<Link>> {
    let (mut links, mut lookups) = (Vec::new(), 0..MAX_LOOKUPS);
    for (path, field) in sample.fields.iter().filter(|(path, _)| *path != "_id" && !path.contains('*')) {
        let Some(kind @ (FieldType::ObjectId | FieldType::String | FieldType::Integer | FieldType::Binary)) =
            field.only_type()
        else {
            continue;
        };
        let mut values: Vec<&Bson> = Vec::new();
        for value in sample.values(path) {
            if values.len() < VALUES_LOOKED_UP && !values.contains(&value) {
                values.push(value);
            }
        }
        for ((target, target_field), _) in
            candidates(&ns.coll, path, kind, neighbours).into_iter().zip(&mut lookups)
        {
            if mostly_found(client, &Namespace::new(&ns.db, target), &target_field, &values).await? {
                let is_array = |at: &str| {
                    sample.fields.get(at).is_some_and(|field| field.types.contains(&FieldType::Array))
                };
                let many = is_array(path) || path.match_indices('.').any(|(end, _)| is_array(&path[..end]));
                links.push(Link { field: path.to_owned(), target: target.to_owned(), target_field, many });
                break;
            }
        }
    }
    Ok(links)
}

/// The collections and fields that `path` may point at, the likeliest first.
fn candidates<'a>(own: &str, path: &str, kind: FieldType, neighbours: &[&'a str]) -> Vec<(&'a str, String)> {
    let (leaf, thing) = (path.rsplit('.').next().unwrap_or(path), singular(&stem(path)));
    let is_named = |coll: &&str| singular(&words(coll).join("_")) == thing;
    let mut candidates = Vec::new();
    for coll in neighbours.iter().copied().filter(is_named).filter(|coll| *coll != own) {
        let mut fields = vec!["_id".to_owned(), format!("{thing}_id"), format!("{thing}Id"), "id".to_owned()];
        if !fields.iter().any(|field| field == leaf) {
            fields.push(leaf.to_owned());
        }
        candidates.extend(fields.into_iter().map(|field| (coll, field)));
    }
    // Small integers are found among any collection's ids by chance, so they need the name.
    let says_reference = words(leaf).last().is_some_and(|word| REFERENCE_WORDS.contains(&word.as_str()));
    if kind == FieldType::ObjectId || (kind == FieldType::String && says_reference) {
        candidates.extend(
            neighbours.iter().copied().filter(|coll| !is_named(coll)).map(|coll| (coll, "_id".to_owned())),
        );
    }
    candidates
}

/// What a field is named after: `supplier` for `supplierId` and for `supplier.id`.
fn stem(path: &str) -> String {
    let meaningful = |segment: &str| {
        let mut words = words(segment);
        words.pop_if(|last| REFERENCE_WORDS.contains(&last.as_str()));
        if words.is_empty() { None } else { Some(words.join("_")) }
    };
    path.rsplit('.').find_map(meaningful).unwrap_or_default()
}

async fn mostly_found(client: &Client, target: &Namespace, field: &str, values: &[&Bson]) -> Result<bool> {
    let (collection, filter) = (target.on::<Document>(client), doc! { field: { "$in": values } });
    match collection.distinct(field, filter).max_time(MAX_LOOKUP_TIME).await {
        Ok(found) => Ok(!found.is_empty() && found.len() * 5 >= values.len() * 4),
        // Too slow without an index, or not ours to read: the guess stays unconfirmed.
        Err(refusal) if is_refusal(&refusal) => Ok(false),
        Err(error) => Err(error.into()),
    }
}
