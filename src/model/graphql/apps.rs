//! All stored apps, as the snapshot holds them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use bson::Document;

use super::App;
use crate::config::settings::Settings;
use crate::model::problem::{Diagnostic, Problem, Severity};

/// The apps collection, compiled.
#[derive(Debug, Default)]
pub(crate) struct Apps {
    /// By `_id`, as text.
    all: BTreeMap<String, Arc<App>>,
    /// The enabled ones, by URI. Where a direct write has made two clash, the first `_id` wins.
    served: BTreeMap<String, Arc<App>>,
}

impl Apps {
    /// Recompiles the apps whose documents changed. `None` if nothing changed.
    pub fn updated(&self, stored: Vec<Document>, settings: &Settings) -> Option<Self> {
        let stored: HashMap<String, Document> =
            stored.into_iter().map(|document| (key_of(&document), document)).collect();
        let unchanged = |key: &String, document: &Document| {
            self.all.get(key).filter(|app| is_identical(&app.stored, document))
        };
        if stored.len() == self.all.len()
            && stored.iter().all(|(key, document)| unchanged(key, document).is_some())
        {
            return None;
        }
        let mut next = Self::default();
        for (key, document) in stored {
            let app = unchanged(&key, &document).cloned().unwrap_or_else(|| {
                let app = App::compile(document, settings);
                app.problems.log(app.place());
                Arc::new(app)
            });
            next.all.insert(key, app);
        }
        for app in next.all.values().rev().filter(|app| app.enabled) {
            if let Some(uri) = &app.uri {
                next.served.insert(uri.clone(), app.clone());
            }
        }
        Some(next)
    }

    /// The enabled app whose URI, or else whose `_id`, is `name`.
    pub fn find(&self, name: &str) -> Option<&Arc<App>> {
        let by_id = || {
            self.all.values().find(|app| app.enabled && app.stored.get_str("_id").is_ok_and(|id| id == name))
        };
        self.served.get(name).or_else(by_id)
    }

    /// The stored app that has the `_id` of `document`.
    pub fn version_of(&self, document: &Document) -> Option<&App> {
        self.all.get(&key_of(document)).map(Arc::as_ref)
    }

    /// Whether any app has this URI, enabled or not.
    pub fn has_uri(&self, uri: &str) -> bool {
        self.all.values().any(|app| app.uri.as_deref() == Some(uri))
    }

    /// Every stored app, valid or not.
    pub fn all(&self) -> impl Iterator<Item = &Arc<App>> {
        self.all.values()
    }

    /// The enabled apps, with their URIs.
    pub fn served(&self) -> impl Iterator<Item = (&String, &Arc<App>)> {
        self.served.iter()
    }

    pub fn diagnostics(&self) -> impl Iterator<Item = Diagnostic> {
        self.all.values().flat_map(|app| app.problems.at(app.place()).chain(self.shadowing(app)))
    }

    fn shadowing(&self, app: &Arc<App>) -> Option<Diagnostic> {
        let winner = self.served.get(app.uri.as_ref()?)?;
        if !app.enabled || Arc::ptr_eq(winner, app) {
            return None;
        }
        let message = format!("is taken by {}", winner.place());
        let problem = Problem { severity: Severity::Error, path: "descriptor.uri".into(), message };
        Some(Diagnostic { place: app.place(), problem })
    }
}

fn key_of(document: &Document) -> String {
    format!("{:?}", document.get("_id"))
}

/// Equality of documents ignores the order of keys, which a `sort` depends on.
fn is_identical(one: &Document, other: &Document) -> bool {
    one.to_vec().ok() == other.to_vec().ok()
}
