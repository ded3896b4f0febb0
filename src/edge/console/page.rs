//! What every page shares: its request, its frame, and ways of writing links, JSON and times.

use std::sync::Arc;

use askama::Template;
use askama::filters::{Safe, escape};
use axum::response::{Html, IntoResponse, Response};
use http::StatusCode;
use serde::Serialize;

use super::session::Session;
use crate::access::auth::Principal;
use crate::base::ejson::dates;
use crate::base::error::{Error, Result};
use crate::base::urls::{encode, parse_query};
use crate::edge::node::Node;

/// The pages in the navigation bar: address and title.
const SECTIONS: [(&str, &str); 4] =
    [("./", "Cluster"), ("view-as", "View as"), ("keys", "API keys"), ("audit", "Audit log")];

/// A request by a signed-in operator.
pub(super) struct Visit {
    pub node: Arc<Node>,
    pub session: Session,
    pub operator: Principal,
    pub fields: Fields,
}

impl Visit {
    /// The frame of a page under the navigation entry whose address is `section`.
    pub fn frame(&self, section: &'static str) -> Frame {
        Frame {
            section,
            operator: Some(self.operator.name().to_owned()),
            csrf: self.session.form_token().to_owned(),
            read_only: self.node.settings.read_only,
        }
    }
}

/// A query string, or a posted form.
pub(super) struct Fields(Vec<(String, String)>);

impl Fields {
    pub fn parse(encoded: &[u8]) -> Result<Self> {
        parse_query(std::str::from_utf8(encoded).map_err(|_| Error::invalid("The form is not UTF-8"))?)
            .map(Self)
    }

    /// Empty if it is absent.
    pub fn text(&self, name: &str) -> &str {
        self.0.iter().find(|(given, _)| given == name).map_or("", |(_, value)| value)
    }

    pub fn given(&self, name: &str) -> Option<&str> {
        let value = self.text(name);
        if value.is_empty() { None } else { Some(value) }
    }

    pub fn has(&self, name: &str) -> bool {
        self.given(name).is_some()
    }
}

/// What the layout shows around a page.
#[derive(Default)]
pub(super) struct Frame {
    pub section: &'static str,
    pub operator: Option<String>,
    pub csrf: String,
    pub read_only: bool,
}

impl Frame {
    /// Each entry's address and title, and whether it is the current one.
    pub fn navigation(&self) -> [(&'static str, &'static str, bool); 4] {
        SECTIONS.map(|(address, title)| (address, title, address == self.section))
    }
}

#[derive(Template)]
#[template(path = "failure.html")]
struct FailurePage<'a> {
    frame: Frame,
    title: &'a str,
    error: &'a Error,
}

pub(super) fn failure(frame: Frame, error: &Error) -> Response {
    let title = error.status().canonical_reason().unwrap_or("Error");
    render_with(error.status(), &FailurePage { frame, title, error }).into_response()
}

pub(super) fn render(page: &impl Template) -> Result<Response> {
    render_with(StatusCode::OK, page)
}

pub(super) fn render_with(status: StatusCode, page: &impl Template) -> Result<Response> {
    Ok((status, Html(page.render().map_err(Error::internal)?)).into_response())
}

/// The relative address of a page. Empty parameters are left out.
pub(super) fn link(page: &str, parameters: &[(&str, &str)]) -> String {
    let given = parameters.iter().filter(|(_, value)| !value.is_empty());
    let query: Vec<String> = given.map(|(name, value)| format!("{name}={}", encode(value))).collect();
    if query.is_empty() { page.to_owned() } else { format!("{page}?{}", query.join("&")) }
}

/// A message as HTML, with what it has in backticks as code.
pub(super) fn prose(message: impl ToString) -> Safe<String> {
    let Ok(escaped) = escape(message.to_string(), askama::filters::Html);
    let escaped = escaped.to_string();
    let parts: Vec<&str> = escaped.split('`').collect();
    let marked = parts.chunks(2).enumerate().map(|(index, pair)| match pair {
        [text, code] if 2 * index + 2 < parts.len() => format!("{text}<code>{code}</code>"),
        _ => pair.join("`"),
    });
    Safe(marked.collect())
}

pub(super) fn pretty(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).unwrap_or_default()
}

/// In UTC, to the second.
pub(super) fn moment(at: bson::DateTime) -> String {
    dates::format(at).unwrap_or_default().chars().take(19).collect::<String>().replace('T', " ")
}
