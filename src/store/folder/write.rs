//! Writes definitions into a folder, touching only the files that differ.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use bson::Document;
use serde::Serialize;

use super::definition::Id;
use super::diff::diff;
use super::{Definitions, Folder, Format, Key, META, section_of};
use crate::base::namespace::SCHEMAS;

const MAX_STEM_CHARS: usize = 100;

/// The content of one definition's file, ready to write.
#[derive(Debug, Serialize)]
pub(crate) struct RenderedFile {
    /// Its path within the folder.
    pub file: String,
    pub definition: Key,
    #[serde(skip)]
    pub text: String,
}

/// The files that `existing` needs in order to hold `definitions`. One that it has keeps its name and format.
pub(crate) fn render(
    definitions: &Definitions,
    comments: &BTreeMap<Key, Vec<String>>,
    existing: &Folder,
    format: Format,
) -> Result<Vec<RenderedFile>> {
    let sources = existing.definitions.values().filter_map(|known| known.source.as_ref());
    // Some file systems ignore case.
    let mut taken: HashSet<String> = sources
        .filter_map(|source| Format::of_file(&source.relative))
        .map(|(stem, _)| stem.to_lowercase())
        .collect();
    let mut files = Vec::new();
    for (key, definition) in definitions {
        let known = existing.definitions.get(key);
        if known.is_some_and(|known| diff(&known.body, &definition.body).is_empty()) {
            continue;
        }
        let file = match known.and_then(|known| known.source.as_ref()) {
            Some(source) => source.relative.clone(),
            None => format!("{}.{}", free_stem(key, &mut taken), format.extension()),
        };
        let (stem, format) = Format::of_file(&file).context("a file has no format")?;
        let mut document = Document::new();
        if let Some(Id(id)) = id_of(key)
            && id.as_str() != stem.rsplit('/').next()
        {
            document.insert("_id", id);
        }
        document.extend(definition.body.clone());
        let text = format.print(document, comments.get(key).map_or(&[], Vec::as_slice))?;
        files.push(RenderedFile { file, definition: key.clone(), text });
    }
    Ok(files)
}

/// Stores `files` under `root`. Each is replaced whole or not at all.
pub(crate) fn write(root: &Path, files: &[RenderedFile]) -> Result<()> {
    files.iter().try_for_each(|RenderedFile { file, text, .. }| write_file(root, file, text))
}

pub(super) fn write_file(root: &Path, file: &str, text: &str) -> Result<()> {
    let path = root.join(file);
    let store = || {
        let folder = path.parent().unwrap_or(root);
        fs::create_dir_all(folder)?;
        // `File::create` gives the usual permissions, where a temporary file is private.
        let mut draft = tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
        draft.write_all(text.as_bytes())?;
        draft.persist(&path).map(drop).map_err(|failure| failure.error)
    };
    store().with_context(|| format!("cannot write {}", path.display()))
}

/// The file that a new definition would get.
pub(crate) fn usual_file(key: &Key) -> String {
    format!("{}.{}", free_stem(key, &mut HashSet::new()), Format::default().extension())
}

fn id_of(key: &Key) -> Option<Id> {
    match key {
        Key::Collection(ns) => Some(Id(ns.coll.as_str().into())),
        _ => key.id().cloned(),
    }
}

fn free_stem(key: &Key, taken: &mut HashSet<String>) -> String {
    let section = section_of(key);
    let Some(id) = id_of(key) else { return format!("{section}/{META}") };
    let folder = if matches!(key, Key::Schema { .. }) { format!("{section}/{SCHEMAS}") } else { section };
    free_stem_in(&folder, &id.to_string(), taken)
}

/// A path without extension that is safe on any file system, whatever the name holds.
pub(super) fn free_stem_in(folder: &str, name: &str, taken: &mut HashSet<String>) -> String {
    let safe = |c: char| if c.is_ascii_alphanumeric() || "-_.".contains(c) { c } else { '-' };
    let name: String = name.chars().take(MAX_STEM_CHARS).map(safe).collect();
    let mut name = name.trim_start_matches('.');
    if name.is_empty() || name.eq_ignore_ascii_case(META) {
        name = "unnamed";
    }
    let first = format!("{folder}/{name}");
    let mut stem = first.clone();
    for number in 2.. {
        if taken.insert(stem.to_lowercase()) {
            break;
        }
        stem = format!("{first}-{number}");
    }
    stem
}
