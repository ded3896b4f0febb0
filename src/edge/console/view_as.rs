//! One user's catalog, from the tool that their agent calls, and what is kept out of it.

use std::collections::HashSet;

use askama::Template;
use axum::response::Response;
use bson::{Document, doc};
use futures::TryStreamExt;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::cluster::{Exposure, rows};
use super::page::{Frame, Visit, link, pretty, render_with};
use crate::access::auth::Principal;
use crate::agent::catalog::explain;
use crate::base::error::{Error, Result};
use crate::edge::node::Node;
use crate::request::route::{Route, Target};

const MAX_OFFERED_USERS: i64 = 200;
const MAX_HIDDEN: usize = 200;

/// An answer of `mcp_discover`.
#[derive(Deserialize)]
struct Discovered {
    resources: Vec<Entry>,
    total: usize,
    next_cursor: Option<String>,
}

#[derive(Deserialize)]
struct Entry {
    uri: String,
    kind: String,
    description: String,
    actions: IndexMap<String, Vec<String>>,
}

/// An exposed resource that this user does not get.
struct Hidden {
    path: String,
    reason: String,
}

struct Catalog {
    roles: Vec<String>,
    discovered: Discovered,
    json: String,
    next: Option<String>,
    hidden: Vec<Hidden>,
}

#[derive(Template)]
#[template(path = "view_as.html")]
struct ViewAsPage<'a> {
    frame: Frame,
    user: &'a str,
    query: &'a str,
    users: Vec<String>,
    base: String,
    catalog: Option<Result<Catalog>>,
}

impl ViewAsPage<'_> {
    fn path_of<'a>(&self, uri: &'a str) -> &'a str {
        uri.strip_prefix(&self.base).unwrap_or(uri)
    }

    fn address_of(&self, reference: &str, action: &str) -> String {
        link("resource", &[("user", self.user), ("resource", self.path_of(reference)), ("action", action)])
    }
}

pub(super) async fn show(visit: &Visit) -> Result<Response> {
    let (user, query) = (visit.fields.text("user"), visit.fields.text("q"));
    let catalog = if user.is_empty() { None } else { Some(catalog(visit, user, query).await) };
    let status = if let Some(Err(error)) = &catalog { error.status() } else { http::StatusCode::OK };
    let (users, base) = (user_names(&visit.node).await?, visit.node.settings.api_base());
    render_with(status, &ViewAsPage { frame: visit.frame("view-as"), user, query, users, base, catalog })
}

async fn catalog(visit: &Visit, user: &str, query: &str) -> Result<Catalog> {
    let principal = visit.node.api.authenticator.by_name(user).await?;
    let input = [("query", query), ("cursor", visit.fields.text("cursor"))];
    let input = input.into_iter().map(|(name, value)| (name.to_owned(), value.into())).collect();
    let answer = call_tool(&visit.node, &principal, "mcp_discover", input).await?;
    let discovered = Discovered::deserialize(&answer).map_err(Error::internal)?;
    let next = |cursor: &str| link("view-as", &[("user", user), ("q", query), ("cursor", cursor)]);
    Ok(Catalog {
        roles: principal.roles().to_vec(),
        json: pretty(&answer),
        next: discovered.next_cursor.as_deref().map(next),
        hidden: hidden(&visit.node, &principal)?,
        discovered,
    })
}

fn hidden(node: &Node, principal: &Principal) -> Result<Vec<Hidden>> {
    let (snapshot, registry) = (node.api.store.snapshot()?, &node.tools.registry);
    let listed = registry.resources(&registry.context(principal.clone()));
    let listed: HashSet<&str> = listed.iter().map(|resource| resource.uri()).collect();
    let (gate, base) = (node.api.gate(&snapshot, principal), node.settings.api_base());
    let exposed = rows(&snapshot, &node.settings).into_iter().filter(|row| row.exposure == Exposure::Exposed);
    let apps =
        snapshot.apps.served().filter(|(_, app)| app.block.as_ref().is_some_and(|block| block.enabled));
    let targets = exposed.map(|row| row.holder.target()).chain(apps.map(|(uri, _)| Target::App(uri.clone())));
    Ok(targets
        .filter_map(|target| Route::to(&target, &node.settings.mounts))
        .filter(|route| !listed.contains(format!("{base}{}", route.path()).as_str()))
        .map(|route| Hidden { reason: explain::absence(gate, &route), path: route.path() })
        .take(MAX_HIDDEN)
        .collect())
}

/// What `principal`'s agent gets from a tool.
pub(super) async fn call_tool(
    node: &Node,
    principal: &Principal,
    tool: &str,
    input: Map<String, Value>,
) -> Result<Value> {
    let answer = Box::pin(node.tools.call(principal.clone(), tool, input)).await?;
    serde_json::from_str(&answer.text).map_err(Error::internal)
}

/// The first users, to offer in a form. Any other can be typed.
pub(super) async fn user_names(node: &Node) -> Result<Vec<String>> {
    if let Some(catalog) = node.api.store.catalog() {
        return Ok(catalog.users.by_name.keys().take(MAX_OFFERED_USERS as usize).cloned().collect());
    }
    let users = node.settings.auth.users.on::<Document>(&node.cluster.client);
    let found =
        users.find(doc! {}).projection(doc! { "_id": 1 }).sort(doc! { "_id": 1 }).limit(MAX_OFFERED_USERS);
    let found: Vec<Document> = found.await?.try_collect().await?;
    Ok(found.iter().filter_map(|user| user.get_str("_id").ok()).map(str::to_owned).collect())
}
