//! Edits one `mcp` block. It is saved through the API, as the operator, with a precondition.

use std::sync::Arc;

use askama::Template;
use axum::response::Response;
use bson::{Bson, Document, doc};
use http::header::{IF_MATCH, IF_NONE_MATCH};
use http::{HeaderValue, Method, StatusCode};

use super::block::{Holder, Review, changed};
use super::draft::Draft;
use super::form::{self, Notice};
use super::page::{Frame, Page, Visit, pretty, render_with};
use crate::agent::catalog::Verdict;
use crate::api::dispatch::ApiCall;
use crate::api::request::Request;
use crate::base::document::etag_of;
use crate::base::ejson::{JsonMode, to_value};
use crate::base::error::{Error, ErrorCase, Result};
use crate::config::mount::Mount;
use crate::edge::check::Samples;
use crate::edge::operator::suggest::{DEFAULT_SAMPLE_SIZE, database_block, suggest};
use crate::model::problem::{Problem, Severity};
use crate::model::snapshot::Snapshot;
use crate::request::http::HttpRequest;
use crate::request::profile::Profile;
use crate::request::route::Route;
use crate::store::definitions::Change;

/// How often a save starts again because something else in the same metadata has changed.
const MAX_ATTEMPTS: usize = 8;

/// What the page says of the text in the form.
enum Remark {
    /// What would hold once it is saved.
    Valid(Verdict),
    Invalid,
    Suggested {
        sampled: Option<usize>,
        cautions: Vec<String>,
        /// What the form held before.
        replaced: Option<Draft>,
    },
    Refused(Error),
}

/// Somebody else's block, which was stored after the draft was begun.
struct Conflict {
    /// In JSON. `None` if they removed it.
    block: Option<String>,
    version: String,
}

/// A holder, and what is stored of it now.
struct Editing<'a> {
    visit: &'a Visit,
    holder: Holder,
    snapshot: Arc<Snapshot>,
    stored: Document,
}

#[derive(Template)]
#[template(path = "editor.html")]
struct EditorPage<'a> {
    frame: Frame,
    holder: &'a Holder,
    /// Of what is stored.
    verdict: Verdict,
    resource: Option<String>,
    draft: Draft,
    /// The version of the block that the draft started from.
    version: String,
    conflict: Option<Conflict>,
    problems: Vec<Problem>,
    remark: Option<Remark>,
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
    let editing = Editing::of(visit)?;
    let problems = editing.review(&editing.stored).await.problems;
    let (block, remark) = match editing.holder.block(&editing.stored) {
        Some(block) => (Some(block), None),
        None => editing.suggestion(None).await.unwrap_or_else(|error| (None, Some(Remark::Refused(error)))),
    };
    editing.page(StatusCode::OK, Draft::of(block), problems, remark)
}

pub(super) async fn submit(visit: &Visit) -> Result<Response> {
    let draft = Draft::posted(visit.fields());
    if visit.fields().has("suggest") {
        return Editing::of(visit)?.start_from_suggestion(draft).await;
    }
    for _ in 0..MAX_ATTEMPTS {
        match Editing::afresh(visit).await?.validate_or_save(draft.clone()).await {
            Err(error) if matches!(error.case, Some(ErrorCase::StaleVersion(_))) => {}
            answer => return answer,
        }
    }
    Err(Error::conflict("Other writes keep changing this metadata"))
}

impl<'a> Editing<'a> {
    fn of(visit: &'a Visit) -> Result<Self> {
        let (snapshot, holder) = (visit.node.api.store.snapshot()?, Holder::named_by(visit.fields()));
        Ok(Self { visit, stored: holder.stored(&snapshot)?, holder, snapshot })
    }

    /// Reads the holder's metadata again, since another node may have just changed it.
    async fn afresh(visit: &'a Visit) -> Result<Self> {
        let holder = Self::of(visit)?.holder;
        let change = match holder.namespace() {
            Some(ns) => Change::Collection(ns.clone()),
            None => Change::Database(holder.name().to_owned()),
        };
        visit.node.api.store.refresh([change]).await?;
        Self::of(visit)
    }

    /// `None` unless a form was begun from another block than the stored one.
    fn conflict(&self) -> Option<Conflict> {
        let version = self.holder.version(&self.stored);
        if !self.visit.sent.is_post || self.visit.fields().text("version") == version {
            return None;
        }
        Some(Conflict {
            block: self.holder.block(&self.stored).map(|block| pretty(&to_value(&block, JsonMode::Exact))),
            version,
        })
    }

    fn page(
        &self,
        status: StatusCode,
        draft: Draft,
        problems: Vec<Problem>,
        remark: Option<Remark>,
    ) -> Result<Response> {
        let (Self { visit, holder, snapshot, stored }, conflict) = (self, self.conflict());
        let (settings, target) = (&visit.node.settings, holder.target());
        let resource = Route::to(&target, &settings.mounts).map(|route| {
            Page::Resource.link(&[("user", visit.operator.name()), ("resource", &route.path())])
        });
        let version = if conflict.is_some() {
            visit.fields().text("version").to_owned()
        } else {
            holder.version(stored)
        };
        let (frame, verdict) = (visit.frame(), Verdict::of(snapshot, settings, &target));
        render_with(
            status,
            &EditorPage { frame, holder, verdict, resource, draft, version, conflict, problems, remark },
        )
    }

    async fn review(&self, metadata: &Document) -> Review {
        let (node, names) = (&self.visit.node, Vec::from_iter(self.holder.namespace().cloned()));
        // Without a sample there are only fewer warnings.
        let samples = Samples::take(&node.cluster.client, names).await.unwrap_or_default();
        self.holder.review(metadata, &self.snapshot, &samples, &node.settings)
    }

    async fn suggestion(&self, replaced: Option<Draft>) -> Result<(Option<Bson>, Option<Remark>)> {
        let (Self { holder, snapshot, .. }, node) = (self, &self.visit.node);
        let Some(collection) = holder.namespace().and_then(|ns| snapshot.collection(ns)) else {
            let block = database_block(snapshot, &node.settings, holder.name());
            return Ok((
                Some(block.into()),
                Some(Remark::Suggested { sampled: None, cautions: Vec::new(), replaced }),
            ));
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
        Ok((
            block,
            Some(Remark::Suggested { sampled: Some(drafted.sampled), cautions: drafted.warnings, replaced }),
        ))
    }

    async fn start_from_suggestion(&self, typed: Draft) -> Result<Response> {
        let (suggested, remark) = self.suggestion(Some(typed.clone())).await?;
        let stored = || self.holder.block(&self.stored)?.as_document().cloned();
        let own =
            typed.block(self.visit.node.settings.limits.max_depth).ok().or_else(stored).unwrap_or_default();
        let draft = Draft { enabled: typed.enabled, ..Draft::with_suggestion(own, suggested) };
        self.page(StatusCode::OK, draft, Vec::new(), remark)
    }

    async fn validate_or_save(&self, draft: Draft) -> Result<Response> {
        let (Self { visit, holder, stored, .. }, fields) = (self, self.visit.fields());
        let change = match draft.block(visit.node.settings.limits.max_depth) {
            Ok(block) => holder.change(stored, block)?,
            Err(message) => {
                let problems = vec![Problem { severity: Severity::Error, path: "JSON".into(), message }];
                return self.page(StatusCode::UNPROCESSABLE_ENTITY, draft, problems, Some(Remark::Invalid));
            }
        };
        let after = changed(stored, change.clone());
        let Review { verdict, problems } = self.review(&after).await;
        // A fault elsewhere in the metadata, such as in its schema, must not stop the operator from hiding it.
        let is_broken = problems.iter().any(|problem| {
            problem.severity == Severity::Error && problem.path.split('.').any(|part| part == "mcp")
        });
        if is_broken {
            return self.page(StatusCode::UNPROCESSABLE_ENTITY, draft, problems, Some(Remark::Invalid));
        }
        if !fields.has("save") {
            return self.page(StatusCode::OK, draft, problems, Some(Remark::Valid(verdict)));
        }

        // The second of two clicks finds its own block stored.
        let is_new = holder.version(&after) != holder.version(stored);
        if is_new {
            if self.conflict().is_some_and(|conflict| conflict.version != fields.text("seen")) {
                return self.page(StatusCode::CONFLICT, draft, problems, None);
            }
            match self.save(change, draft.enabled).await {
                Err(error)
                    if error.status().is_client_error()
                        && error.status() != StatusCode::PRECONDITION_FAILED =>
                {
                    return self.page(error.status(), draft, problems, Some(Remark::Refused(error)));
                }
                saved => saved?,
            }
        }
        let mut notice = match verdict {
            Verdict::Exposed => Notice::new(format!("Saved. {verdict}")),
            _ if draft.enabled => Notice {
                is_warning: true,
                ..Notice::new(format!("Saved, but agents do not get it. {verdict}"))
            },
            _ => Notice::new("Saved. It is not exposed."),
        };
        let collection = holder.namespace().and_then(|ns| self.snapshot.collection(ns));
        if is_new && collection.is_some_and(|found| found.info.is_none()) {
            notice.text.push_str(" The collection did not exist, so saving created it, empty.");
            notice.is_warning = true;
        }
        form::done(visit, Page::Block, &holder.fields(), &notice)
    }

    async fn save(&self, change: Document, is_enabled: bool) -> Result<()> {
        let (visit, api, owner) = (self.visit, &self.visit.node.api, self.holder.owner());
        // Another node may serve what this one does not, so it can at least be switched off here.
        let unmounted = || Route::to(&owner, &[Mount::unshadowed()]).filter(|_| !is_enabled);
        let route = Route::to(&owner, &api.settings.mounts).or_else(unmounted).ok_or_else(|| {
            Error::invalid("No mount serves this, so it cannot be exposed")
                .with_hint("Add it to `mounts`, or untick Expose.")
        })?;
        let mut request =
            HttpRequest::new(Method::PATCH, route.path()).with_json(&doc! { "$set": change }.into());
        match etag_of(&self.stored) {
            Some(etag) => request.headers.insert(IF_MATCH, etag.try_into().map_err(Error::internal)?),
            None => request.headers.insert(IF_NONE_MATCH, HeaderValue::from_static("*")),
        };
        let call = ApiCall {
            snapshot: self.snapshot.clone(),
            principal: visit.operator.clone(),
            request: Arc::new(Request::sent(request, route)),
            profile: Profile::http(&api.settings.limits),
        };
        api.run(call).await?;
        tracing::info!(
            user = visit.operator.name(),
            of = self.holder.full_name(),
            "saved a block in the console"
        );
        Ok(())
    }
}
