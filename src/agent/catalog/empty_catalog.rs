//! Tells an operator why a catalog has no resource, and what to do about it.

use crate::access::acl::Gate;
use crate::base::nearest::nearest;
use crate::config::settings::{CollectionPattern, Settings};
use crate::model::description::list_of_names;
use crate::model::metadata::{Collection, Exposure};
use crate::model::snapshot::Snapshot;

/// Why the catalog of this caller is empty. It may name any database.
pub(crate) fn why_empty(gate: Gate<'_>) -> String {
    let Gate { snapshot, settings, principal } = gate;
    let is_candidate =
        |collection: &&Collection| !principal.is_exposed() || collection.exposure != Exposure::None;
    let candidates = || snapshot.collections().map(AsRef::as_ref).filter(is_candidate);
    let unenabled = candidates().filter(|collection| collection.stored_field("mcp").is_some()).count();
    let cause = if !settings.mongo.mcp {
        "the setting mongo.mcp is off.".to_owned()
    } else if candidates().any(Collection::has_resources) {
        if gate.is_root() || principal.is_exposed() {
            "no mount serves the resources, or their blocks hide them from this caller.".to_owned()
        } else {
            format!("no permission of the roles [{}] reaches a resource.", principal.roles().join(", "))
        }
    } else if unenabled > 0 {
        let place = if settings.catalog.is_some() { "the catalog folder" } else { "the cluster" };
        format!(
            "no `mcp` block in {place} is both valid and enabled ({unenabled} found). Set `enabled: true` in each that agents should get; `docent check` shows their faults."
        )
    } else if !settings.expose.is_empty() {
        let patterns: Vec<String> = settings.expose.iter().map(ToString::to_string).collect();
        format!("--expose {} matches no collection that the MongoDB user can see.", patterns.join(", "))
    } else {
        format!(
            "no collection has an `mcp` block. Add --expose DB to serve a database as it is. {}",
            databases(snapshot, settings)
        )
    };
    format!("The catalog is empty: {}", cause.trim_end())
}

/// A line for each pattern of `--expose` that matches no collection.
pub(crate) fn unmatched_patterns(snapshot: &Snapshot, settings: &Settings) -> Vec<String> {
    let names: Vec<_> =
        snapshot.collections().map(|found| &found.ns).filter(|ns| settings.may_be_resource(ns)).collect();
    let line = |pattern: &CollectionPattern| {
        let written = pattern.to_string();
        let paths: Vec<String> = names
            .iter()
            .map(|ns| if written.contains('/') { format!("{}/{}", ns.db, ns.coll) } else { ns.db.clone() })
            .collect();
        let advice = match nearest(&written, paths.iter().map(String::as_str)) {
            Some(meant) => format!("Did you mean {meant}?"),
            None => databases(snapshot, settings),
        };
        format!("--expose {written} matches no collection yet. {advice}")
    };
    settings.expose.iter().filter(|pattern| !names.iter().any(|ns| pattern.matches(ns))).map(line).collect()
}

fn databases(snapshot: &Snapshot, settings: &Settings) -> String {
    let mut names: Vec<&str> = snapshot
        .collections()
        .filter(|found| settings.may_be_resource(&found.ns))
        .map(|found| &*found.ns.db)
        .collect();
    names.dedup();
    if names.is_empty() {
        return "The MongoDB user sees no database with data.".into();
    }
    format!("The MongoDB user sees {}.", list_of_names(&names))
}
