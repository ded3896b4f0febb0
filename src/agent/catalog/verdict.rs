//! Whether something is exposed to agents at all, and why not. The catalog, `check` and the console all ask here.

use std::fmt;
use std::sync::Arc;

use bson::{Bson, Document};

use super::{collection, stored};
use crate::access::acl::Gate;
use crate::access::auth::Principal;
use crate::base::error::{ErrorCase, ErrorCode};
use crate::config::settings::Settings;
use crate::model::block::McpBlock;
use crate::model::graphql::App;
use crate::model::problem::{Problem, Problems, Severity};
use crate::model::snapshot::Snapshot;
use crate::request::route::{FunctionName, Place, Route, Target};
use crate::store::folder::{Id, Key};

/// What holds for every caller. Permissions, `hide_from_roles` and `show_if` then decide for each.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Verdict {
    Exposed,
    Absent,
    /// Users, permissions, apps and schemas are never resources.
    Internal,
    NoBlock,
    NotEnabled,
    Invalid(Problem),
    /// An app whose descriptor is not enabled.
    NotServed,
    SettingOff(&'static str),
    Unmounted,
    /// A collection whose block leaves it nothing that can be done.
    NoActions,
    /// No call of it can succeed, for this reason.
    Uncallable(String),
}

/// Something that can have a block, and where it is written.
pub(crate) struct Candidate {
    pub target: Target,
    pub definition: Key,
    /// Its place in the definition, such as `aggrs[0]`. Empty where it is the whole.
    pub entry: String,
    pub description: String,
    pub verdict: Verdict,
}

/// The block that exposes `target`, where a mount serves that. It is cheap, since each tool call asks.
pub(super) fn block_at<'a>(
    snapshot: &'a Snapshot,
    settings: &Settings,
    target: &Target,
) -> Option<&'a McpBlock> {
    enabled_block(snapshot, target)
        .filter(|_| setting_of(settings, target).1 && !is_internal(settings, target))
}

fn enabled_block<'a>(snapshot: &'a Snapshot, target: &Target) -> Option<&'a McpBlock> {
    match target {
        Target::Database(db, Place::Itself) => snapshot.database_metadata(db)?.mcp.as_ref(),
        Target::Collection(ns, Place::Itself) => snapshot.collection(ns)?.mcp.as_ref(),
        Target::Collection(ns, place) => stored::at(snapshot.collection(ns)?, place)?.mcp.as_ref(),
        Target::Function(name) => snapshot.function(name)?.as_ref()?.mcp.as_ref(),
        Target::App(uri) => {
            // Its `_id` is an alias over HTTP, but names no resource.
            let app = snapshot
                .apps
                .find(uri)
                .filter(|app| app.uri.as_ref() == Some(uri) && app.service.is_some())?;
            app.block.as_ref().filter(|block| block.enabled)
        }
        _ => None,
    }
}

fn setting_of(settings: &Settings, target: &Target) -> (&'static str, bool) {
    match target {
        Target::App(_) => ("graphql.mcp", settings.graphql.mcp),
        _ => ("mongo.mcp", settings.mongo.mcp),
    }
}

fn is_internal(settings: &Settings, target: &Target) -> bool {
    matches!(target, Target::Collection(ns, _) if !settings.may_be_resource(ns))
}

impl Verdict {
    pub fn of(snapshot: &Snapshot, settings: &Settings, target: &Target) -> Self {
        Candidate::at(snapshot, settings, target.clone()).map_or(Self::Absent, |found| found.verdict)
    }

    /// For something whose block is valid and enabled.
    fn of_enabled(snapshot: &Snapshot, settings: &Settings, target: &Target) -> Self {
        if let (setting, false) = setting_of(settings, target) {
            return Self::SettingOff(setting);
        }
        let Some(route) = Route::to(target, &settings.mounts) else { return Self::Unmounted };
        if let Target::Collection(ns, Place::Itself) = target
            && snapshot
                .collection(ns)
                .is_some_and(|found| !collection::has_actions(snapshot, settings, found))
        {
            return Self::NoActions;
        }
        let principal = &Principal::operator(&settings.auth.root_role).as_agent(true);
        match stored::why_it_fails(Gate { snapshot, settings, principal }, &route) {
            // Any other failure is of a variable that root lacks, and that a user may have.
            Some(error)
                if error.code() == ErrorCode::Forbidden
                    || error.is(&ErrorCase::BadPipeline)
                    || error.is(&ErrorCase::NoChangeStreams) =>
            {
                Self::Uncallable(error.message().to_owned())
            }
            _ => Self::Exposed,
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exposed => f.write_str("Agents get it, within their permissions."),
            Self::Absent => f.write_str("There is nothing here that could have a block."),
            Self::Internal => f.write_str("Users, permissions, apps and schemas are never resources."),
            Self::NoBlock => f.write_str("It has no `mcp` block."),
            Self::NotEnabled => f.write_str("Its block is not enabled."),
            Self::Invalid(Problem { path, message, .. }) => {
                write!(f, "It is invalid at `{path}`: {}.", message.trim_end_matches('.'))
            }
            Self::NotServed => f.write_str("The app's `descriptor.enabled` is not true."),
            Self::SettingOff(setting) => write!(f, "The setting `{setting}` is off."),
            Self::Unmounted => f.write_str("No entry of the setting `mounts` gives it a URL."),
            Self::NoActions => f.write_str("Its block's `actions` lists none that it can have."),
            Self::Uncallable(reason) => write!(f, "It cannot be called. {reason}."),
        }
    }
}

impl Candidate {
    /// Each database with its collections, their pipelines and its functions, and then the apps.
    pub fn all(snapshot: &Snapshot, settings: &Settings) -> Vec<Self> {
        let mut targets = Vec::new();
        for (db, database) in &snapshot.databases {
            targets.push(Target::Database(db.clone(), Place::Itself));
            for collection in database.collections.values() {
                let aggregations = collection.aggregations.keys().cloned().map(Place::Aggregation);
                let streams = collection.streams.keys().cloned().map(Place::Stream);
                let places = std::iter::once(Place::Itself).chain(aggregations).chain(streams);
                targets.extend(places.map(|place| Target::Collection(collection.ns.clone(), place)));
            }
            let functions = database.metadata.iter().flat_map(|metadata| metadata.functions.by_uri.keys());
            targets.extend(functions.map(|uri| Target::Function(FunctionName::stored(db, uri))));
        }
        for app in snapshot.apps.all() {
            let own_uri = app
                .uri
                .clone()
                .filter(|uri| app_named(snapshot, uri).is_some_and(|found| Arc::ptr_eq(found, app)));
            targets.push(Target::App(own_uri.unwrap_or_else(|| id_of(app).to_string())));
        }
        targets.into_iter().filter_map(|target| Self::at(snapshot, settings, target)).collect()
    }

    fn at(snapshot: &Snapshot, settings: &Settings, target: Target) -> Option<Self> {
        let Written { definition, entry, block, problems } = Written::at(snapshot, &target)?;
        let fields = block.as_ref().and_then(Bson::as_document);
        let is_on =
            fields.map(|fields| fields.get("enabled").is_some_and(|flag| *flag != Bson::Boolean(false)));
        // A fault elsewhere in a database's or a collection's metadata leaves its block alone.
        let own_path = if entry.is_empty() && definition.is_metadata() { "mcp" } else { &entry };
        let fault = problems
            .into_iter()
            .flat_map(Problems::errors)
            .find(|problem| problem.path.starts_with(own_path));
        let (enabled, app) = (
            enabled_block(snapshot, &target),
            if let Target::App(name) = &target { app_named(snapshot, name) } else { None },
        );
        let verdict = match fault {
            _ if is_internal(settings, &target) => Verdict::Internal,
            _ if enabled.is_some() => Verdict::of_enabled(snapshot, settings, &target),
            _ if block.is_none() => Verdict::NoBlock,
            _ if is_on == Some(false) => Verdict::NotEnabled,
            Some(fault) => Verdict::Invalid(fault.clone()),
            None if app.is_some_and(|app| !app.enabled) => Verdict::NotServed,
            None if app.is_some() => Verdict::Invalid(Problem {
                severity: Severity::Error,
                path: "descriptor.uri".into(),
                message: "is missing, or is another app's".into(),
            }),
            None => Verdict::NotEnabled,
        };
        let written = fields.and_then(|fields| fields.get_str("description").ok());
        let description = written.or(enabled.map(|block| &*block.description)).unwrap_or_default().to_owned();
        Some(Self { target, definition, entry, description, verdict })
    }
}

/// What is stored of one candidate, valid or not.
struct Written<'a> {
    definition: Key,
    entry: String,
    block: Option<Bson>,
    problems: Option<&'a Problems>,
}

impl<'a> Written<'a> {
    fn at(snapshot: &'a Snapshot, target: &Target) -> Option<Self> {
        let whole = |stored: Option<&Document>| (String::new(), stored.and_then(block_in));
        let (definition, (entry, block), problems) = match target {
            Target::Database(db, Place::Itself) => {
                let metadata = snapshot.databases.get(db)?.metadata.as_deref();
                let stored = metadata.map(|metadata| &metadata.stored);
                (Key::Database(db.clone()), whole(stored), metadata.map(|metadata| &metadata.problems))
            }
            Target::Function(FunctionName { db: Some(db), name }) => {
                let metadata = snapshot.database_metadata(db)?;
                (
                    Key::Database(db.clone()),
                    entry_in(&metadata.stored, "functions", name)?,
                    Some(&metadata.problems),
                )
            }
            Target::Collection(ns, place) => {
                let collection = snapshot.collection(ns)?;
                let stored = collection.stored();
                let found = match place {
                    Place::Itself => whole(stored.as_ref()),
                    Place::Aggregation(uri) => entry_in(&stored?, "aggrs", uri)?,
                    Place::Stream(uri) => entry_in(&stored?, "streams", uri)?,
                    _ => return None,
                };
                (Key::Collection(ns.clone()), found, Some(&collection.problems))
            }
            Target::App(name) => {
                let app = app_named(snapshot, name)?;
                (Key::App(id_of(app)), whole(Some(&app.stored)), Some(&app.problems))
            }
            _ => return None,
        };
        Some(Self { definition, entry, block, problems })
    }
}

fn block_in(holder: &Document) -> Option<Bson> {
    holder.get("mcp").filter(|block| **block != Bson::Null).cloned()
}

/// The path and the block of the entry of `list` that has this `uri`.
fn entry_in(metadata: &Document, list: &str, uri: &str) -> Option<(String, Option<Bson>)> {
    metadata.get_array(list).ok()?.iter().enumerate().find_map(|(position, entry)| {
        let entry = entry.as_document().filter(|entry| entry.get_str("uri").is_ok_and(|own| own == uri))?;
        Some((format!("{list}[{position}]"), block_in(entry)))
    })
}

/// By its URI or else its `_id`, whether it is served or not.
fn app_named<'a>(snapshot: &'a Snapshot, name: &str) -> Option<&'a Arc<App>> {
    let by_uri = || snapshot.apps.all().find(|app| app.uri.as_deref() == Some(name));
    let by_id = || snapshot.apps.all().find(|app| id_of(app).to_string() == name);
    snapshot.apps.find(name).or_else(by_uri).or_else(by_id)
}

fn id_of(app: &App) -> Id {
    Id(app.stored.get("_id").cloned().unwrap_or_default())
}
