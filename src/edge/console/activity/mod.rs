//! The audit log, newest first, with its filters and its chart.

mod chart;
pub(super) mod record;

use askama::Template;
use axum::response::Response;
use bson::Bson;
use bson::oid::ObjectId;
use http::StatusCode;
use strum::VariantArray;

use self::chart::Chart;
use super::page::{Fields, Frame, Visit, render_with};
use crate::base::ejson::{JsonMode, dates, to_json};
use crate::base::error::{Error, ErrorCode, Result};
use crate::store::records::{AuditOutcome, AuditPosition, AuditRecord, AuditSearch};

const PAGE_ROWS: usize = 50;
const SHOWN_IDS: usize = 3;

/// One page of records.
struct Found {
    records: Vec<AuditRecord>,
    newer: Option<String>,
    older: Option<String>,
    /// An error where the records could not be counted in time.
    chart: Result<Option<Chart>>,
}

#[derive(Template)]
#[template(path = "activity.html")]
struct ActivityPage<'a> {
    frame: Frame,
    fields: &'a Fields,
    found: Result<Found>,
    days: u16,
}

impl ActivityPage<'_> {
    /// Each one's name and title, and whether it is chosen.
    fn outcomes(&self) -> Vec<(&'static str, &'static str, bool)> {
        let chosen = self.fields.text("outcome").trim().replace([' ', '-'], "_");
        let choice = |outcome: &AuditOutcome| {
            let name: &str = outcome.into();
            (name, badge(outcome).1, name.eq_ignore_ascii_case(&chosen))
        };
        AuditOutcome::VARIANTS.iter().map(choice).collect()
    }
}

/// The style of an outcome's badge, and its text.
fn badge(outcome: &AuditOutcome) -> (&'static str, &'static str) {
    match outcome {
        AuditOutcome::Committed => ("good", "Committed"),
        AuditOutcome::DryRun => ("plain", "Dry run"),
        AuditOutcome::Replayed => ("plain", "Replayed"),
        AuditOutcome::Failed => ("error", "Failed"),
        AuditOutcome::Unknown => ("warning", "Unknown"),
        AuditOutcome::Pending => ("warning", "Asked for approval"),
        AuditOutcome::Approved => ("good", "Approved"),
        AuditOutcome::Rejected => ("error", "Rejected"),
        AuditOutcome::Read => ("plain", "Read"),
    }
}

fn moment(at: &bson::DateTime) -> String {
    dates::to_the_second(*at)
}

/// As the filter `document` takes it.
fn id_text(id: &Bson) -> String {
    id.as_object_id().map_or_else(|| to_json(id, JsonMode::Agent), ObjectId::to_hex)
}

fn record_id(fields: &Fields, name: &str) -> Result<Option<ObjectId>> {
    let id = fields.given(name).map(|id| ObjectId::parse_str(id.trim())).transpose();
    id.map_err(|_| Error::invalid(format!("`{name}` is not a record's id")))
}

pub(super) async fn show(visit: &Visit) -> Result<Response> {
    let found = find(visit).await.map_err(|error| match error.code() {
        ErrorCode::Timeout => error.with_hint("Narrow the time, or add a filter."),
        _ => error,
    });
    let status = found.as_ref().map_or_else(Error::status, |_| StatusCode::OK);
    let days = visit.node.settings.mcp.audit_days;
    render_with(status, &ActivityPage { frame: visit.frame(), fields: visit.fields(), found, days })
}

async fn find(visit: &Visit) -> Result<Found> {
    let (fields, log) = (visit.fields(), visit.node.audit_log()?);
    let [since, until, user, via, resource, action, document, outcome] =
        ["since", "until", "user", "via", "resource", "action", "document", "outcome"]
            .map(|name| fields.text(name));
    let filter = AuditSearch { since, until, user, via, resource, action, document, outcome }
        .read(&*visit.node.api.store.snapshot()?, &visit.node.settings)?;
    let position = match (record_id(fields, "before")?, record_id(fields, "after")?) {
        (Some(id), _) => AuditPosition::OlderThan(id),
        (None, Some(id)) => AuditPosition::NewerThan(id),
        (None, None) => AuditPosition::Newest,
    };
    let (records, chart) =
        tokio::join!(log.find(&filter, position, PAGE_ROWS + 1, SHOWN_IDS), Chart::of(visit, &log, &filter));
    let mut records = records?;
    let has_more = records.len() > PAGE_ROWS;
    records.truncate(PAGE_ROWS);
    let (has_newer, has_older) = match position {
        AuditPosition::Newest => (false, has_more),
        AuditPosition::OlderThan(_) => (true, has_more),
        AuditPosition::NewerThan(_) => {
            records.reverse();
            (has_more, true)
        }
    };
    let newer = records
        .first()
        .filter(|_| has_newer)
        .map(|first| visit.link_with(&[("before", ""), ("after", &first.id.to_hex())]));
    let older = records
        .last()
        .filter(|_| has_older)
        .map(|last| visit.link_with(&[("before", &last.id.to_hex()), ("after", "")]));
    Ok(Found { records, newer, older, chart })
}
