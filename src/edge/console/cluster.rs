//! The first page: everything in the cluster, exposed or not, with its diagnostics.

use askama::Template;
use axum::response::Response;
use bson::{Bson, Document};

use super::block::{Holder, List};
use super::page::{Frame, Visit, link, render};
use crate::base::error::Result;
use crate::base::namespace::SCHEMAS;
use crate::config::settings::Settings;
use crate::model::problem::{Diagnostic, Problem, Problems, Severity};
use crate::model::snapshot::Snapshot;

const PAGE_ROWS: usize = 200;

/// Whether agents can get at something.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Exposure {
    Exposed,
    Disabled,
    Invalid,
    Undescribed,
    /// Users, permissions, apps and schemas are never resources.
    Internal,
}

impl Exposure {
    /// The style of its badge, and the badge's text.
    fn badge(self) -> (&'static str, &'static str) {
        match self {
            Self::Exposed => ("good", "Exposed"),
            Self::Disabled => ("plain", "Not enabled"),
            Self::Invalid => ("error", "Invalid"),
            Self::Undescribed => ("faint", "No block"),
            Self::Internal => ("faint", "Internal"),
        }
    }
}

/// A database, collection, aggregation or stream.
pub(super) struct Row {
    pub holder: Holder,
    pub exposure: Exposure,
    description: String,
    problems: Vec<Problem>,
}

impl Row {
    fn new(holder: Holder, stored: Option<&Document>, problems: &Problems, is_exposed: bool) -> Self {
        let block = stored.and_then(|stored| holder.block(stored));
        let problems = stored.map(|stored| holder.own_problems(stored, problems)).unwrap_or_default();
        let exposure = match &block {
            _ if is_exposed => Exposure::Exposed,
            _ if problems.iter().any(|problem| problem.severity == Severity::Error) => Exposure::Invalid,
            Some(_) => Exposure::Disabled,
            None => Exposure::Undescribed,
        };
        let description =
            block.as_ref().and_then(Bson::as_document).and_then(|block| block.get_str("description").ok());
        Self { holder, exposure, description: description.unwrap_or_default().to_owned(), problems }
    }

    fn is_editable(&self) -> bool {
        self.exposure != Exposure::Internal
    }

    fn mentions(&self, words: &str) -> bool {
        let text = format!("{} {}", self.holder.full_name(), self.description).to_lowercase();
        words.split_whitespace().all(|word| text.contains(word))
    }
}

/// Every row, each database before its collections.
pub(super) fn rows(snapshot: &Snapshot, settings: &Settings) -> Vec<Row> {
    let (mut rows, none) = (Vec::new(), Problems::default());
    for (name, database) in &snapshot.databases {
        let metadata = database.metadata.as_deref();
        rows.push(Row::new(
            Holder::Database(name.clone()),
            metadata.map(|metadata| &metadata.stored),
            metadata.map_or(&none, |metadata| &metadata.problems),
            metadata.is_some_and(|metadata| metadata.mcp.is_some()),
        ));
        for collection in database.collections.values() {
            let is_internal = settings.is_control(&collection.ns) || collection.ns.coll == SCHEMAS;
            let stored = collection.stored();
            for holder in Holder::all_of(collection) {
                let is_exposed = match &holder {
                    Holder::Pipeline(_, list, uri) => {
                        let pipelines = if *list == List::Streams {
                            &collection.streams
                        } else {
                            &collection.aggregations
                        };
                        pipelines
                            .get(uri)
                            .and_then(Option::as_ref)
                            .is_some_and(|pipeline| pipeline.mcp.is_some())
                    }
                    _ => collection.mcp.is_some(),
                };
                let row = Row::new(holder, stored.as_ref(), &collection.problems, is_exposed);
                rows.push(if is_internal { Row { exposure: Exposure::Internal, ..row } } else { row });
            }
        }
    }
    rows
}

type RowTest = fn(&Row) -> bool;

/// The values of `show`, their titles, and the rows that each keeps.
const FILTERS: [(&str, &str, RowTest); 4] = [
    ("", "Everything", |_| true),
    ("exposed", "Exposed", |row| row.exposure == Exposure::Exposed),
    ("hidden", "Not exposed", |row| row.exposure != Exposure::Exposed),
    ("problems", "With problems", |row| !row.problems.is_empty()),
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
    /// By database.
    groups: Vec<(&'a str, &'a [Row])>,
    /// The problems of permissions and apps, which have no row.
    others: Vec<Diagnostic>,
    next: Option<String>,
    endpoint: String,
}

pub(super) fn show(visit: &Visit) -> Result<Response> {
    let (snapshot, settings) = (visit.node.api.store.snapshot()?, &visit.node.settings);
    let (query, show) = (visit.fields.text("q"), visit.fields.text("show"));
    let (mut rows, words) = (rows(&snapshot, settings), query.to_lowercase());
    rows.retain(|row| row.mentions(&words));
    // The database of users and permissions seldom holds what the operator came for.
    rows.sort_by_key(|row| database_of(row) == settings.auth.users.db);
    let tiles = FILTERS.map(|(name, title, keeps)| Tile {
        title,
        count: rows.iter().filter(|row| keeps(row)).count(),
        address: link("./", &[("q", query), ("show", name)]),
        is_current: name == show,
    });
    if let Some((_, _, keeps)) = FILTERS.iter().find(|(name, ..)| *name == show) {
        rows.retain(keeps);
    }
    let start = visit.fields.text("from").parse().unwrap_or(0).min(rows.len());
    let end = (start + PAGE_ROWS).min(rows.len());
    let groups = rows[start..end].chunk_by(|one, other| database_of(one) == database_of(other));
    render(&ClusterPage {
        frame: visit.frame("./"),
        query,
        show,
        tiles: tiles.into(),
        groups: groups.map(|group| (database_of(&group[0]), group)).collect(),
        others: snapshot.acl.diagnostics().chain(snapshot.apps.diagnostics()).take(PAGE_ROWS).collect(),
        next: (end < rows.len())
            .then(|| link("./", &[("q", query), ("show", show), ("from", &end.to_string())])),
        endpoint: format!("{}/mcp", settings.public_base()),
    })
}

fn database_of(row: &Row) -> &str {
    row.holder.namespace().map_or(row.holder.name(), |ns| &ns.db)
}
