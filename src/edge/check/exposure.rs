//! Finds blocks that are valid and enabled, and that no agent gets all the same.

use crate::agent::catalog::{Candidate, Verdict};
use crate::config::settings::Settings;
use crate::model::snapshot::Snapshot;
use crate::request::route::Target;
use crate::store::folder::{Definitions, Finding};

/// `earlier` are the findings so far. Only a cluster's snapshot knows enough to say that a pipeline cannot run.
pub(super) fn review(
    definitions: &Definitions,
    snapshot: &Snapshot,
    settings: &Settings,
    earlier: &[Finding],
    is_of_cluster: bool,
) -> Vec<Finding> {
    let (mut findings, mut settings_named) = (Vec::new(), Vec::new());
    for Candidate { target, definition: key, entry, verdict, .. } in Candidate::all(snapshot, settings) {
        let Some(definition) = definitions.get(&key) else { continue };
        let at = |field: &str| if entry.is_empty() { field.to_owned() } else { format!("{entry}.{field}") };
        let is_reported = |path: &str| {
            earlier
                .iter()
                .any(|found| found.definition.as_ref() == Some(&key) && found.path.starts_with(path))
        };
        let (path, message, fix) = match (verdict, &target) {
            (Verdict::SettingOff(setting), _) if !settings_named.contains(&setting) => {
                settings_named.push(setting);
                let message =
                    format!("reaches no agent, like every such block, since the setting `{setting}` is off");
                (at("mcp"), message, "Turn that setting on, if this server is to expose it.")
            }
            (Verdict::Unmounted, Target::Function(_)) => (
                at("mcp"),
                "no mount gives this function a URL".into(),
                "Add its database to the setting `mounts`.",
            ),
            (Verdict::Unmounted, Target::Collection(..)) => {
                (at("mcp"), "no mount gives this collection a URL".into(), "Add it to the setting `mounts`.")
            }
            (Verdict::NoActions, _) => (
                at("mcp.actions"),
                "leaves this collection no action, so agents do not find it".into(),
                "List one that it can have, or leave `actions` out.",
            ),
            (Verdict::Uncallable(reason), _) if is_of_cluster && !is_reported(&at("stages")) => (
                at("stages"),
                format!("cannot be called. {reason}"),
                "Mend it. Until then agents do not find it.",
            ),
            _ => continue,
        };
        findings.push(Finding::warning(&key, definition, path, message, fix));
    }
    findings
}
