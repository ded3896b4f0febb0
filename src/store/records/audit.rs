//! The record of one write by an agent.

use bson::oid::ObjectId;
use bson::{Bson, DateTime};
use serde::{Deserialize, Serialize};

use crate::base::ejson::JsonMode;
use crate::base::ejson::to_json;
use crate::config::settings::Settings;

const DAY_MS: i64 = 24 * 60 * 60 * 1000;

/// How a write ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum AuditOutcome {
    Committed,
    DryRun,
    /// An idempotency key was seen again, and nothing was written.
    Replayed,
    Failed,
}

/// Who did what to which documents. It holds no field values.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct AuditRecord {
    #[serde(rename = "_id")]
    pub id: ObjectId,
    pub at: DateTime,
    pub user: String,
    /// The id of the API key, if one was used.
    pub key: Option<String>,
    pub resource: String,
    pub action: String,
    pub ids: Vec<Bson>,
    pub outcome: AuditOutcome,
    /// The error's code, where it failed.
    pub error: Option<String>,
    pub expires_at: DateTime,
}

impl AuditRecord {
    /// The target of the log lines that stand in for stored records. No `log.level` turns it off.
    pub const LOG_TARGET: &str = "docent::audit";

    /// Writes it to the log, in place of the collection.
    pub fn log(&self) {
        let ids = to_json(&self.ids.clone().into(), JsonMode::Agent);
        let outcome = bson::serialize_to_bson(&self.outcome).unwrap_or_default();
        let Self { user, key, resource, action, error, .. } = self;
        tracing::info!(target: AuditRecord::LOG_TARGET, user, key, resource, action, ids, outcome = outcome.as_str(), error, "audit");
    }

    pub fn new(
        user: &str,
        key: Option<&str>,
        resource: &str,
        action: &str,
        outcome: AuditOutcome,
        settings: &Settings,
    ) -> Self {
        let at = DateTime::now();
        Self {
            id: ObjectId::new(),
            at,
            user: user.to_owned(),
            key: key.map(str::to_owned),
            resource: resource.to_owned(),
            action: action.to_owned(),
            ids: Vec::new(),
            outcome,
            error: None,
            expires_at: at.saturating_add_millis(i64::from(settings.mcp.audit_days) * DAY_MS),
        }
    }
}
