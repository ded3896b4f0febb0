//! `docent embed`.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::io::IsTerminal;
use std::time::{Duration, Instant};

use anstream::{eprint, eprintln};
use anyhow::{Context, Result, bail, ensure};
use bson::Document;
use clap::Args;

use super::options::AccountOptions;
use super::output::counted;
use crate::base::namespace::Namespace;
use crate::edge::node::{Docent, Node, Purpose};
use crate::exec::engine::Filled;
use crate::model::metadata::Collection;
use crate::model::search::VectorField;

const REPORT_EVERY: Duration = Duration::from_secs(1);

#[derive(Args)]
#[command(mut_arg("catalog", |flag| flag.help("Take the metadata from this folder, in place of the cluster's")))]
pub(super) struct Embed {
    /// The collection
    #[arg(value_name = "DB/COLL")]
    collection: String,
    #[command(flatten)]
    common: AccountOptions,
}

impl Embed {
    pub async fn run(self) -> Result<()> {
        let name = self.collection.trim().trim_matches('/');
        let (db, coll) =
            name.split_once('/').or(name.split_once('.')).context("name the collection as DB/COLL")?;
        let ns = Namespace::new(db, coll);
        let node = Node::start(Docent::new(self.common.settings()?), Purpose::Inspect).await?;
        ensure!(
            !node.settings.read_only,
            "vectors cannot be stored, since these settings or this MongoDB user are read-only"
        );
        let snapshot = node.api.store.snapshot()?;
        let collection =
            snapshot.collection(&ns).with_context(|| format!("there is no collection {name}"))?;
        let (filler, mut results, mut text) = (&node.api.engine.filler, BTreeMap::new(), String::new());
        for field in fillable(collection)? {
            let mut progress = Progress::start(&field.path, filler.missing(&ns, field).await?);
            let filled = filler.fill(&ns, field, Document::new(), &mut |filled| progress.show(filled)).await;
            progress.end();
            let filled = filled
                .context("stopped; what is embedded is stored, and the same command goes on from there")?;
            writeln!(text, "{}: embedded {}.", field.path, counted(filled.embedded as usize, "document"))?;
            results.insert(&field.path, filled);
        }
        self.common.output.show(&results, text)?;
        let refused: u64 = results.values().map(|filled| filled.refused).sum();
        ensure!(
            refused == 0,
            "{} got no vector, since the embedder refused the text or MongoDB the vector. For long text, lower the embedder's max_characters. MongoDB refuses what its validator forbids, and an embeddingField inside anything but objects",
            counted(refused as usize, "document")
        );
        Ok(())
    }
}

fn fillable(collection: &Collection) -> Result<Vec<&VectorField>> {
    ensure!(collection.has_change_stream(), "a view or a time series cannot be updated");
    let with_text: Vec<_> = collection.vectors.iter().filter(|field| field.text_field.is_some()).collect();
    if !with_text.is_empty() && with_text.iter().all(|field| field.embedder.is_some()) {
        return Ok(with_text);
    }
    match collection.problems.iter().find(|problem| problem.path.starts_with("vectorSearch")) {
        Some(problem) => bail!("{problem}"),
        None => bail!("its metadata needs `vectorSearch: [{{textField: …, embeddingField: …}}]`"),
    }
}

/// A line on standard error: rewritten on a terminal, and repeated in a log.
struct Progress<'a> {
    field: &'a str,
    total: u64,
    shown: Instant,
}

impl<'a> Progress<'a> {
    fn start(field: &'a str, total: u64) -> Self {
        let progress = Self { field, total, shown: Instant::now() };
        progress.print(0);
        progress
    }

    fn show(&mut self, Filled { embedded, refused }: Filled) {
        if self.shown.elapsed() >= REPORT_EVERY || embedded + refused >= self.total {
            self.shown = Instant::now();
            self.print(embedded + refused);
        }
    }

    fn print(&self, done: u64) {
        let end = if std::io::stderr().is_terminal() { '\r' } else { '\n' };
        eprint!("{}: {done} of {}{end}", self.field.escape_debug(), self.total.max(done));
    }

    fn end(self) {
        if std::io::stderr().is_terminal() {
            eprintln!();
        }
    }
}
