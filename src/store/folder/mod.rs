//! Definitions as a folder of YAML or JSON files.
//!
//! ```text
//! databases/DB/_meta.yaml          a database's metadata
//! databases/DB/COLLECTION.yaml     a collection's metadata
//! databases/DB/_schemas/ID.yaml    a JSON Schema
//! apps/ID.yaml                     a GraphQL app
//! permissions/ID.yaml              a permission
//! users/NAME.yaml                  a user and the hashes of their keys, which only `--catalog` reads
//! ```

mod definition;
mod diff;
mod finding;
mod locate;
mod read;
pub(crate) mod stored;
mod syntax;
mod users;
mod write;

use std::collections::BTreeSet;
use std::sync::Arc;

pub(crate) use definition::{Definition, Definitions, Id, Key};
pub(crate) use diff::{Edit, diff};
pub(crate) use finding::Finding;
pub(crate) use syntax::Format;
pub(crate) use users::{FolderUser, Users};
pub(crate) use write::{RenderedFile, render, usual_file, write};

const DATABASES: &str = "databases";
const APPS: &str = "apps";
const PERMISSIONS: &str = "permissions";
const USERS: &str = "users";
/// The subfolders that a catalog is read from.
pub(crate) const CATALOG_SECTIONS: [&str; 4] = [DATABASES, APPS, PERMISSIONS, USERS];
/// The name of a database's own file. The URL grammar reserves it, so no collection has it.
const META: &str = "_meta";

/// What a folder holds.
#[derive(Debug, Default)]
pub(crate) struct Folder {
    pub definitions: Definitions,
    /// The files that could not be read.
    pub findings: Vec<Finding>,
    /// Its `apps`, `permissions` and `databases/DB` folders, even those with no definition.
    sections: BTreeSet<String>,
}

impl Folder {
    /// Whether this folder has the subfolder where `key` belongs. Only then may `--prune` remove it.
    pub fn covers(&self, key: &Key) -> bool {
        self.sections.contains(&section_of(key))
    }

    /// Whether this folder has a `permissions` subfolder.
    pub fn covers_permissions(&self) -> bool {
        self.sections.contains(PERMISSIONS)
    }
}

fn section_of(key: &Key) -> String {
    match (key, key.db()) {
        (_, Some(db)) => format!("{DATABASES}/{db}"),
        (Key::App(_), None) => APPS.to_owned(),
        (_, None) => PERMISSIONS.to_owned(),
    }
}

/// The file that a definition was read from.
#[derive(Clone, Debug)]
pub(crate) struct SourceFile {
    /// Its path, as the operator would type it.
    pub file: String,
    /// Its path within the folder.
    pub relative: String,
    text: Arc<str>,
}

impl SourceFile {
    /// The line of a JSON path, or of its nearest ancestor.
    pub fn line_of(&self, path: &str) -> usize {
        locate::line_of(&self.text, path)
    }
}
