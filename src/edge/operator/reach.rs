//! What one role or user reaches through their agents, in an order that stays the same from run to run.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use http::Method;
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;

use crate::access::acl::Gate;
use crate::access::auth::Principal;
use crate::agent::catalog::Verdict;
use crate::agent::catalog::explain::{concealment_at, rulings};
use crate::agent::mcp::McpResource;
use crate::base::ejson::{JsonMode, to_value};
use crate::base::error::Result;
use crate::edge::check::Samples;
use crate::edge::node::Node;
use crate::model::safeguards::Safeguards;
use crate::model::snapshot::Snapshot;
use crate::request::route::{Place, Route, Target};

/// Each resource of a caller's catalog.
#[derive(Serialize)]
pub(crate) struct Reach {
    resources: Vec<Reached>,
}

/// What a caller may do with one resource.
#[derive(Serialize)]
pub(crate) struct Reached {
    resource: String,
    kind: String,
    pub actions: Vec<String>,
    /// Of the rows that are read. Null where all are, or where the permissions in `granted_by` differ.
    pub row_filter: Value,
    /// Those of the schema and of a sample that are visible. Null for what is no collection.
    pub fields: Option<BTreeSet<String>>,
    /// Whether a field that appears later is visible too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shows_new_fields: Option<bool>,
    /// Whose rights a stored function runs with, and what it writes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub safeguards: BTreeSet<String>,
    pub granted_by: Vec<Granted>,
}

/// What one permission allows, and under which rules.
#[derive(Serialize)]
pub(crate) struct Granted {
    pub permission: String,
    pub actions: Vec<&'static str>,
    #[serde(flatten)]
    pub rules: IndexMap<&'static str, Value>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub depends_on: BTreeSet<String>,
}

pub(crate) async fn of(node: &Node, principal: Principal) -> Result<Reach> {
    let (agent, snapshot) = (principal.as_agent(true), node.api.store.snapshot()?);
    let gate = node.api.gate(&snapshot, &agent);
    let found = catalog_of(node, gate);
    let samples = sample(node, found.iter().map(|(_, route)| route).collect()).await?;
    Ok(Reach {
        resources: found.iter().map(|(resource, route)| reached(gate, resource, route, &samples)).collect(),
    })
}

/// The resources that the agent at `gate` gets.
pub(crate) fn catalog_of(node: &Node, gate: Gate<'_>) -> Vec<(Arc<McpResource>, Route)> {
    let registry = &node.tools.registry;
    let resources = registry.resources(&registry.context(gate.principal.clone())).into_iter();
    let routed =
        resources.filter_map(|resource| Some((route_of(node, gate.snapshot, &resource.uri)?, resource)));
    routed
        .filter(|(route, _)| concealment_at(gate, route).is_none() && !fails_for_everyone(gate, route))
        .map(|(route, resource)| (resource, route))
        .collect()
}

/// Whether `route` is a pipeline that nobody can call. A user's catalog leaves those out, but a whole role's does not.
fn fails_for_everyone(gate: Gate<'_>, route: &Route) -> bool {
    gate.principal.is_any_holder()
        && matches!(route.target, Target::Collection(_, Place::Aggregation(_) | Place::Stream(_)))
        && matches!(Verdict::of(gate.snapshot, gate.settings, &route.target), Verdict::Uncallable(_))
}

/// The route of the resource with this URI or path.
pub(crate) fn route_of(node: &Node, snapshot: &Snapshot, reference: &str) -> Option<Route> {
    let bases = [node.settings.api_base(), node.settings.public_base()];
    let path = bases.iter().find_map(|base| reference.strip_prefix(base)).unwrap_or(reference);
    let route = Route::parse(if path.starts_with('/') { path } else { "/" }, &node.settings.mounts).ok()?;
    Some(node.api.stored_function_at(&route, snapshot).unwrap_or(route))
}

/// Samples the collections among `routes`.
pub(crate) async fn sample(node: &Node, routes: Vec<&Route>) -> Result<Samples> {
    let mut collections = Vec::new();
    for route in routes {
        if let Target::Collection(ns, Place::Itself) = &route.target {
            collections.push(ns.clone());
        }
    }
    Samples::take(&node.cluster.client, collections).await
}

pub(crate) fn reached(gate: Gate<'_>, resource: &McpResource, route: &Route, samples: &Samples) -> Reached {
    let mut granted: IndexMap<String, Granted> = IndexMap::new();
    for ruling in rulings(gate, route) {
        for allowance in ruling.allowed_by.into_iter().flatten() {
            let grant = granted.entry(allowance.permission.clone()).or_insert_with(|| Granted {
                permission: allowance.permission,
                actions: Vec::new(),
                rules: IndexMap::new(),
                depends_on: BTreeSet::new(),
            });
            grant.actions.push(ruling.action);
            grant.depends_on.extend(ruling.depends_on.iter().cloned());
            let parsed = |(name, json): (_, String)| {
                (name, serde_json::from_str(&json).unwrap_or(Value::String(json)))
            };
            grant.rules.extend(allowance.restrictions.into_iter().map(parsed));
        }
    }
    let mut reached = Reached {
        resource: route.path(),
        kind: resource.kind.clone(),
        actions: resource.actions.iter().map(|action| action.name.clone()).collect(),
        row_filter: Value::Null,
        fields: None,
        shows_new_fields: None,
        function: None,
        safeguards: BTreeSet::new(),
        granted_by: granted.into_values().collect(),
    };
    if let Target::Function(name) = &route.target {
        reached.safeguards =
            gate.snapshot.safeguards_of_function(name).into_iter().flat_map(Safeguards::summary).collect();
        reached.function = gate.snapshot.function(name).and_then(Option::as_ref).map(|function| {
            let has_author = gate.snapshot.runs_as_author(function);
            let writes =
                function.writes.iter().map(|(ns, kind)| format!(", {} in {}", <&str>::from(kind), ns.coll));
            format!(
                "runs as its {}{}",
                if has_author { "author" } else { "caller" },
                String::from_iter(writes)
            )
        });
    }
    let Target::Collection(ns, place) = &route.target else { return reached };
    let reading = [route.clone(), route.at(Place::AnyDocument)]
        .into_iter()
        .take(if *place == Place::Itself { 2 } else { 1 });
    let standings: Vec<_> = reading.filter_map(|route| gate.standing(&Method::GET, &route)).collect();
    let filters: Vec<_> = standings
        .iter()
        .flat_map(|standing| &standing.permissions)
        .map(|permission| &permission.rules.read_filter)
        .collect();
    if let Some(first) =
        filters.first().filter(|first| !first.is_empty() && filters.iter().all(|other| other == *first))
    {
        let own = gate
            .readable_somehow(ns)
            .ok()
            .filter(|_| *place == Place::Itself && !gate.principal.is_any_holder());
        reached.row_filter =
            to_value(&own.as_ref().map_or(*first, |own| own.row_filter()).into(), JsonMode::Agent);
    }
    if *place == Place::Itself {
        reached
            .safeguards
            .extend(gate.snapshot.collection(ns).into_iter().flat_map(|found| found.safeguards.summary()));
        let masks: Vec<_> = standings.iter().flat_map(|standing| standing.masks()).collect();
        let known =
            samples.fields_of(gate.snapshot, ns).flat_map(|fields| fields.iter()).map(|(path, _)| path);
        reached.fields = Some(
            known.filter(|path| masks.iter().any(|mask| !mask.hides(path))).map(str::to_owned).collect(),
        );
        reached.shows_new_fields = Some(masks.iter().any(|mask| !mask.lists_fields()));
    }
    reached
}

impl fmt::Display for Reach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.resources.is_empty() {
            writeln!(f, "No resource is reached.")?;
        }
        for Reached {
            resource,
            kind,
            actions,
            row_filter,
            fields,
            shows_new_fields,
            function,
            safeguards,
            granted_by,
        } in &self.resources
        {
            writeln!(f, "{resource} ({kind})")?;
            if !actions.is_empty() {
                writeln!(f, "    actions: {}", actions.join(", "))?;
            }
            function.iter().chain(safeguards).try_for_each(|line| writeln!(f, "    {line}"))?;
            if !row_filter.is_null() {
                writeln!(f, "    rows: {row_filter}")?;
            }
            if let Some(fields) = fields {
                let mut names: Vec<String> =
                    fields.iter().map(|field| field.escape_debug().to_string()).collect();
                if *shows_new_fields == Some(true) {
                    names.push("and any that appears later".into());
                }
                writeln!(
                    f,
                    "    fields: {}",
                    if names.is_empty() { "none".into() } else { names.join(", ") }
                )?;
            }
            for Granted { permission, actions, rules, depends_on } in granted_by {
                writeln!(f, "    permission {permission}: {}", actions.join(", "))?;
                rules.iter().try_for_each(|(name, rule)| writeln!(f, "        {name}: {rule}"))?;
                if !depends_on.is_empty() {
                    writeln!(
                        f,
                        "        depends on: {}",
                        Vec::from_iter(depends_on.iter().cloned()).join(", ")
                    )?;
                }
            }
        }
        Ok(())
    }
}
