//! A catalog folder at one moment, which takes the place of the definitions and accounts in the cluster.

use std::collections::{BTreeSet, HashMap};

use bson::Document;

use super::fetch::StoredDatabase;
use crate::base::error::Error;
use crate::base::namespace::Owner;
use crate::model::metadata::CollectionInfo;
use crate::store::folder::{Definitions, Key, Users, usual_file};

/// The definitions and users of a folder that has no broken file.
#[derive(Debug, Default)]
pub(crate) struct Catalog {
    pub definitions: Definitions,
    pub users: Users,
}

impl Catalog {
    pub(super) fn database_names(&self) -> BTreeSet<String> {
        BTreeSet::from_iter(self.definitions.keys().filter_map(Key::db))
            .into_iter()
            .map(str::to_owned)
            .collect()
    }

    /// The definitions of the database `name`, of which MongoDB lists `collections`.
    pub(super) fn database(
        &self,
        name: String,
        collections: HashMap<String, CollectionInfo>,
    ) -> StoredDatabase {
        let (mut properties, mut schemas) = (HashMap::new(), Vec::new());
        for (key, definition) in self.definitions.iter().filter(|(key, _)| key.db() == Some(&name)) {
            match key {
                Key::Database(db) => {
                    drop(properties.insert(Owner::Database(db.clone()), definition.body.clone()))
                }
                Key::Collection(ns) => {
                    drop(properties.insert(Owner::Collection(ns.clone()), definition.body.clone()))
                }
                _ => schemas.push(definition.document(key)),
            }
        }
        StoredDatabase { name, collections, properties, schemas }
    }

    /// The metadata of a database or a collection.
    pub fn metadata(&self, owner: &Owner) -> Option<Document> {
        Some(self.definitions.get(&Key::from(owner))?.body.clone())
    }

    /// The definitions whose keys pass the test, as their collection would hold them.
    pub(super) fn documents(&self, wanted: impl Fn(&Key) -> bool) -> Vec<Document> {
        let found = self.definitions.iter().filter(|(key, _)| wanted(key));
        found.map(|(key, definition)| definition.document(key)).collect()
    }

    /// The file that defines `key`, or that would.
    pub fn file_of(&self, key: &Key) -> String {
        let source = self.definitions.get(key).and_then(|definition| definition.source.as_ref());
        source.map_or_else(|| usual_file(key), |source| source.relative.clone())
    }

    /// The file of the user `name`, or the one that they would have.
    pub fn file_of_user(&self, name: &str) -> String {
        let source = self.users.by_name.get(name).and_then(|user| user.source.as_ref());
        source.map_or_else(|| format!("users/{name}.yaml"), |source| source.relative.clone())
    }

    /// The error for a request about what `file` holds.
    pub fn refusal(file: &str) -> Error {
        Error::forbidden(format!("This server takes that from its catalog folder, in the file {file}"))
            .with_hint("Change the file. It is reloaded when it is saved.")
    }
}
