//! Gives a cluster that has no user its first, so that somebody can sign in.

use anstream::println;
use anyhow::Context;
use bson::oid::ObjectId;
use bson::{Document, doc};

use crate::access::auth::Passwords;
use crate::base::crypto::random_text;
use crate::config::settings::Settings;
use crate::store::cluster::Cluster;
use crate::store::server_error::{is_duplicate_key, is_unauthorized};

pub(super) async fn create(
    cluster: &Cluster,
    settings: &Settings,
    passwords: &Passwords,
) -> anyhow::Result<()> {
    let users = settings.auth.users.on::<Document>(&cluster.client);
    if !matches!(users.find_one(doc! {}).projection(doc! { "_id": 1 }).await, Ok(None)) {
        return Ok(());
    }
    let password =
        settings.admin_password.as_ref().map_or_else(random_text::<16>, |given| given.expose().to_owned());
    let hash = passwords.hash(&password).await.context("DOCENT_ADMIN_PASSWORD")?;
    let admin = doc! { "_id": "admin", "password": hash, "roles": [&settings.auth.root_role], "_etag": ObjectId::new() };
    match users.insert_one(admin).await {
        // Standard output, so that it is not in the log.
        Ok(_) if settings.admin_password.is_none() => {
            println!("Created the user `admin` with the password {password}\nIt is not shown again.");
        }
        Ok(_) => tracing::info!("created the user `admin`"),
        // Another node was first.
        Err(error) if is_duplicate_key(&error) => {}
        Err(error) if is_unauthorized(&error) => {
            tracing::warn!(
                "{} is empty, and the MongoDB user may not create the first user",
                settings.auth.users
            );
        }
        Err(error) => return Err(error).context("cannot create the first user"),
    }
    cluster.create_control_collections(settings).await;
    Ok(())
}
