//! Lists, creates and revokes API keys.

use askama::Template;
use axum::response::{IntoResponse, Redirect, Response};
use bson::DateTime;
use http::StatusCode;

use super::page::{Fields, Frame, Visit, moment, render_with};
use super::view_as::user_names;
use crate::base::error::{Error, Result};
use crate::store::definitions::Catalog;
use crate::store::definitions::Change;
use crate::store::records::{self, ApiKey, Confinement, Keys};

const DAY_MS: i64 = 24 * 60 * 60 * 1000;
const MAX_LABEL_CHARS: usize = 200;

#[derive(Template)]
#[template(path = "keys.html")]
struct KeysPage<'a> {
    frame: Frame,
    keys: Vec<ApiKey>,
    users: Vec<String>,
    /// The token of a key that was just created.
    created: Option<Result<String>>,
    /// The form of a key that could not be created. Resetting it would lose the limits that were ticked.
    refused: Option<&'a Fields>,
    revoked: bool,
}

impl KeysPage<'_> {
    fn typed(&self, name: &str) -> &str {
        self.refused.map_or("", |form| form.text(name))
    }

    fn moment(&self, at: &DateTime) -> String {
        moment(*at)
    }

    fn has_expired(&self, key: &ApiKey) -> bool {
        key.expires_at.is_some_and(|end| end <= DateTime::now())
    }
}

pub(super) async fn show(visit: &Visit) -> Result<Response> {
    list(visit, None).await
}

pub(super) async fn create(visit: &Visit) -> Result<Response> {
    list(visit, Some(new_key(visit).await)).await
}

pub(super) async fn revoke(visit: &Visit) -> Result<Response> {
    let id = visit.fields.text("id");
    let key =
        visit.node.api.store.keys.get(id).await?.ok_or_else(|| Error::not_found("There is no such key"))?;
    if !writable_keys(visit, &key.user)?.revoke(id).await? {
        return Err(Error::not_found("There is no such key"));
    }
    let node = &visit.node;
    node.api
        .store
        .refresh(Change::of_write(&records::keys(&node.settings), Some(id), &node.settings))
        .await?;
    tracing::info!(user = visit.operator.name(), key = id, "revoked a key in the console");
    Ok(Redirect::to("keys?revoked=1").into_response())
}

async fn list(visit: &Visit, created: Option<Result<String>>) -> Result<Response> {
    let status = if let Some(Err(error)) = &created { error.status() } else { StatusCode::OK };
    let keys = match visit.node.api.store.catalog() {
        Some(catalog) => catalog.users.keys().cloned().collect(),
        None => Keys::new(&visit.node.cluster.client, &visit.node.settings).list(None).await?,
    };
    let users = user_names(&visit.node).await?;
    let (frame, revoked) = (visit.frame("keys"), visit.fields.has("revoked"));
    let refused = if status == StatusCode::OK { None } else { Some(&visit.fields) };
    render_with(status, &KeysPage { frame, keys, users, created, refused, revoked })
}

async fn new_key(visit: &Visit) -> Result<String> {
    let (fields, api) = (&visit.fields, &visit.node.api);
    api.gate(&*api.store.snapshot()?, &visit.operator).check_writable()?;
    let owner = api.authenticator.by_name(fields.text("user")).await?;
    let days = fields.given("days").map(|days| days.parse::<std::num::NonZeroU16>()).transpose();
    let days = days.map_err(|_| Error::invalid("The lifetime must be a whole number of days"))?;
    let expires_at = days.map(|days| DateTime::now().saturating_add_millis(i64::from(days.get()) * DAY_MS));
    let label = fields.given("label").map(str::to_owned);
    if label.as_ref().is_some_and(|label| label.chars().count() > MAX_LABEL_CHARS) {
        return Err(Error::limit(format!("A label may have at most {MAX_LABEL_CHARS} characters")));
    }
    let confinement = Confinement { read_only: fields.has("read_only"), mcp_only: fields.has("mcp_only") };
    let (key, token) =
        writable_keys(visit, owner.name())?.create(owner.name(), label, confinement, expires_at).await?;
    tracing::info!(
        user = visit.operator.name(),
        key = key.id,
        owner = key.user,
        "created a key in the console"
    );
    Ok(token)
}

/// The keys, if those of `user` can be changed here.
fn writable_keys(visit: &Visit, user: &str) -> Result<Keys> {
    let (cluster, settings) = (&visit.node.cluster, &visit.node.settings);
    if let Some(catalog) = visit.node.api.store.catalog() {
        return Err(Catalog::refusal(&catalog.file_of_user(user)));
    }
    if !cluster.state_writable {
        let own = &settings.state_database;
        return Err(Error::forbidden(format!(
            "This server may not write the `{own}` database, where keys are kept"
        )));
    }
    Ok(Keys::new(&cluster.client, settings))
}
