//! Loads the catalog folder, and loads it again whenever it changes. A reload is all or nothing.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use notify::{Event, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::watch;

use crate::config::settings::Settings;
use crate::edge::check;
use crate::store::definitions::{Catalog, Store};
use crate::store::folder::{CATALOG_SECTIONS, Finding, Folder, Users};

/// A save or a checkout is many events. The folder is read once it has been still for this long.
const QUIET: Duration = Duration::from_millis(150);
/// A folder that is never still is read after this long all the same.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// An open watch over a loaded folder.
pub(super) struct CatalogWatch {
    root: PathBuf,
    store: Arc<Store>,
    changed: watch::Sender<()>,
    changes: watch::Receiver<()>,
    watcher: RecommendedWatcher,
}

impl CatalogWatch {
    /// Starts watching, then loads the folder, so that no change falls in between.
    pub async fn start(root: &Path, store: Arc<Store>) -> Result<Self> {
        let (root, (changed, changes)) = (std::path::absolute(root)?, watch::channel(()));
        let watch = Self { watcher: watcher_of(&root, changed.clone())?, root, store, changed, changes };
        watch.store.load_catalog(watch.read().await?).await;
        Ok(watch)
    }

    /// Runs until it is dropped.
    pub async fn run(mut self) {
        let mut reported = None;
        while self.changes.changed().await.is_ok() {
            match self.read_when_still().await {
                Ok(catalog) => {
                    if self.store.load_catalog(catalog).await | reported.take().is_some() {
                        tracing::info!("reloaded the catalog");
                    }
                }
                Err(error) => {
                    let fault = format!("{error:#}");
                    if reported.as_ref() != Some(&fault) {
                        tracing::error!("the last good catalog stays: {fault}");
                    }
                    reported = Some(fault);
                }
            }
        }
    }

    /// Reads again if the folder changed meanwhile, since that reading could mix two versions of it.
    async fn read_when_still(&mut self) -> Result<Catalog> {
        let deadline = Instant::now() + LONGEST_WAIT;
        loop {
            while Instant::now() < deadline
                && tokio::time::timeout(QUIET, self.changes.changed()).await.is_ok()
            {}
            // A watch stays with the folder that it found, and a swapped link now leads to another.
            match watcher_of(&self.root, self.changed.clone()) {
                Ok(watcher) => self.watcher = watcher,
                Err(error) => tracing::warn!("later changes may be missed: {error:#}"),
            }
            let catalog = self.read().await;
            if !self.changes.has_changed()? || Instant::now() >= deadline {
                return catalog;
            }
        }
    }

    async fn read(&self) -> Result<Catalog> {
        let (root, settings) =
            (self.root.clone(), Settings::clone(&self.store.settings).on_stored_definitions());
        tokio::task::spawn_blocking(move || {
            let depth = settings.limits.max_depth;
            let (folder, users) = (Folder::read_all(&root, depth)?, Users::read(&root, depth)?);
            let errors: String =
                check::errors(&folder, &users, &settings).iter().map(Finding::to_string).collect();
            ensure!(errors.is_empty(), "the catalog folder has a broken file:\n{}", errors.trim_end());
            Ok(Catalog { definitions: folder.definitions, users })
        })
        .await?
    }
}

/// Watches the subfolders that are read, and each place where the folder or a link to it could be replaced.
fn watcher_of(root: &Path, changed: watch::Sender<()>) -> Result<RecommendedWatcher> {
    let replaceable = root.ancestors().filter(|path| *path == root || path.is_symlink());
    let parents: Vec<PathBuf> = replaceable.filter_map(Path::parent).map(Path::to_owned).collect();
    let (own, outer) = (root.to_owned(), parents.clone());
    let matters = move |path: &PathBuf| match (path.parent(), path.file_name().and_then(|name| name.to_str()))
    {
        // Kubernetes swaps a link named `..data`.
        (Some(parent), Some(name)) if parent == own => {
            CATALOG_SECTIONS.contains(&name) || name.starts_with("..")
        }
        (Some(parent), _) if outer.iter().any(|watched| watched == parent) => own.starts_with(path),
        _ => true,
    };
    let on_event = move |event: notify::Result<Event>| {
        let is_idle = |event: &Event| {
            event.kind.is_access() || !(event.paths.is_empty() || event.paths.iter().any(&matters))
        };
        if !event.as_ref().is_ok_and(is_idle) {
            changed.send_replace(());
        }
    };
    let failed = || format!("cannot watch {}", root.display());
    let mut watcher = notify::recommended_watcher(on_event).with_context(failed)?;
    for parent in parents {
        // One that this user may not read is hardly where their deployment swaps the folder.
        let _ = watcher.watch(&parent, RecursiveMode::NonRecursive);
    }
    let sections = CATALOG_SECTIONS.map(|section| (root.join(section), RecursiveMode::Recursive));
    for (path, mode) in [(root.to_owned(), RecursiveMode::NonRecursive)].into_iter().chain(sections) {
        if path.is_dir() {
            watcher.watch(&path, mode).with_context(failed)?;
        }
    }
    Ok(watcher)
}
