//! Edits one `mcp` block. It is saved through the API, as the operator, with `If-Match`.

use askama::Template;
use axum::response::{IntoResponse, Redirect, Response};
use bson::{Bson, Document, doc};
use http::header::IF_MATCH;
use http::{Method, StatusCode};

use super::block::Holder;
use super::page::{Fields, Frame, Visit, pretty, render, render_with};
use crate::base::crypto::digest;
use crate::base::document::etag_of;
use crate::base::ejson::{self, JsonMode, to_value};
use crate::base::error::{Error, Result};
use crate::edge::operator::suggest::{DEFAULT_SAMPLE_SIZE, database_block, suggest};
use crate::model::problem::{Problem, Severity};
use crate::model::snapshot::Snapshot;
use crate::request::http::HttpRequest;
use crate::request::route::Route;
use crate::store::definitions::Change;

/// A block, as the form's three controls hold it.
#[derive(Default)]
struct Draft {
    enabled: bool,
    description: String,
    /// The other fields, in JSON.
    rest: String,
}

impl Draft {
    fn of(block: Option<Bson>) -> Self {
        let (mut draft, mut rest) = (Self::default(), block.unwrap_or_else(|| Document::new().into()));
        if let Bson::Document(fields) = &mut rest {
            draft.enabled = fields.remove("enabled") == Some(Bson::Boolean(true));
            draft.description = fields.get_str("description").unwrap_or_default().to_owned();
            fields.remove("description");
        }
        Self { rest: pretty(&to_value(&rest, JsonMode::Exact)), ..draft }
    }

    fn posted(fields: &Fields) -> Self {
        let text = |name| fields.text(name).replace("\r\n", "\n");
        Self { enabled: fields.has("enabled"), description: text("description"), rest: text("rest") }
    }

    fn block(&self, max_depth: usize) -> Result<Document, String> {
        let mut block = doc! { "enabled": self.enabled, "description": self.description.trim() };
        let text = if self.rest.trim().is_empty() { "{}" } else { &self.rest };
        let Bson::Document(rest) = ejson::parse(text, max_depth).map_err(|error| error.to_string())? else {
            return Err("must be a JSON object".into());
        };
        if let Some(name) = rest.keys().find(|name| block.contains_key(name)) {
            return Err(format!("`{name}` has its own control above; take it out of the JSON"));
        }
        block.extend(rest);
        Ok(block)
    }
}

/// What the page says above the form.
enum Notice {
    Saved,
    Valid,
    Invalid,
    /// Drafted from this many documents, with these cautions.
    Suggested(Option<usize>, Vec<String>),
    /// Somebody else saved first. Holds their block.
    Conflict(String),
    Refused(String),
}

#[derive(Template)]
#[template(path = "editor.html")]
struct EditorPage<'a> {
    frame: Frame,
    holder: &'a Holder,
    draft: Draft,
    /// The version of the metadata document that the draft started from.
    version: String,
    problems: Vec<Problem>,
    notice: Option<Notice>,
}

impl EditorPage<'_> {
    /// The problems that belong under the description, or else those that do not.
    fn problems_at(&self, description: bool) -> Vec<&Problem> {
        self.problems
            .iter()
            .filter(|problem| problem.path.ends_with("mcp.description") == description)
            .collect()
    }
}

pub(super) async fn show(visit: &Visit) -> Result<Response> {
    let (snapshot, holder) = (visit.node.api.store.snapshot()?, Holder::named_by(&visit.fields));
    let stored = holder.stored(&snapshot)?;
    let problems = holder.check(&stored, Document::new(), &snapshot, &visit.node.settings);
    let (block, notice) = match holder.block(&stored) {
        Some(block) if !visit.fields.has("suggest") => {
            (Some(block), visit.fields.has("saved").then_some(Notice::Saved))
        }
        _ => match suggestion(visit, &snapshot, &holder).await {
            Ok((block, notice)) => (merge_suggestion(holder.block(&stored), block), Some(notice)),
            Err(error) => (holder.block(&stored), Some(Notice::Refused(error.to_string()))),
        },
    };
    let (frame, draft, version) = (visit.frame("./"), Draft::of(block), version_of(&stored));
    render(&EditorPage { frame, holder: &holder, draft, version, problems, notice })
}

/// Keeps the stored block's other fields, since a suggestion has no restrictions such as `writable`.
fn merge_suggestion(stored: Option<Bson>, drafted: Option<Bson>) -> Option<Bson> {
    match (stored, drafted) {
        (Some(Bson::Document(mut block)), Some(Bson::Document(drafted))) => {
            // Whether agents may write pipelines is one of those restrictions.
            block.extend(drafted.into_iter().filter(|(field, _)| field != "aggregate"));
            Some(block.into())
        }
        (_, drafted) => drafted,
    }
}

async fn suggestion(visit: &Visit, snapshot: &Snapshot, holder: &Holder) -> Result<(Option<Bson>, Notice)> {
    let node = &visit.node;
    let Some(collection) = holder.namespace().and_then(|ns| snapshot.collection(ns)) else {
        let block = database_block(snapshot, &node.settings, holder.name());
        return Ok((Some(block.into()), Notice::Suggested(None, Vec::new())));
    };
    if node.settings.is_control(&collection.ns) {
        return Err(Error::invalid("The users, ACL and apps collections are never resources"));
    }
    let drafted =
        suggest(&node.cluster.client, snapshot, &node.settings, collection, DEFAULT_SAMPLE_SIZE).await?;
    let block = if let Holder::Pipeline(..) = holder {
        holder.block(&drafted.metadata)
    } else {
        Some(drafted.block.into())
    };
    Ok((block, Notice::Suggested(Some(drafted.sampled), drafted.warnings)))
}

pub(super) async fn submit(visit: &Visit) -> Result<Response> {
    let (holder, draft) = (Holder::named_by(&visit.fields), Draft::posted(&visit.fields));
    let (snapshot, settings) = (current_snapshot(visit, &holder).await?, &visit.node.settings);
    let stored = holder.stored(&snapshot)?;
    let (change, problems) = match draft.block(settings.limits.max_depth) {
        Ok(block) => {
            let change = holder.change(&stored, block)?;
            (Some(change.clone()), holder.check(&stored, change, &snapshot, settings))
        }
        Err(message) => (None, vec![Problem { severity: Severity::Error, path: "JSON".into(), message }]),
    };
    // A fault elsewhere in the metadata, such as in its schema, must not stop the operator from hiding it.
    let is_broken = problems.iter().any(|problem| {
        problem.severity == Severity::Error && problem.path.split('.').any(|part| part == "mcp")
    });
    let (status, notice) = match change {
        _ if visit.fields.text("version") != version_of(&stored) => {
            let theirs = to_value(&holder.block(&stored).unwrap_or_default(), JsonMode::Exact);
            (StatusCode::CONFLICT, Notice::Conflict(pretty(&theirs)))
        }
        None => (StatusCode::UNPROCESSABLE_ENTITY, Notice::Invalid),
        Some(_) if is_broken => (StatusCode::UNPROCESSABLE_ENTITY, Notice::Invalid),
        Some(_) if !visit.fields.has("save") => (StatusCode::OK, Notice::Valid),
        Some(change) => match save(visit, &holder, &stored, change).await {
            Ok(()) => return Ok(Redirect::to(&format!("{}&saved=1", holder.editor())).into_response()),
            Err(error) => (error.status(), Notice::Refused(error.to_string())),
        },
    };
    let (frame, version) = (visit.frame("./"), version_of(&stored));
    render_with(
        status,
        &EditorPage { frame, holder: &holder, draft, version, problems, notice: Some(notice) },
    )
}

/// Reads the holder's metadata again, since another node may have just changed it.
async fn current_snapshot(visit: &Visit, holder: &Holder) -> Result<std::sync::Arc<Snapshot>> {
    let store = &visit.node.api.store;
    holder.stored(&*store.snapshot()?)?;
    let change = match holder.namespace() {
        Some(ns) => Change::Collection(ns.clone()),
        None => Change::Database(holder.name().to_owned()),
    };
    store.refresh([change]).await?;
    store.snapshot()
}

async fn save(visit: &Visit, holder: &Holder, stored: &Document, change: Document) -> Result<()> {
    let api = &visit.node.api;
    let route = Route::to(&holder.owner(), &api.settings.mounts).ok_or_else(|| {
        Error::invalid("No mount serves this, so it cannot be exposed").with_hint("Add it to `mounts`.")
    })?;
    let mut request =
        HttpRequest::new(Method::PATCH, route.path()).with_json(&doc! { "$set": change }.into());
    if let Some(etag) = etag_of(stored)
        && let Ok(etag) = etag.try_into()
    {
        request.headers.insert(IF_MATCH, etag);
    }
    api.run(api.call(visit.operator.clone(), request)?).await?;
    tracing::info!(user = visit.operator.name(), of = holder.full_name(), "saved a block in the console");
    Ok(())
}

/// Covers the ETag, and also tells apart documents that have none or were changed straight in MongoDB.
fn version_of(stored: &Document) -> String {
    hex::encode(digest(&[&stored.to_vec().unwrap_or_default()]))
}
