//! What each module must not know. The table in `docs/architecture.md` gives the reasons.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

const HTTP: &[&str] = &["axum", "hyper", "tower", "crate::server"];
const MCP: &[&str] = &["rmcp", "crate::mcp"];
const DRIVER: &[&str] = &["mongodb", "crate::engine"];

const RULES: &[(&str, &[&[&str]])] = &[
    ("ejson", &[HTTP, MCP, DRIVER, &["http", "tokio"]]),
    ("pipeline", &[HTTP, MCP, DRIVER, &["http", "crate::api", "crate::catalog"]]),
    ("metadata", &[HTTP, MCP, &["crate::auth"]]),
    ("auth", &[MCP, &["crate::acl"]]),
    ("acl", &[HTTP, MCP, DRIVER]),
    ("engine", &[HTTP, MCP, &["crate::api", "crate::catalog"]]),
    ("api", &[MCP, &["crate::catalog"]]),
    ("streams", &[MCP]),
    ("graphql", &[MCP]),
    ("catalog", &[HTTP, &["rmcp", "tokio::net"]]),
    ("mcp", &[DRIVER, &["bson", "crate::metadata", "crate::pipeline"]]),
];

fn source_files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| source_files(&entry.unwrap().path())).collect(),
        Err(_) => Some(path.with_extension("rs")).into_iter().filter(|file| file.is_file()).collect(),
    }
}

/// The first line of a module's code, comments aside, that `pattern` matches.
fn first_match(module: &str, pattern: &str) -> Option<String> {
    let pattern = Regex::new(pattern).unwrap();
    let files = source_files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(module));
    assert!(!files.is_empty(), "there is no module `{module}`");
    files.iter().find_map(|file| {
        let text = fs::read_to_string(file).unwrap();
        let line =
            text.lines().find(|line| !line.trim_start().starts_with("//") && pattern.is_match(line))?;
        Some(format!("{}: {}", file.display(), line.trim()))
    })
}

/// Matches a path that starts with `name`, or a grouped import of the crate's module of that name.
fn use_of(name: &str) -> String {
    match name.strip_prefix("crate::") {
        Some(module) => format!(r"\b(crate|super::super)::(\{{.*)?\b{module}\b"),
        None => format!(r"(^|[^\w:]){name}::"),
    }
}

#[test]
fn modules_know_only_what_they_may() {
    let mut breaches = Vec::new();
    for (module, forbidden) in RULES {
        breaches.extend(forbidden.concat().into_iter().filter_map(|name| first_match(module, &use_of(name))));
    }
    breaches.extend(first_match("ejson", r"\bcrate::").filter(|line| !line.contains("crate::ejson")));
    assert!(breaches.is_empty(), "{breaches:#?}");
}

#[test]
fn the_scan_sees_imports_that_are_there() {
    for (module, name) in [("engine", "mongodb"), ("mcp", "rmcp"), ("acl", "crate::auth")] {
        assert!(first_match(module, &use_of(name)).is_some(), "{module} uses {name}");
    }
}
