//! The `users` of a catalog folder. Each file is a user's document, with the hashes of their keys.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result};
use bson::{Bson, DateTime, Document, doc};

use super::read::{contents, entries, shown};
use super::write::{free_stem_in, write_file};
use super::{Finding, Format, SourceFile, USERS};
use crate::base::ejson::dates;
use crate::model::problem::Problem;
use crate::model::problem::{Problems, Reader};
use crate::store::records::ApiKey;

const KEYS: &str = "keys";
const ADVICE: &str =
    "Mend it as docs/catalog.md describes. `docent user add` and `docent key create` write these files.";

/// One user, and the file that they were read from.
#[derive(Clone, Debug)]
pub(crate) struct FolderUser {
    /// As the users collection would hold it.
    pub document: Document,
    pub keys: Vec<ApiKey>,
    pub source: Option<SourceFile>,
}

/// The users of a folder, by name.
#[derive(Debug, Default)]
pub(crate) struct Users {
    pub by_name: BTreeMap<String, FolderUser>,
    /// The faults of the files that were left out.
    pub findings: Vec<Finding>,
}

impl Users {
    pub fn read(root: &Path, max_depth: usize) -> Result<Self> {
        let mut users = Self::default();
        if !root.join(USERS).is_dir() {
            return Ok(users);
        }
        for name in entries(&root.join(USERS))? {
            let Some((stem, format)) = Format::of_file(&name) else { continue };
            let relative = format!("{USERS}/{name}");
            let file = shown(root, &relative);
            match contents(&root.join(&relative)).map(|bytes| format.parse(&bytes, max_depth)) {
                Ok(Ok((body, text))) => {
                    users.add(stem, body, SourceFile { file, relative, text: text.into() })
                }
                Ok(Err(fault)) => {
                    users.findings.push(Finding::in_file(
                        &file,
                        Some(fault.line),
                        fault.cause,
                        format.advice(),
                    ));
                }
                Err(error) => {
                    users.findings.push(Finding::in_file(&file, None, error, "Mend or remove the file."))
                }
            }
        }
        Ok(users)
    }

    pub fn keys(&self) -> impl Iterator<Item = &ApiKey> {
        self.by_name.values().flat_map(|user| &user.keys)
    }

    fn add(&mut self, stem: &str, mut body: Document, source: SourceFile) {
        let mut problems = Problems::default();
        let reader = &mut Reader::new(&body, &mut problems);
        let name = reader.text("_id").unwrap_or(stem).to_owned();
        if self.by_name.contains_key(&name) {
            reader.error("_id", format_args!("the user `{name}` has another file too"));
        }
        reader.require("roles").texts("roles");
        if reader.text("password").is_some_and(|hash| hash.parse::<bcrypt::HashParts>().is_err()) {
            reader.error("password", "must be a bcrypt hash, not the password itself");
        }
        let mut ids: HashSet<String> = self.keys().map(|key| key.id.clone()).collect();
        let keys = reader.each(KEYS, |entry| {
            let key = read_key(entry, &name)?;
            if !ids.insert(key.id.clone()) {
                entry.error("id", "is also the id of another key");
            }
            Some(key)
        });
        if problems.errors().next().is_some() {
            let place = |problem: &Problem| {
                Finding::in_file(&source.file, Some(source.line_of(&problem.path)), problem, ADVICE)
            };
            return self.findings.extend(problems.errors().map(place));
        }
        body.remove(KEYS);
        let mut document = doc! { "_id": &name };
        document.extend(body);
        self.by_name.insert(name, FolderUser { document, keys, source: Some(source) });
    }

    /// Writes the file of `user`. Of one that is there, the format and the opening comments stay.
    pub fn write(&self, root: &Path, user: &FolderUser) -> Result<()> {
        let name = user.document.get_str("_id")?;
        let file = match &user.source {
            Some(source) => source.relative.clone(),
            None => {
                let sources = self.by_name.values().filter_map(|known| known.source.as_ref());
                let stems = sources.filter_map(|source| Format::of_file(&source.relative));
                let mut taken = stems.map(|(stem, _)| stem.to_lowercase()).collect();
                format!("{}.{}", free_stem_in(USERS, name, &mut taken), Format::default().extension())
            }
        };
        let (stem, format) = Format::of_file(&file).context("a file has no format")?;
        let mut body = user.document.clone();
        if stem == format!("{USERS}/{name}") {
            body.remove("_id");
        }
        if !user.keys.is_empty() {
            body.insert(KEYS, Vec::from_iter(user.keys.iter().map(entry_of)));
        }
        let lines = user.source.iter().flat_map(|source| source.text.lines());
        let comments: Vec<String> =
            lines.map_while(|line| Some(line.strip_prefix('#')?.trim().to_owned())).collect();
        write_file(root, &file, &format.print(body, &comments)?)
    }
}

fn read_key(entry: &mut Reader<'_, '_>, user: &str) -> Option<ApiKey> {
    entry.only(&["id", "hash", "label", "read_only", "mcp_only", "created_at", "expires_at"]);
    let date = |value: &Bson| value.as_datetime().copied().or_else(|| dates::parse(value.as_str()?));
    let (id, hash) = (entry.require("id").text("id"), entry.require("hash").text("hash"));
    Some(ApiKey {
        user: user.to_owned(),
        label: entry.text("label").map(str::to_owned),
        read_only: entry.flag("read_only").unwrap_or(false),
        mcp_only: entry.flag("mcp_only").unwrap_or(false),
        created_at: entry.typed("created_at", "a date", date).unwrap_or(DateTime::from_millis(0)),
        expires_at: entry.typed("expires_at", "a date", date),
        id: id?.to_owned(),
        hash: hash?.to_owned(),
    })
}

fn entry_of(key: &ApiKey) -> Document {
    let fields = doc! {
        "id": &key.id,
        "hash": &key.hash,
        "label": &key.label,
        "read_only": key.read_only,
        "mcp_only": key.mcp_only,
        "created_at": dates::format(key.created_at),
        "expires_at": key.expires_at.and_then(dates::format),
    };
    fields.into_iter().filter(|(_, value)| !matches!(value, Bson::Null | Bson::Boolean(false))).collect()
}
