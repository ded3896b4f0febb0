//! Which audit records an operator asks for, from what they type in the console or on the command line.

use bson::oid::ObjectId;
use bson::{Bson, DateTime, Document, doc};
use strum::VariantArray;

use super::audit::path_of;
use super::{AuditOutcome, AuditPosition};
use crate::base::ejson::{self, dates};
use crate::base::error::{Error, Result};
use crate::base::ids::lookalikes;
use crate::base::urls::{decode, encode};
use crate::config::settings::Settings;
use crate::model::snapshot::Snapshot;
use crate::request::route::Route;

/// The fields that say which key or client a call came through.
pub(super) const CHANNEL_FIELDS: [&str; 4] = ["key", "key_label", "client", "client_name"];

/// The filters as they were typed. An empty one keeps every record.
#[derive(Default)]
pub(crate) struct AuditSearch<'a> {
    pub since: &'a str,
    pub until: &'a str,
    pub user: &'a str,
    /// A key's id or label, or a client's id or name.
    pub via: &'a str,
    pub resource: &'a str,
    pub action: &'a str,
    pub document: &'a str,
    pub outcome: &'a str,
}

/// A checked [`AuditSearch`].
#[derive(Clone)]
pub(crate) struct AuditFilter {
    pub since: Option<DateTime>,
    /// The first instant that is left out.
    pub until: Option<DateTime>,
    /// A record must match one of these.
    alternatives: Vec<Document>,
}

impl AuditSearch<'_> {
    pub fn read(&self, snapshot: &Snapshot, settings: &Settings) -> Result<AuditFilter> {
        let mut fields = Document::new();
        if let Some(user) = given(self.user) {
            fields.insert("user", user);
        }
        if let Some(action) = given(self.action) {
            fields.insert("action", as_name(action));
        }
        if let Some(document) = given(self.document) {
            fields.insert("ids", doc! { "$in": ids_meant_by(document, settings) });
        }
        if let Some(outcome) = given(self.outcome).map(as_name) {
            let names = || AuditOutcome::VARIANTS.iter().map(<&str>::from);
            if !names().any(|name| name == outcome) {
                return Err(
                    Error::invalid(format!("`{outcome}` is not an outcome")).suggesting(&outcome, names())
                );
            }
            fields.insert("outcome", outcome);
        }
        let since = given(self.since).map(|text| instant("since", text)).transpose()?;
        let mut until = given(self.until).map(|text| instant("until", text)).transpose()?;
        if self.until.trim().len() == "YYYY-MM-DD".len() && dates::parse(self.until).is_some() {
            until = until.map(dates::next_day);
        }
        if since.zip(until).is_some_and(|(since, until)| since > until) {
            return Err(Error::invalid("`since` is later than `until`"));
        }
        let mut alternatives = vec![fields];
        if let Some(via) = given(self.via) {
            alternatives = with_any_of(&alternatives, &CHANNEL_FIELDS, &via.into());
        }
        if let Some(resource) = given(self.resource) {
            let paths = doc! { "$in": paths_meant_by(resource, snapshot, settings) };
            alternatives = with_any_of(&alternatives, &["path", "collections"], &paths.into());
        }
        Ok(AuditFilter { since, until, alternatives })
    }
}

impl AuditFilter {
    /// A record's id starts with its second, so every index that ends in `_id` serves a span of time too.
    pub(super) fn to_query(&self, position: AuditPosition) -> Document {
        let first_id = |at: DateTime| {
            let second = at.timestamp_millis().div_euclid(1000).clamp(0, u32::MAX.into());
            ObjectId::from_parts(second as u32, [0; 5], [0; 3])
        };
        let (since, until) = (self.since.unwrap_or(DateTime::MIN), self.until.unwrap_or(DateTime::MAX));
        let mut span = doc! { "$gte": first_id(since), "$lt": first_id(until) };
        match position {
            AuditPosition::Newest => {}
            AuditPosition::OlderThan(id) => span.extend(doc! { "$lt": id.min(first_id(until)) }),
            AuditPosition::NewerThan(id) => span.extend(doc! { "$gt": id }),
        }
        // Inside each branch, since MongoDB does not always narrow an index by what stands beside `$or`.
        doc! { "$or": with_any_of(&self.alternatives, &["_id"], &span.into()) }
    }

    #[must_use]
    pub fn between(&self, since: DateTime, until: DateTime) -> Self {
        let since = self.since.map_or(since, |own| own.max(since));
        let until = self.until.map_or(until, |own| own.min(until));
        Self { since: Some(since), until: Some(until), alternatives: self.alternatives.clone() }
    }
}

/// Each of `alternatives` once for each of `fields`, with `condition` on that field.
fn with_any_of(alternatives: &[Document], fields: &[&str], condition: &Bson) -> Vec<Document> {
    let with = |alternative: &Document, field: &str| {
        let mut narrowed = alternative.clone();
        narrowed.insert(field, condition);
        narrowed
    };
    alternatives.iter().flat_map(|one| fields.iter().map(move |field| with(one, field))).collect()
}

fn given(text: &str) -> Option<&str> {
    let text = text.trim();
    if text.is_empty() { None } else { Some(text) }
}

/// `Dry run` as `dry_run`.
fn as_name(text: &str) -> String {
    text.to_lowercase().replace([' ', '-'], "_")
}

fn instant(name: &str, text: &str) -> Result<DateTime> {
    dates::parse(text).or_else(|| dates::ago(text)).ok_or_else(|| {
        Error::invalid(format!("`{name}` is not a time"))
            .with_hint("Give a day or a time in UTC, such as 2026-03-01 or 2026-03-01 14:30, or an age, such as 2h or 7d.")
    })
}

/// A URI, a path with or without its escapes, or `database.collection`.
fn paths_meant_by(text: &str, snapshot: &Snapshot, settings: &Settings) -> Vec<String> {
    let path = path_of(text, settings).trim_matches('/');
    let escaped = |path: &str| -> String {
        let plain = path.split('/').map(|segment| decode(segment).unwrap_or_else(|_| segment.to_owned()));
        plain.map(|segment| format!("/{}", encode(&segment))).collect()
    };
    let mut paths = vec![escaped(path), format!("/{path}")];
    if !path.contains('/') {
        paths.push(escaped(&path.replacen('.', "/", 1)));
    }
    // Letters beyond ASCII are stored escaped, where MongoDB cannot see their case.
    let folded = |path: &String| decode(path).ok().map(|plain| plain.to_lowercase());
    let meant = Vec::from_iter(paths.iter().filter_map(folded).filter(|path| !path.is_ascii()));
    if !meant.is_empty() {
        let routes =
            snapshot.collections().filter_map(|found| Route::to_collection(&found.ns, &settings.mounts));
        let stored = routes.map(|route| route.path());
        paths.extend(stored.filter(|path| folded(path).is_some_and(|path| meant.contains(&path))));
    }
    paths.dedup();
    paths
}

/// The text itself, the value that it spells in JSON, and the other ways of storing either.
fn ids_meant_by(text: &str, settings: &Settings) -> Vec<Bson> {
    let parsed = ejson::parse(text, settings.limits.max_depth).ok().filter(|id| match id {
        Bson::Document(fields) => !fields.keys().any(|key| key.starts_with('$')),
        other => !matches!(other, Bson::RegularExpression(_) | Bson::Array(_) | Bson::Null | Bson::Undefined),
    });
    let given = [Bson::from(text)].into_iter().chain(parsed).chain(dates::parse(text).map(Bson::from));
    given.flat_map(|id| lookalikes(&id).into_iter().chain([id])).collect()
}
