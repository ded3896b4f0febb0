//! Audits the writes that no safeguard records: those of keys and tokens over HTTP, and any that MongoDB did not confirm.

use std::sync::Arc;

use bson::Bson;
use http::Method;

use super::{Api, ApiCall, Outcome};
use crate::access::auth::Principal;
use crate::api::actions::{ApiAction, UndoWrite};
use crate::base::document::elements;
use crate::base::error::{Error, ErrorCode};
use crate::exec::engine::Job;
use crate::request::http::{HttpForm, HttpRequest};
use crate::request::id::parse_id;
use crate::request::profile::AuditedCall;
use crate::request::route::{Place, Target};
use crate::request::session::SESSIONS;
use crate::store::records::{AuditOutcome, AuditRecord};

/// The action of the request that ends a client's transaction. Its writes have records of their own.
const COMMIT: &str = "commit";

impl Api {
    /// Marks a network request that gets a record: a write with a key or a token, and anybody's undo.
    pub(super) fn mark_for_audit(&self, call: &mut ApiCall) {
        if call.profile.from_agent {
            return;
        }
        let Some(action) = write_action(call) else { return };
        let is_undo = action == UndoWrite::NAME;
        if is_undo || call.principal.is_audited() {
            let audited = AuditedCall::new(self.resource_of(call), action);
            call.profile.writes.audited =
                Some(AuditedCall { over_http: true, follows_write: !is_undo, ..audited });
        }
    }

    /// The record of a network request's write that is done, if it gets one now.
    pub(super) fn record_of(
        &self,
        call: &ApiCall,
        job: &Job<'_>,
        outcome: &Outcome,
    ) -> Option<Box<AuditRecord>> {
        let audited = job.profile.writes.audited.as_ref().filter(|audited| audited.follows_write)?;
        let mut record = match outcome {
            Outcome::Session(_) => return None,
            Outcome::Written(result) => self.engine.record(job, audited, result),
            _ => self.engine.new_record(job.principal, audited, AuditOutcome::Committed),
        };
        if record.outcome == AuditOutcome::Failed {
            record.add_all(&self.named_documents(call));
        }
        Some(Box::new(record))
    }

    pub(super) async fn audit_write(&self, job: &Job<'_>, record: AuditRecord) {
        match job.transaction {
            Some(session) => self.engine.audit_at_commit(session, record).await,
            None => self.engine.audit(record).await,
        }
    }

    /// Records that `call` ended in `error`. A tool call may be tried again with another id, so its tool records
    /// what is known to have failed.
    pub(super) async fn audit_failure(self: &Arc<Self>, call: &ApiCall, error: Error) -> Error {
        let Some(audited) = &call.profile.writes.audited else { return error };
        if error.is_audited || (!audited.over_http && error.code() != ErrorCode::OutcomeUnknown) {
            return error;
        }
        let mut record = self.engine.new_record(&call.principal, audited, AuditOutcome::Failed);
        record.add_all(&self.named_documents(call));
        self.audit_ending(record, Some(&error)).await;
        error.audited()
    }

    /// Records a network request that was refused before it could run, if it is an audited write.
    pub async fn audit_refusal(
        self: &Arc<Self>,
        principal: Principal,
        request: HttpRequest,
        error: Error,
    ) -> Error {
        let Ok(mut call) = self.call(principal, request) else { return error };
        self.mark_for_audit(&mut call);
        self.audit_failure(&call, error).await
    }

    /// Stores `record` with its `failure`, even if the caller hangs up.
    pub async fn audit_ending(self: &Arc<Self>, mut record: AuditRecord, failure: Option<&Error>) {
        if let Some(error) = failure {
            record.fail(error);
        }
        let engine = self.engine.clone();
        let storing = self.tasks.spawn(async move { engine.audit(record).await });
        // With MongoDB away, the caller is not kept waiting a second time.
        if !failure
            .is_some_and(|error| matches!(error.code(), ErrorCode::Unavailable | ErrorCode::OutcomeUnknown))
        {
            let _ = storing.await;
        }
    }

    /// The ids in the request's path, or else in its body.
    fn named_documents(&self, call: &ApiCall) -> Vec<Bson> {
        let request = call.request.http();
        match &call.request.route.target {
            Target::Collection(_, Place::Document(segment)) => {
                Vec::from_iter(parse_id(segment, request.parameter("id_type")).ok())
            }
            Target::Collection(_, Place::Itself) if request.method == Method::POST => {
                let body = request.body(self.settings.limits.max_depth).ok().flatten();
                let documents = body.into_iter().flat_map(elements).filter_map(Bson::as_document);
                documents.filter_map(|document| document.get("_id").cloned()).collect()
            }
            _ => Vec::new(),
        }
    }
}

/// What to call the request, if it writes. Its arguments may be unreadable, so only its method and route are used.
fn write_action(call: &ApiCall) -> Option<&'static str> {
    let (method, route) = (&call.request.method, &call.request.route);
    if let Target::Collection(ns, Place::Aggregation(uri)) = &route.target {
        let stored = call.snapshot.collection(ns)?.aggregations.get(uri)?.as_ref()?;
        return if stored.writes() { Some("execute") } else { None };
    }
    if !route.writes(method) {
        return None;
    }
    let request = call.request.http();
    let is_undo = request.parameter("undo").is_some() && UndoWrite::is_served_at(route, &call.snapshot);
    Some(match (&route.target, method) {
        (Target::Nowhere, _) if route.segments.first().is_some_and(|first| first == SESSIONS) => {
            return if method == Method::PATCH { Some(COMMIT) } else { None };
        }
        (_, &Method::POST) if Api::is_csv_import(call) => "import",
        (_, &Method::POST) if is_undo => UndoWrite::NAME,
        _ if request.upload.is_some() => "upload",
        (Target::Function(_), _) => "execute",
        (Target::Collection(_, Place::Notes), _) => "annotate",
        (Target::Collection(_, Place::Index(_)), &Method::DELETE) => "delete_index",
        (Target::Collection(_, Place::Index(_)), _) => "create_index",
        (Target::Collection(_, Place::Bulk), &Method::DELETE) => "delete_many",
        (Target::Collection(_, Place::Bulk), _) => "update_many",
        (Target::Collection(_, Place::Itself) | Target::Database(..), &Method::DELETE) => "drop",
        (Target::Collection(_, Place::Itself) | Target::Database(..), &Method::PUT | &Method::PATCH) => {
            "define"
        }
        (_, &Method::POST) => match request.parameter("wm").map(|mode| mode.trim().to_lowercase()).as_deref()
        {
            Some("upsert") => "upsert",
            Some("update") => "replace",
            _ => "create",
        },
        (_, &Method::PUT) => "replace",
        (_, &Method::DELETE) => "delete",
        _ => "update",
    })
}
