//! Reads a folder, from disk or from files held in memory.

use std::collections::btree_map::Entry;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bson::{Bson, Document};

use super::definition::{Definition, Id};
use super::{APPS, DATABASES, Finding, Folder, Format, Key, META, PERMISSIONS, SourceFile};
use crate::base::namespace::{Namespace, SCHEMAS, check_db};
use crate::base::nearest::nearest;

const SECTIONS: [&str; 3] = [DATABASES, APPS, PERMISSIONS];
const LAYOUT: &str = "databases/DB/_meta.yaml, databases/DB/COLLECTION.yaml, databases/DB/_schemas/ID.yaml, \
                      apps/ID.yaml or permissions/ID.yaml";
/// MongoDB's limit for a document.
const MAX_FILE_BYTES: u64 = 16 << 20;
/// Deep enough to notice a misplaced file. It also stops a loop of symbolic links.
const MAX_FOLDER_DEPTH: usize = 5;

impl Folder {
    /// Reads the folder at `root`, which may be empty. A broken file becomes a finding.
    pub fn read_all(root: &Path, max_depth: usize) -> Result<Self> {
        let mut folder = Self::default();
        for name in entries(root)? {
            if SECTIONS.contains(&name.as_str()) {
                folder.visit(root, &name, max_depth)?;
            } else if let Some(meant) = nearest(&name, SECTIONS)
                && root.join(&name).is_dir()
            {
                let fix = format!("Rename it to `{meant}`, or move it out of this folder.");
                folder.findings.push(Finding::in_file(
                    &shown(root, &name),
                    None,
                    "this folder is not read",
                    fix,
                ));
            }
        }
        Ok(folder)
    }

    /// Reads files given by their paths within the folder.
    pub fn from_files<'a>(files: impl IntoIterator<Item = (String, &'a [u8])>, max_depth: usize) -> Self {
        let mut folder = Self::default();
        for (relative, bytes) in files {
            if relative.split('/').next().is_some_and(|section| SECTIONS.contains(&section)) {
                folder.add(&relative, &relative, bytes, max_depth);
            }
        }
        folder
    }

    /// [`Folder::read_all`] for a folder that must not be empty.
    pub fn read(root: &Path, max_depth: usize) -> Result<Self> {
        let folder = Self::read_all(root, max_depth)?;
        let is_empty = folder.sections.is_empty() && folder.findings.is_empty();
        ensure!(!is_empty, "{} holds no definitions. They are kept in {LAYOUT}", root.display());
        Ok(folder)
    }

    /// Reads a folder that is about to be written, and may not exist yet. It must have no broken file.
    pub fn open_for_writing(root: &Path, max_depth: usize) -> Result<Self> {
        fs::create_dir_all(root).with_context(|| format!("cannot create the folder {}", root.display()))?;
        let folder = Self::read_all(root, max_depth)?;
        let broken: String = folder.findings.iter().map(Finding::to_string).collect();
        ensure!(broken.is_empty(), "nothing was written, because the folder has a broken file:\n{broken}");
        Ok(folder)
    }

    fn visit(&mut self, root: &Path, relative: &str, max_depth: usize) -> Result<()> {
        let (path, file) = (root.join(relative), shown(root, relative));
        let segments: Vec<&str> = relative.split('/').collect();
        if path.is_dir() {
            ensure!(segments.len() <= MAX_FOLDER_DEPTH, "{file}: definitions are kept in {LAYOUT}");
            if matches!(segments[..], [APPS | PERMISSIONS] | [DATABASES, _]) {
                self.sections.insert(relative.to_owned());
            }
            for name in entries(&path)? {
                self.visit(root, &format!("{relative}/{name}"), max_depth)?;
            }
        } else if Format::of_file(relative).is_some() {
            match contents(&path) {
                Ok(bytes) => self.add(relative, &file, &bytes, max_depth),
                Err(error) => {
                    self.findings.push(Finding::in_file(&file, None, error, "Mend or remove the file."))
                }
            }
        } else if relative.strip_suffix(".txt").and_then(Format::of_file).is_some() {
            self.findings.push(Finding::in_file(
                &file,
                None,
                "this file is not read",
                "Take `.txt` off its name.",
            ));
        }
        Ok(())
    }

    fn add(&mut self, relative: &str, file: &str, bytes: &[u8], max_depth: usize) {
        let Some((stem, format)) = Format::of_file(relative) else { return };
        let (body, text) = match format.parse(bytes, max_depth) {
            Ok(parsed) => parsed,
            Err(fault) => {
                let fix = format.advice();
                return self.findings.push(Finding::in_file(file, Some(fault.line), fault.cause, fix));
            }
        };
        let source = SourceFile { file: file.to_owned(), relative: relative.to_owned(), text: text.into() };
        let key = match key_of(stem, &body) {
            Ok(key) => key,
            Err(cause) => {
                let fix = format!("Name the file {LAYOUT}.");
                return self.findings.push(Finding::in_file(file, Some(source.line_of("_id")), cause, fix));
            }
        };
        let definition = Definition::new(&key, body);
        match self.definitions.entry(key) {
            Entry::Vacant(place) => drop(place.insert(Definition { source: Some(source), ..definition })),
            Entry::Occupied(taken) => {
                let first = taken.get().source.as_ref().map_or("", |source| &source.file);
                let message = format!("{} is also defined in {first}", taken.key());
                self.findings.push(Finding::in_file(
                    file,
                    Some(source.line_of("_id")),
                    message,
                    "Keep one of the two.",
                ));
            }
        }
    }
}

/// What the file at `stem` defines. An `_id` in it takes the place of the file's name.
fn key_of(stem: &str, body: &Document) -> Result<Key, String> {
    let id = |name: &str| Id(body.get("_id").cloned().unwrap_or_else(|| name.into()));
    let key = match stem.split('/').collect::<Vec<_>>()[..] {
        [DATABASES, db, META] => Key::Database(db.to_owned()),
        [DATABASES, db, SCHEMAS, name] => Key::Schema { db: db.to_owned(), id: id(name) },
        [DATABASES, db, name] => {
            let Id(Bson::String(stated)) = id(name) else {
                return Err("`_id` must be the collection's name".into());
            };
            // The output of `GET …/_meta`, or the stored document, can be saved as it is.
            let name =
                if stated == META { name } else { stated.strip_prefix("_properties.").unwrap_or(&stated) };
            let ns = Namespace::new(db, name);
            ns.check().map_err(|error| error.to_string())?;
            Key::Collection(ns)
        }
        [APPS, name] => Key::App(id(name)),
        [PERMISSIONS, name] => Key::Permission(id(name)),
        _ => return Err("no definition belongs in this place".into()),
    };
    if let Some(db) = key.db() {
        check_db(db).map_err(|error| error.to_string())?;
    }
    Ok(key)
}

/// The names in a folder, sorted, without the hidden files that editors and file managers leave.
pub(super) fn entries(folder: &Path) -> Result<Vec<String>> {
    let listed = fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let listed = listed.with_context(|| format!("cannot read the folder {}", folder.display()))?;
    let mut names: Vec<String> =
        listed.iter().map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    names.retain(|name| !name.starts_with('.'));
    names.sort();
    Ok(names)
}

pub(super) fn contents(path: &Path) -> Result<Vec<u8>> {
    let metadata = fs::metadata(path)?;
    ensure!(metadata.is_file(), "this is not a regular file");
    ensure!(metadata.len() <= MAX_FILE_BYTES, "the file is larger than 16 MiB");
    Ok(fs::read(path)?)
}

pub(super) fn shown(root: &Path, relative: &str) -> String {
    root.join(relative).display().to_string()
}
