//! Finds examples that an agent could not follow.

use std::sync::Arc;

use bson::{Bson, Document};

use crate::acl::Gate;
use crate::api::{Mount, Place, Target};
use crate::auth::Principal;
use crate::catalog::failing_examples;
use crate::error::Error;
use crate::metadata::{Problem, Severity, Snapshot};
use crate::operator::{Definitions, Finding, Key};
use crate::settings::Settings;

pub(super) fn review(
    definitions: &Definitions,
    snapshot: &Arc<Snapshot>,
    settings: &Settings,
) -> Vec<Finding> {
    // An example is judged by itself, and not by what this server happens to serve.
    let settings = &Settings { read_only: false, mounts: vec![Mount::unshadowed()], ..settings.clone() };
    let gate = Gate { snapshot, settings, principal: &Principal::any_with_role(&settings.auth.root_role) };
    let mut findings = Vec::new();
    for (key, definition) in definitions {
        let mut report = |owner: &str, (index, error): (usize, Error)| {
            let path = format!("{owner}mcp.examples[{index}]");
            let problem = Problem { severity: Severity::Error, path, message: error.message().to_owned() };
            let fix = error.hint().unwrap_or("Mend the example. Until then agents are not shown it.");
            findings.push(Finding::in_definition(key, definition, problem, fix));
        };
        let resources: Vec<(String, Target)> = match key {
            Key::Collection(ns) => {
                let places = [(String::new(), Place::Itself)].into_iter().chain(pipelines(&definition.body));
                places.map(|(owner, place)| (owner, Target::Collection(ns.clone(), place))).collect()
            }
            Key::App(_) => {
                let uri = snapshot.apps.version_of(&definition.document(key)).and_then(|app| app.uri.clone());
                Vec::from_iter(uri.map(|uri| (String::new(), Target::App(uri))))
            }
            _ => continue,
        };
        for (owner, target) in resources {
            failing_examples(gate, snapshot, &target).into_iter().for_each(|failure| report(&owner, failure));
        }
    }
    findings
}

/// The aggregations and streams in a collection's metadata, each with the start of its fields' paths.
pub(super) fn pipelines(metadata: &Document) -> impl Iterator<Item = (String, Place)> {
    [("aggrs", Place::Aggregation as fn(String) -> Place), ("streams", Place::Stream)].into_iter().flat_map(
        |(field, place)| {
            let entries = metadata.get_array(field).into_iter().flatten().map(Bson::as_document).enumerate();
            entries.filter_map(move |(index, entry)| {
                Some((format!("{field}[{index}]."), place(entry?.get_str("uri").ok()?.to_owned())))
            })
        },
    )
}
