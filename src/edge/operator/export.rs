//! Makes a folder match a cluster.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bson::{Document, doc};
use serde::Serialize;

use crate::edge::node::Node;
use crate::store::folder::stored;
use crate::store::folder::{self, Folder, Format, RenderedFile};
use crate::store::server_error::is_unauthorized;

/// What an export did to the folder.
#[derive(Debug, Serialize)]
pub(crate) struct Exported {
    pub written: Vec<RenderedFile>,
    pub unchanged: usize,
    /// Files whose definitions the cluster lacks, and that were left.
    pub stale: Vec<String>,
    /// Files whose definitions the cluster lacks, and that `--prune` deleted.
    pub removed: Vec<String>,
}

/// Writes every definition that `node` sees under `root`. A file that already says the same keeps its comments.
pub(crate) async fn export(node: &Node, root: &Path, format: Format, prune: bool) -> Result<Exported> {
    // The snapshot treats an unreadable collection as empty, which would silently leave definitions out.
    for ns in [&node.settings.auth.acl, &node.settings.graphql.apps] {
        let probe = ns.on::<Document>(&node.cluster.client).find_one(doc! {}).await;
        ensure!(
            !probe.is_err_and(|error| is_unauthorized(&error)),
            "the MongoDB user may not read {ns}, so the export would be incomplete"
        );
    }
    let existing = Folder::open_for_writing(root, node.settings.limits.max_depth)?;
    let all = stored::definitions(&*node.api.store.snapshot()?);
    let mut described = all.clone();
    described.retain(|key, stored| {
        !(key.is_metadata() && stored.body.is_empty()) || existing.definitions.contains_key(key)
    });
    let written = folder::render(&described, &BTreeMap::new(), &existing, format)?;
    folder::write(root, &written)?;

    let gone = existing.definitions.iter().filter(|(key, _)| !all.contains_key(key));
    let gone: Vec<_> = gone.filter_map(|(_, known)| known.source.as_ref()).collect();
    let names = gone.iter().map(|source| source.relative.clone()).collect();
    if prune {
        for source in &gone {
            fs::remove_file(root.join(&source.relative))
                .with_context(|| format!("cannot delete {}", source.file))?;
        }
    }
    let (stale, removed) = if prune { (Vec::new(), names) } else { (names, Vec::new()) };
    Ok(Exported { unchanged: described.len() - written.len(), written, stale, removed })
}
