//! The record of one write or read by an agent, or of a decision on a write.

use std::time::Duration;

use bson::oid::ObjectId;
use bson::{Bson, DateTime};
use serde::{Deserialize, Serialize};

use super::Channel;
use crate::base::document::single;
use crate::base::ejson::{JsonMode, to_json};
use crate::base::error::{Error, ErrorCode};
use crate::config::settings::Settings;
use crate::request::outcome::{FailureCause, Written};
use crate::request::profile::AuditedCall;

const MAX_ID_BYTES: usize = 4 << 20;

/// How a call ended.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum AuditOutcome {
    Committed,
    DryRun,
    /// An idempotency key was seen again, and nothing was written.
    Replayed,
    Failed,
    /// MongoDB did not confirm it, so it may or may not be stored.
    Unknown,
    /// It waits for approval.
    Pending,
    Approved,
    Rejected,
    Read,
}

/// Who did what to which documents. It holds no field values.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct AuditRecord {
    #[serde(rename = "_id")]
    pub id: ObjectId,
    pub at: DateTime,
    pub user: String,
    #[serde(flatten)]
    pub channel: Channel,
    pub resource: String,
    /// `resource` without the server's address, which may change. An older node's record gets it at the next start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// The paths of the collections that a function wrote to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub collections: Vec<String>,
    pub action: String,
    /// Whether it was a request of the HTTP API, and no tool call.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub over_http: bool,
    /// The documents that it changed, or would have. For a failure, those that it named.
    pub ids: Vec<Bson>,
    /// How many such documents there are, where that is more than `ids` holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub documents: Option<i64>,
    /// How many a filter matched, where some of them were already as wanted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matched: Option<i64>,
    pub outcome: AuditOutcome,
    /// The error's code, where it failed wholly or in part.
    pub error: Option<String>,
    /// How many rows a read gave.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<i64>,
    /// The id of the request for approval that it made, decided or used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approved_by: Option<String>,
    /// The id that undoes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undo: Option<String>,
    /// The id that it was an undo of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undid: Option<String>,
    /// A record without one has format 1.
    pub format: Option<i32>,
    pub expires_at: DateTime,
}

impl AuditRecord {
    /// The target of the log lines that stand in for stored records. No `log.level` turns it off.
    pub const LOG_TARGET: &str = "docent::audit";
    pub const MAX_IDS: usize = 10_000;

    pub fn new(
        user: &str,
        channel: Channel,
        call: &AuditedCall,
        outcome: AuditOutcome,
        settings: &Settings,
    ) -> Self {
        Self {
            id: call.record,
            at: call.began,
            user: user.to_owned(),
            channel,
            resource: call.resource.clone(),
            path: Some(path_of(&call.resource, settings).to_owned()),
            collections: Vec::new(),
            action: call.action.clone(),
            over_http: call.over_http,
            ids: Vec::new(),
            documents: None,
            matched: None,
            outcome,
            error: None,
            rows: None,
            approval: None,
            approved_by: None,
            undo: None,
            undid: None,
            format: Some(super::FORMAT_VERSION),
            expires_at: call
                .began
                .saturating_add_duration(Duration::from_hours(24 * u64::from(settings.mcp.audit_days))),
        }
    }

    /// How many documents it is about.
    pub fn count(&self) -> usize {
        self.documents.map_or(self.ids.len(), |count| count as usize)
    }

    /// Whether it tells of a write that was only tried out.
    pub fn is_rehearsal(&self) -> bool {
        matches!(self.outcome, AuditOutcome::DryRun | AuditOutcome::Pending)
    }

    pub fn shown_path(&self) -> &str {
        self.path.as_deref().unwrap_or(&self.resource)
    }

    /// Counts `count` more documents, and keeps as many of their `ids` as a record has room for.
    pub fn add_documents<'a>(&mut self, ids: impl Iterator<Item = &'a Bson>, count: usize) {
        let total = self.count() + count;
        let bytes_of = |id: &Bson| match id {
            Bson::String(text) => text.len(),
            Bson::ObjectId(_) | Bson::Int32(_) | Bson::Int64(_) => 12,
            other => single("", other).to_vec().map_or(MAX_ID_BYTES, |bytes| bytes.len()),
        };
        let mut bytes: usize = self.ids.iter().map(bytes_of).sum();
        let fitting = ids.take(Self::MAX_IDS.saturating_sub(self.ids.len())).take_while(|id| {
            bytes += bytes_of(id);
            bytes <= MAX_ID_BYTES
        });
        self.ids.extend(fitting.cloned());
        self.documents = if total > self.ids.len() { Some(total as i64) } else { None };
    }

    /// [`AuditRecord::add_documents`], where every document's id is known.
    pub fn add_all(&mut self, ids: &[Bson]) {
        self.add_documents(ids.iter(), ids.len());
    }

    /// Notes the documents that a write changed, and whether some or all of it failed.
    pub fn add_written(&mut self, written: &Written) {
        let (counts, listed) = (written.counts(), written.changed().count());
        let count = match written {
            // Only the first of them may have been read.
            Written::Filtered { .. } if (counts.matched + counts.deleted) as usize > Self::MAX_IDS => {
                listed.max((counts.modified + counts.deleted) as usize)
            }
            _ => listed,
        };
        self.add_documents(written.changed(), count);
        if matches!(written, Written::Filtered { .. }) && counts.matched as usize > count {
            self.matched = Some(counts.matched);
        }
        let Some(failure) = written.failures().first() else { return };
        // Past the rows that were read first, some may have changed unseen.
        let may_have_changed = count > 0 || written.ids().len() >= Self::MAX_IDS;
        if may_have_changed || counts.inserted + counts.modified + counts.deleted > 0 {
            self.error = Some("partly_failed".into());
            return;
        }
        let code = match failure.cause {
            FailureCause::Duplicate => ErrorCode::Conflict,
            FailureCause::BadValue(_) | FailureCause::Other { .. } => ErrorCode::InvalidArgument,
        };
        (self.outcome, self.error) = (AuditOutcome::Failed, Some(code.as_str().to_owned()));
        self.add_all(written.ids());
    }

    pub fn fail(&mut self, error: &Error) {
        let is_unknown = error.code() == ErrorCode::OutcomeUnknown;
        self.outcome = if is_unknown { AuditOutcome::Unknown } else { AuditOutcome::Failed };
        self.error = Some(error.code().as_str().to_owned());
    }

    /// Writes it to the log, in place of the collection.
    pub fn log(&self) {
        let ids = to_json(&self.ids.clone().into(), JsonMode::Agent);
        let outcome: &str = self.outcome.into();
        let Self {
            user,
            channel: Channel { key, key_label, client, tried_by, .. },
            resource,
            action,
            error,
            rows,
            ..
        } = self;
        tracing::info!(target: AuditRecord::LOG_TARGET, user, key, key_label, client, tried_by, resource, action, ids, outcome, error, rows, "audit");
    }
}

/// What follows this server's address in a resource's URI, or else any other server's.
pub(crate) fn path_of<'a>(uri: &'a str, settings: &Settings) -> &'a str {
    let own = [settings.api_base(), settings.public_base()]
        .into_iter()
        .find_map(|base| uri.strip_prefix(&base).filter(|path| path.starts_with('/')));
    let after_host = || {
        let (_, rest) = uri.split_once("://")?;
        Some(&rest[rest.find('/')?..])
    };
    own.or_else(after_host).unwrap_or(uri)
}
