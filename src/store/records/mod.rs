//! Docent's own records, in the reserved database: keys, OAuth clients and grants, secrets, the audit log and notes.

mod audit;
mod clients;
mod grants;
mod keys;
mod orphans;
mod receipts;

use std::time::Duration;

use anyhow::Context;
use bson::{Binary, Document, doc};
use mongodb::options::{IndexOptions, ReturnDocument};
use mongodb::{Client, IndexModel};

use crate::base::crypto::{Sealer, random_bytes};
use crate::base::namespace::{Namespace, STATE_DB};
use crate::store::cluster::Cluster;
use crate::store::server_error::{is_duplicate_key, is_unauthorized};

pub(crate) use audit::{AuditOutcome, AuditRecord};
pub(crate) use clients::{OAuthClient, OAuthClients};
pub(crate) use grants::{OAuthGrant, OAuthGrants};
pub(crate) use keys::{ApiKey, Confinement, Keys};
pub(crate) use orphans::OrphanedKeys;
pub(crate) use receipts::Receipt;

/// Raised, with a migration, when stored records change in a way that older code would misread.
const FORMAT_VERSION: i32 = 1;

pub(crate) fn keys() -> Namespace {
    Namespace::new(STATE_DB, "keys")
}

pub(crate) fn clients() -> Namespace {
    Namespace::new(STATE_DB, "clients")
}

pub(crate) fn grants() -> Namespace {
    Namespace::new(STATE_DB, "grants")
}

pub(crate) fn notes() -> Namespace {
    Namespace::new(STATE_DB, "notes")
}

pub(crate) fn audit() -> Namespace {
    Namespace::new(STATE_DB, "audit")
}

/// Used confirmations, and the results of writes that had an idempotency key.
pub(crate) fn receipts() -> Namespace {
    Namespace::new(STATE_DB, "receipts")
}

/// Checks the format version, prepares the collections if `create` allows, and returns the cluster's secret.
pub(crate) async fn open(cluster: &Cluster, create: bool) -> anyhow::Result<Sealer> {
    let meta = Namespace::new(STATE_DB, "meta").on::<Document>(&cluster.client);
    let id = doc! { "_id": "cluster" };
    let mut found = match meta.find_one(id.clone()).await {
        Err(error) if is_unauthorized(&error) => None,
        found => found?,
    };
    let create = create && cluster.state_writable;
    if found.is_none() && create {
        let secret =
            Binary { subtype: bson::spec::BinarySubtype::Generic, bytes: random_bytes::<32>().into() };
        let first = doc! { "$setOnInsert": { "format": FORMAT_VERSION, "secret": secret } };
        found = match meta
            .find_one_and_update(id.clone(), first)
            .upsert(true)
            .return_document(ReturnDocument::After)
            .await
        {
            Err(error) if is_duplicate_key(&error) => meta.find_one(id).await?,
            stored => stored?,
        };
    }
    let Some(found) = found else { return Ok(Sealer::new(&random_bytes::<32>())) };
    let format = found.get_i32("format").context("docent.meta has no format version")?;
    anyhow::ensure!(
        format == FORMAT_VERSION,
        "the `{STATE_DB}` database has format {format}, and this Docent reads format {FORMAT_VERSION}: upgrade Docent"
    );
    if create {
        for ns in [audit(), receipts(), clients(), grants()] {
            expire_records(&cluster.client, &ns).await?;
        }
        let by_user = IndexModel::builder().keys(doc! { "user": 1, "used_at": -1 }).build();
        grants().on::<Document>(&cluster.client).create_index(by_user).await?;
    }
    Ok(Sealer::new(found.get_binary_generic("secret").context("docent.meta has no secret")?))
}

/// Has MongoDB delete each record of `ns` at its `expires_at`. This also creates the collection.
async fn expire_records(client: &Client, ns: &Namespace) -> mongodb::error::Result<()> {
    let options = IndexOptions::builder().expire_after(Duration::ZERO).build();
    ns.on::<Document>(client)
        .create_index(IndexModel::builder().keys(doc! { "expires_at": 1 }).options(options).build())
        .await
        .map(drop)
}
