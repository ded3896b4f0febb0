//! The first page: everything in the cluster, exposed or not, with what `check` finds in it.

use std::collections::BTreeMap;
use std::pin::pin;

use askama::Template;
use axum::response::Response;

use super::block::{Holder, problem_of};
use super::page::{Frame, Page, Paging, Visit, mentions, render};
use crate::agent::catalog::{Candidate, Verdict};
use crate::base::error::Result;
use crate::base::heavy::apart_if_large;
use crate::edge::check::{self, Samples};
use crate::model::problem::{Problem, Severity};
use crate::request::route::{Place, Target};
use crate::store::folder::Key;

const PAGE_ROWS: usize = 200;

/// The style of a verdict's badge, and its text.
pub(super) fn badge(verdict: &Verdict) -> (&'static str, &'static str) {
    match verdict {
        Verdict::Exposed => ("good", "Exposed"),
        Verdict::Absent | Verdict::NoBlock => ("faint", "No block"),
        Verdict::Internal => ("faint", "Internal"),
        Verdict::NotEnabled => ("plain", "Not enabled"),
        Verdict::NotServed => ("plain", "Not served"),
        Verdict::Invalid(_) => ("error", "Invalid"),
        Verdict::Uncallable(_) => ("error", "Cannot run"),
        Verdict::SettingOff(_) => ("warning", "Setting off"),
        Verdict::Unmounted => ("warning", "Not mounted"),
        Verdict::NoActions => ("warning", "No actions"),
    }
}

/// What to call something that can have a block.
pub(super) struct Title {
    /// Its database, or else the heading that it goes under.
    pub group: String,
    pub kind: &'static str,
    pub name: String,
    /// The collection of an aggregation or a stream.
    pub collection: Option<String>,
}

impl Title {
    pub fn of(target: &Target) -> Self {
        let (group, kind, name, collection) = match target {
            Target::Database(db, _) => (&db[..], "database", &db[..], None),
            Target::Collection(ns, Place::Aggregation(uri)) => {
                (&ns.db[..], "aggregation", &uri[..], Some(&ns.coll))
            }
            Target::Collection(ns, Place::Stream(uri)) => {
                (&ns.db[..], "change-stream", &uri[..], Some(&ns.coll))
            }
            Target::Collection(ns, _) => (&ns.db[..], "collection", &ns.coll[..], None),
            Target::Function(function) => {
                (function.db.as_deref().unwrap_or_default(), "function", &function.name[..], None)
            }
            Target::App(uri) => ("GraphQL apps", "graphql-app", &uri[..], None),
            Target::Cluster(_) | Target::Nowhere => ("", "cluster", "", None),
        };
        Self { group: group.to_owned(), kind, name: name.to_owned(), collection: collection.cloned() }
    }

    /// All that a search looks at.
    pub fn words(&self) -> String {
        format!("{}.{} {}", self.group, self.collection.as_ref().unwrap_or(&self.name), self.name)
    }
}

struct Row {
    title: Title,
    editor: Option<String>,
    /// A permission or a schema has none.
    verdict: Option<Verdict>,
    description: String,
    problems: Vec<Problem>,
    /// Whether the row of its collection is drawn above it.
    is_nested: bool,
}

impl Row {
    fn badge(&self) -> (&'static str, &'static str) {
        match &self.verdict {
            Some(verdict) => badge(verdict),
            None if self.problems.iter().any(|problem| problem.severity == Severity::Error) => {
                ("error", "Invalid")
            }
            None => ("warning", "Doubtful"),
        }
    }

    /// What keeps it from agents, where neither its badge nor its problems say.
    fn obstacle(&self) -> Option<&Verdict> {
        self.verdict.as_ref().filter(|verdict| match verdict {
            Verdict::SettingOff(_) | Verdict::Unmounted | Verdict::NoActions | Verdict::NotServed => true,
            Verdict::Invalid(_) | Verdict::Uncallable(_) => self.problems.is_empty(),
            _ => false,
        })
    }
}

/// A row for each candidate, and one for each other definition that has problems.
fn rows(visit: &Visit) -> Result<Vec<Row>> {
    let (snapshot, settings) = (visit.node.api.store.snapshot()?, &visit.node.settings);
    let mut problems: BTreeMap<Key, Vec<Problem>> = BTreeMap::new();
    for finding in
        check::each_by_itself(&check::stored_definitions(&snapshot), &snapshot, &Samples::default(), settings)
    {
        if let Some(key) = finding.definition.clone() {
            problems.entry(key).or_default().push(problem_of(finding));
        }
    }
    let mut rows = Vec::new();
    // From the end, so that each entry takes its own problems before its definition takes the rest.
    for Candidate { target, definition, entry, description, verdict } in
        Candidate::all(&snapshot, settings).into_iter().rev()
    {
        let left = problems.entry(definition).or_default();
        rows.push(Row {
            title: Title::of(&target),
            editor: Holder::of(&target)
                .filter(|_| verdict != Verdict::Internal)
                .map(|holder| holder.editor()),
            problems: left.extract_if(.., |problem| problem.path.starts_with(&entry)).collect(),
            verdict: Some(verdict),
            description,
            is_nested: false,
        });
    }
    rows.reverse();
    // The database of users and permissions seldom holds what the operator came for.
    rows.sort_by_key(|row| row.title.group == settings.auth.users.db);
    let others = problems.into_iter().filter(|(_, problems)| !problems.is_empty()).map(|(key, problems)| {
        let (kind, name) = match &key {
            Key::Permission(id) => ("permission", id.to_string()),
            Key::Schema { db, id } => ("schema", format!("{db}/{id}")),
            other => ("definition", other.to_string()),
        };
        let title = Title { group: "Permissions and schemas".into(), kind, name, collection: None };
        Row { title, editor: None, verdict: None, description: String::new(), problems, is_nested: false }
    });
    Ok(others.chain(rows).collect())
}

type RowTest = fn(&Row) -> bool;

/// The values of `show`, their titles, and the rows that each keeps.
const FILTERS: [(&str, &str, RowTest); 4] = [
    ("", "Everything", |_| true),
    ("exposed", "Exposed", |row| row.verdict == Some(Verdict::Exposed)),
    ("hidden", "Not exposed", |row| row.verdict.as_ref().is_some_and(|verdict| *verdict != Verdict::Exposed)),
    ("problems", "With problems", |row| !row.problems.is_empty() || row.obstacle().is_some()),
];

struct Tile {
    title: &'static str,
    count: usize,
    address: String,
    is_current: bool,
}

#[derive(Template)]
#[template(path = "cluster.html")]
struct ClusterPage<'a> {
    frame: Frame,
    query: &'a str,
    show: &'a str,
    tiles: Vec<Tile>,
    groups: Vec<(&'a str, &'a [Row])>,
    paging: Paging,
    endpoint: String,
}

pub(super) async fn show(visit: &Visit) -> Result<Response> {
    let (query, show) = (visit.fields().text("q"), visit.fields().text("show"));
    let mut rows = apart_if_large(usize::MAX, pin!(async { rows(visit) })).await?;
    rows.retain(|row| mentions(&format!("{} {}", row.title.words(), row.description), query));
    let tiles = FILTERS.map(|(name, title, keeps)| Tile {
        title,
        count: rows.iter().filter(|row| keeps(row)).count(),
        address: Page::Cluster.link(&[("q", query), ("show", name)]),
        is_current: name == show,
    });
    if let Some((_, _, keeps)) = FILTERS.iter().find(|(name, ..)| *name == show) {
        rows.retain(keeps);
    }
    let paging = visit.paging("from", rows.len(), PAGE_ROWS);
    let (shown, mut above) = (&mut rows[paging.range.clone()], None);
    for row in shown.iter_mut() {
        let Title { group, kind, name, collection } = &row.title;
        row.is_nested = collection.as_ref().is_some_and(|own| above == Some((group.clone(), own.clone())));
        if !row.is_nested {
            above = if *kind == "collection" { Some((group.clone(), name.clone())) } else { None };
        }
    }
    let groups = shown.chunk_by(|one, other| one.title.group == other.title.group);
    render(&ClusterPage {
        frame: visit.frame(),
        query,
        show,
        tiles: tiles.into(),
        groups: groups.map(|group| (&group[0].title.group[..], group)).collect(),
        paging,
        endpoint: format!("{}/mcp", visit.node.settings.public_base()),
    })
}
