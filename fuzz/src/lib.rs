//! What must hold of each parser, whatever its input.
//!
//! The parsers are private to Docent, so their files are compiled into this crate.

#[path = "../../src/base"]
mod base {
    pub mod document;
    pub mod ejson;
    pub mod error;
    pub mod ids;
    pub mod lossy;
    pub mod namespace;
    pub mod nearest;
    pub mod raw;
    pub mod urls;
}
#[path = "../../src/config"]
mod config {
    pub mod mount;
}
#[path = "../../src/model/predicate.rs"]
mod predicate;
#[path = "../../src/request"]
mod request {
    pub mod file;
    pub mod form;
    pub mod http;
    pub mod id;
    pub mod route;
}

use base::ejson::{self, JsonMode};
use base::namespace::Namespace;
use base::urls::{encode, parse_query};
use config::mount::Mount;
use request::http::HttpRequest;
use request::id::render_id;
use request::route::{Place, Route, Target};

const MAX_DEPTH: usize = 100;

/// What parses can be written in every mode, and reads back the same from the exact one.
pub fn json(text: &str) {
    let Ok(value) = ejson::parse(text, MAX_DEPTH) else { return };
    for mode in
        [JsonMode::Standard, JsonMode::Relaxed, JsonMode::Canonical, JsonMode::Legacy, JsonMode::Agent]
    {
        let written = ejson::to_json(&value, mode);
        assert!(serde_json::from_str::<serde::de::IgnoredAny>(&written).is_ok(), "{written}");
    }
    let exact = ejson::to_json(&value, JsonMode::Exact);
    // Wrappers add levels.
    let again = ejson::parse(&exact, 2 * MAX_DEPTH).unwrap_or_else(|error| panic!("{exact}: {error}"));
    assert_eq!(ejson::to_json(&again, JsonMode::Canonical), ejson::to_json(&value, JsonMode::Canonical));
}

/// Parentheses around a predicate do not change it.
pub fn predicate(text: &str) {
    if let Ok(parsed) = predicate::parse(text, MAX_DEPTH, &Ok) {
        assert_eq!(predicate::parse(&format!("({})", text.trim()), MAX_DEPTH + 1, &Ok).ok(), Some(parsed));
    }
}

/// A path that parses is rendered as one with the same meaning, and an id never names anything but a document.
pub fn url(text: &str) {
    let (path, query) = text.split_once('?').unwrap_or((text, ""));
    let templated =
        r#"[{"what": "/t_{name}/{*}", "where": "/api/{name}/{*}"}, {"what": "/shop/items", "where": "/"}]"#;
    for mounts in [vec![Mount::everything()], serde_json::from_str(templated).expect("the mounts are valid")]
    {
        let Ok(route) = Route::parse(path, &mounts) else { continue };
        assert_eq!(Route::parse(&route.path(), &mounts).ok().as_ref(), Some(&route));
    }
    if let Ok(parameters) = parse_query(query) {
        let mut request = HttpRequest::new(http::Method::GET, "/");
        request.query = parameters;
        assert_eq!(parse_query(&request.query_string()).ok(), Some(request.query));
    }
    if let Some((segment, _)) = render_id(&text.into()) {
        let route = Route::parse(&format!("/db/coll/{}", encode(&segment)), &[Mount::everything()]);
        assert_eq!(
            route.ok().map(|route| route.target),
            Some(Target::Collection(Namespace::new("db", "coll"), Place::Document(segment)))
        );
    }
}
