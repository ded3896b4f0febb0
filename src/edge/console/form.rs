//! How every form is answered, so that each survives a double click, a reload and a failure.
//!
//! - What a form does can be done twice with the effect of once, and the second time also counts as success.
//! - It then redirects, with [`done`]. Its notice travels in a cookie, and is shown once.
//! - If anything fails, [`unsent`] shows the cause with all that was typed, and offers to send that again.

use askama::Template;
use axum::response::{IntoResponse, Redirect, Response};
use http::StatusCode;
use http::header::SET_COOKIE;
use serde::{Deserialize, Serialize};

use super::page::{Fields, Frame, Page, Sent, Visit, render_with};
use super::session::{Session, cookie, cookies_named};
use crate::base::crypto::{Digest, digest};
use crate::base::error::{Error, ErrorCode, Result};
use crate::edge::node::Node;

const COOKIE_NAME: &str = "docent_notice";
const LIFETIME_SECONDS: i64 = 60;
/// Keeps a notice within the size of a cookie.
const MAX_NOTICE_BYTES: usize = 2000;
/// The fields that a person types text into, with their labels. The others are only passed on.
const TYPED: [(&str, &str); 5] = [
    ("description", "Description"),
    ("rest", "Other fields, in JSON"),
    ("args", "Arguments, in JSON"),
    ("label", "Label"),
    ("reason", "Reason"),
];

/// What a form has done.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Notice {
    pub text: String,
    /// Something to copy, which no other page shows.
    pub secret: Option<String>,
    /// Whether it fell short of what the person will have hoped for.
    pub is_warning: bool,
}

impl Notice {
    pub fn new(text: impl Into<String>) -> Self {
        let mut text = text.into();
        text.truncate(text.floor_char_boundary(MAX_NOTICE_BYTES));
        Self { text, secret: None, is_warning: false }
    }

    /// The one that was left for this page in this session.
    pub fn for_page(node: &Node, session: &Session, sent: &Sent) -> Option<Self> {
        let mut sealed = cookies_named(&sent.parts.headers, COOKIE_NAME).filter(|_| !sent.is_post);
        sealed.find_map(|token| node.sealer.open(&binding(session, sent.page), token))
    }
}

fn binding(session: &Session, page: Page) -> Digest {
    digest(&[b"console notice", session.form_token().as_bytes(), page.address().as_bytes()])
}

/// Ends a form that has had its effect.
pub(super) fn done(
    visit: &Visit,
    page: Page,
    parameters: &[(&str, &str)],
    notice: &Notice,
) -> Result<Response> {
    let sealed = visit.node.sealer.seal(&binding(&visit.session, page), notice)?;
    let cookie = cookie(&visit.node, COOKIE_NAME, &sealed, LIFETIME_SECONDS);
    Ok(([(SET_COOKIE, cookie)], Redirect::to(&page.link(parameters))).into_response())
}

/// Keeps a reload from showing the visit's notice again.
pub(super) fn forget_notice(visit: &Visit, response: &mut Response) {
    if visit.notice.is_some()
        && let Ok(removal) = cookie(&visit.node, COOKIE_NAME, "", 0).try_into()
    {
        response.headers_mut().append(SET_COOKIE, removal);
    }
}

#[derive(Template)]
#[template(path = "unsent.html")]
struct UnsentPage<'a> {
    frame: Frame,
    title: &'static str,
    page: Page,
    /// Absent where only the session was missing.
    error: Option<&'a Error>,
    csrf: &'a str,
    fields: &'a Fields,
}

impl UnsentPage<'_> {
    fn passed_on(&self) -> Vec<(&str, &str)> {
        let is_typed = |name: &str| TYPED.iter().any(|(typed, _)| *typed == name);
        self.fields.pairs().filter(|(name, _)| *name != "csrf" && !is_typed(name)).collect()
    }
}

/// The name, the label and the text of each field that was typed into.
pub(super) fn typed(fields: &Fields) -> Vec<(&'static str, &'static str, &str)> {
    TYPED.iter().filter_map(|(name, label)| Some((*name, *label, fields.given(name)?))).collect()
}

/// What has not happened while the form of `page` is unsent.
pub(super) fn left_undone(page: Page) -> &'static str {
    match page {
        Page::Block => "The block is not saved",
        Page::Keys => "No key was created",
        Page::Revoke => "The key is not revoked",
        Page::Approval => "The request is not decided",
        Page::Record => "The write is not undone",
        Page::SignOut => "You are still signed in",
        _ => "It was not run",
    }
}

/// The page for a form of `page` that did not have its effect, or is not known to have had it.
pub(super) fn unsent(
    frame: Frame,
    session: &Session,
    page: Page,
    fields: &Fields,
    error: Option<&Error>,
) -> Response {
    let is_unknown = error.is_some_and(|error| error.code() == ErrorCode::OutcomeUnknown);
    let title = if is_unknown { "It may or may not be done" } else { left_undone(page) };
    // The hint for an unknown outcome is for agents. A form is always safe to send again.
    let without_hint = error.filter(|_| is_unknown).map(|error| Error::new(error.code(), error.message()));
    let error = without_hint.as_ref().or(error);
    // A 401 would need a challenge, and the browser would open its own dialog.
    let status = match error.map_or(StatusCode::OK, Error::status) {
        StatusCode::UNAUTHORIZED => StatusCode::FORBIDDEN,
        status => status,
    };
    render_with(status, &UnsentPage { frame, title, page, error, csrf: session.form_token(), fields })
        .into_response()
}

/// The error of a write to one of Docent's own collections, which may have been stored all the same.
pub(super) fn perhaps_stored(error: Error) -> Error {
    if matches!(error.code(), ErrorCode::Timeout | ErrorCode::Unavailable) && !error.unsent {
        return Error::new(ErrorCode::OutcomeUnknown, error.to_string());
    }
    error
}
