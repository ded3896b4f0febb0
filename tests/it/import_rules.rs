//! The layers of `docs/architecture.md`, as an allow-list: what each may import, and no circles inside one.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

/// A layer may import from those before it.
const LAYERS: [&str; 10] =
    ["base", "config", "request", "model", "store", "access", "exec", "api", "agent", "edge"];

/// The only places that may use each of these crates, or parts of one.
const USERS_OF_CRATES: &[(&str, &[&str])] = &[
    ("axum", &["agent::mcp", "edge"]),
    ("hyper", &["edge"]),
    ("hyper_util", &["edge"]),
    ("tower", &["edge"]),
    ("rmcp", &["agent::mcp"]),
    ("reqwest", &["access::auth", "exec::embedder", "exec::engine", "edge::cli"]),
    (
        "http",
        &[
            "base::metrics",
            "request",
            "model::permission",
            "model::graphql",
            "access",
            "api",
            "agent",
            "edge",
        ],
    ),
    ("bson", &["base", "request", "model", "store", "access", "exec", "api", "agent::catalog", "edge"]),
    ("mongodb", &["store", "access::auth", "exec", "edge"]),
    ("mongodb::options", &["request::operation", "store", "exec", "api", "edge"]),
    (
        "tokio",
        &[
            "base::heavy",
            "base::shares",
            "model::graphql",
            "store",
            "access::auth",
            "exec",
            "api",
            "agent::mcp",
            "edge",
        ],
    ),
];

/// Modules that may import less than their layer allows: only these.
const NARROWER: &[(&str, &[&str])] = &[
    ("base::ejson", &["base::lossy", "base::raw"]),
    ("base::raw", &["base::lossy"]),
    ("access::auth", &["base", "config", "store"]),
    (
        "agent::mcp",
        &["base", "config", "request::description", "request::id", "request::outcome", "access::auth"],
    ),
];

/// A path that a module's code names.
#[derive(Debug)]
struct Import {
    /// Such as `exec::engine`.
    module: String,
    /// A layer and its module, or another crate and its first item.
    target: String,
    is_own: bool,
    file: PathBuf,
}

fn is_within(path: &str, ancestor: &str) -> bool {
    path.strip_prefix(ancestor).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
}

fn source_root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

fn source_files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| source_files(&entry.unwrap().path())).collect(),
        Err(_) if path.extension().is_some_and(|extension| extension == "rs") => vec![path.to_owned()],
        Err(_) => Vec::new(),
    }
}

/// Every path in `code`, with groups such as `a::{b, c}` spelt out.
fn paths_in(code: &str) -> Vec<String> {
    let (group, path) =
        (Regex::new(r"([\w:]+::)\{([^{}]*)\}").unwrap(), Regex::new(r"\b\w+(::\w+)+").unwrap());
    let mut code = code.to_owned();
    while group.is_match(&code) {
        let spelt = |found: &regex::Captures<'_>| {
            Vec::from_iter(found[2].split(',').map(|item| format!("{}{}", &found[1], item.trim()))).join(",")
        };
        code = group.replace_all(&code, spelt).into_owned();
    }
    path.find_iter(&code).map(|found| found.as_str().to_owned()).collect()
}

fn imports_of(file: &Path) -> Vec<Import> {
    let relative = file.strip_prefix(source_root()).unwrap().with_extension("");
    let place: Vec<&str> =
        relative.iter().map(|part| part.to_str().unwrap()).filter(|part| *part != "mod").collect();
    let text = fs::read_to_string(file).unwrap();
    // In a file's own tests, `super` is the file.
    let text = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code = Vec::from_iter(text.lines().filter(|line| !line.trim_start().starts_with("//"))).join("\n");
    let import = |path: String| {
        let parts: Vec<&str> = path.split("::").collect();
        let supers = parts.iter().take_while(|part| **part == "super").count();
        let (full, is_own) = match parts[0] {
            "crate" => (parts[1..].to_vec(), true),
            "super" => ([&place[..place.len() - supers], &parts[supers..]].concat(), true),
            _ => (parts, false),
        };
        let first_two = |parts: &[&str]| parts[..parts.len().min(2)].join("::");
        Import { module: first_two(&place), target: first_two(&full), is_own, file: file.to_owned() }
    };
    paths_in(&code).into_iter().map(import).collect()
}

fn imports() -> Vec<Import> {
    LAYERS
        .iter()
        .flat_map(|layer| source_files(&source_root().join(layer)))
        .flat_map(|file| imports_of(&file))
        .collect()
}

fn is_allowed(Import { module, target, is_own, .. }: &Import) -> bool {
    if !is_own {
        let rule = USERS_OF_CRATES.iter().rfind(|(name, _)| is_within(target, name));
        return rule.is_none_or(|(_, users)| users.iter().any(|user| is_within(module, user)));
    }
    let height = |path: &str| LAYERS.iter().position(|layer| is_within(path, layer));
    let narrower = NARROWER.iter().find(|(narrow, _)| module == narrow);
    target == module
        || (height(target).is_some()
            && height(target) <= height(module)
            && narrower.is_none_or(|(_, allowed)| allowed.iter().any(|place| is_within(target, place))))
}

/// The modules that are left once every one that imports none of the others is taken away, again and again.
fn in_circles(imports: &[Import]) -> BTreeMap<&str, BTreeSet<&str>> {
    let mut graph: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for import in imports.iter().filter(|import| import.is_own && import.target != import.module) {
        graph.entry(&import.module).or_default().insert(&import.target);
    }
    while let Some((&leaf, _)) =
        graph.iter().find(|(_, targets)| !targets.iter().any(|target| graph.contains_key(target)))
    {
        graph.remove(leaf);
    }
    graph
}

#[test]
fn the_source_folder_holds_only_the_layers() {
    let names =
        fs::read_dir(source_root()).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let expected = LAYERS.into_iter().chain(["lib.rs", "main.rs"]).map(str::to_owned);
    assert_eq!(BTreeSet::from_iter(names), BTreeSet::from_iter(expected));
    for layer in LAYERS {
        let root = fs::read_to_string(source_root().join(layer).join("mod.rs")).unwrap();
        assert!(!root.contains("use "), "a re-export in `{layer}` would hide which module is imported");
    }
}

#[test]
fn each_module_imports_only_what_it_may() {
    let breaches = imports().into_iter().filter(|import| !is_allowed(import));
    let breaches: BTreeSet<_> =
        breaches.map(|import| format!("{}: {}", import.file.display(), import.target)).collect();
    assert!(breaches.is_empty(), "{breaches:#?}");
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let imports = imports();
    assert_eq!(in_circles(&imports), BTreeMap::new());
}

#[test]
fn the_scan_sees_imports_that_are_there() {
    let imports = imports();
    for (module, name) in [
        ("exec::engine", "mongodb"),
        ("agent::mcp", "rmcp"),
        ("access::acl", "access::auth"),
        ("api::routing", "api::management"),
    ] {
        assert!(
            imports.iter().any(|import| import.module == module && is_within(&import.target, name)),
            "{module} uses {name}"
        );
    }
}

#[test]
fn the_rules_refuse_what_breaks_them() {
    let import = |module: &str, target: &str, is_own| Import {
        module: module.into(),
        target: target.into(),
        is_own,
        file: PathBuf::new(),
    };
    assert!(!is_allowed(&import("model::block", "store::cluster", true)));
    assert!(!is_allowed(&import("agent::mcp", "model::snapshot", true)));
    assert!(!is_allowed(&import("exec::engine", "http::StatusCode", false)));
    assert!(!is_allowed(&import("api::actions", "mongodb::Client", false)));
    let circle = [import("api::a", "api::b", true), import("api::b", "api::a", true)];
    assert_eq!(in_circles(&circle).len(), 2);
}
