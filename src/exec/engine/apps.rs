//! What the apps collection demands of a write, and the form that it stores.

use std::collections::HashSet;

use bson::{Bson, Document};

use crate::base::document::{Update, path};
use crate::base::error::{Error, Result};
use crate::config::settings::Settings;
use crate::model::escape::{Dots, escape, escape_value};
use crate::model::graphql::{App, Apps, RunAs};
use crate::model::problem::Problems;

/// What a written app is judged against.
pub(super) struct AppRules<'a> {
    pub stored: &'a Apps,
    pub as_caller_only: bool,
}

impl AppRules<'_> {
    /// Refuses an app for the faults that it adds to its stored version.
    pub fn check(&self, document: &Document, settings: &Settings) -> Result<()> {
        let app = App::compile(document.clone(), settings);
        if self.as_caller_only && app.run_as != RunAs::Caller {
            let root = &settings.auth.root_role;
            return Err(Error::forbidden(format!(
                "Only the role `{root}` may store an app whose descriptor.runAs is not `caller`"
            )));
        }
        let before = self.stored.version_of(document);
        app.problems.refuse_new(before.map_or(&Problems::default(), |before| &before.problems))?;
        let is_new_uri = |uri: &&str| before.is_none_or(|before| before.uri.as_deref() != Some(uri));
        match app.uri.as_deref().filter(is_new_uri) {
            Some(uri) if self.stored.has_uri(uri) => Err(clash(uri)),
            _ => Ok(()),
        }
    }
}

/// Refuses a batch in which two apps have one URI.
pub(super) fn check_distinct(documents: &[Document]) -> Result<()> {
    let mut seen = HashSet::new();
    let mut uris = documents.iter().filter_map(|app| {
        path::get(app, "descriptor.uri").and_then(Bson::as_str).or(app.get_str("_id").ok())
    });
    match uris.find(|uri| !seen.insert(*uri)) {
        Some(repeated) => Err(clash(repeated)),
        None => Ok(()),
    }
}

pub(super) fn to_stored(app: Document) -> Document {
    let id = app.get("_id").cloned();
    let mut stored = escape(app, Dots::Escaped);
    stored.extend(id.map(|id| ("_id".to_owned(), id)));
    stored
}

/// Escapes the paths and values of an update, but not its operators.
pub(super) fn update_to_stored(update: &mut Update) {
    for edit in &mut update.edits {
        let escape_segment = |segment: &str| {
            if segment.starts_with('$') && !path::is_position(segment) {
                format!("_{segment}")
            } else {
                segment.to_owned()
            }
        };
        edit.path = edit.path.split('.').map(escape_segment).collect::<Vec<_>>().join(".");
        let stores_value = edit.assigns() || matches!(&*edit.operator, "$push" | "$addToSet");
        let value = match &mut edit.value {
            Bson::Document(modifiers) if modifiers.contains_key("$each") => modifiers.get_mut("$each"),
            value => Some(value),
        };
        if stores_value && let Some(value) = value {
            *value = escape_value(std::mem::take(value), Dots::Escaped);
        }
    }
}

fn clash(uri: &str) -> Error {
    Error::conflict(format!("Another GraphQL app has the URI `{uri}`"))
}
