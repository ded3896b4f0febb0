//! Revokes the keys of users who were deleted straight in MongoDB, so that none works for a later namesake.
//!
//! Tokens and grants need no such care: they are bound to a key, or to a password's salted hash.

use std::collections::HashSet;

use bson::{Bson, DateTime, Document, doc};
use mongodb::error::Result;
use mongodb::{Client, Collection};

use crate::config::settings::Settings;
use crate::store::server_error::is_unauthorized;

const BATCH: usize = 1000;

#[derive(Clone)]
pub(crate) struct OrphanedKeys {
    keys: Collection<Document>,
    users: Collection<Document>,
}

impl OrphanedKeys {
    /// `None` if the cluster was first served with another users collection: a mistyped setting must not revoke
    /// every key.
    pub async fn open(client: &Client, settings: &Settings) -> Result<Option<Self>> {
        let users = &settings.auth.users;
        let (meta, id) = (super::meta(settings).on::<Document>(client), doc! { "_id": "users" });
        let earlier = meta
            .find_one_and_update(id, doc! { "$setOnInsert": { "namespace": users.to_string() } })
            .upsert(true)
            .await?;
        if earlier.is_some_and(|earlier| earlier.get_str("namespace").ok() != Some(&users.to_string())) {
            tracing::warn!(
                "auth.users is not the collection that Docent's database records, so the keys of users deleted straight in MongoDB are not revoked"
            );
            return Ok(None);
        }
        Ok(Some(Self { keys: super::keys(settings).on(client), users: users.on(client) }))
    }

    /// Revokes the keys that each user had when they were deleted.
    pub async fn revoke(&self, deleted: &[(String, DateTime)]) -> Result<()> {
        for batch in deleted.chunks(BATCH) {
            let owned = |(name, at): &(String, DateTime)| doc! { "user": name, "created_at": { "$lte": at } };
            self.keys.delete_many(doc! { "$or": batch.iter().map(owned).collect::<Vec<_>>() }).await?;
        }
        Ok(())
    }

    /// Revokes every key whose user is absent, for deletions that no change stream reported.
    pub async fn sweep(&self) -> Result<()> {
        let started = DateTime::now();
        for owners in self.keys.distinct("user", doc! {}).await?.chunks(BATCH) {
            let present = match self.users.distinct("_id", doc! { "_id": { "$in": owners } }).await {
                Err(error) if is_unauthorized(&error) => return Ok(()),
                found => found?,
            };
            let present: HashSet<&str> = present.iter().filter_map(Bson::as_str).collect();
            let absent: Vec<_> = owners
                .iter()
                .filter_map(Bson::as_str)
                .filter(|owner| !present.contains(owner))
                .map(|owner| (owner.to_owned(), started))
                .collect();
            self.revoke(&absent).await?;
        }
        Ok(())
    }
}
