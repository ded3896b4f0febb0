//! Signing in and out.

use askama::Template;
use axum::response::{IntoResponse, Redirect, Response};
use http::StatusCode;
use http::header::SET_COOKIE;
use http::request::Parts;

use super::page::{Fields, Frame, Visit, render, render_with};
use super::session::Session;
use crate::base::error::{ErrorCase, Result};
use crate::edge::node::Node;

#[derive(Default, Template)]
#[template(path = "sign_in.html")]
struct SignInPage<'a> {
    frame: Frame,
    user: &'a str,
    refusal: Option<String>,
}

pub(super) fn show() -> Result<Response> {
    render(&SignInPage::default())
}

pub(super) async fn submit(node: &Node, parts: &Parts, fields: &Fields) -> Result<Response> {
    let (user, root_role) = (fields.text("user"), &node.settings.auth.root_role);
    let checked =
        node.api.authenticator.by_password(user, fields.text("password"), node.client_address(parts));
    let (status, refusal) = match checked.await {
        Ok(operator) if operator.has_role(root_role) => {
            tracing::info!(user, "signed in to the console");
            return Ok(([(SET_COOKIE, Session::start(node, &operator)?)], Redirect::to("./")).into_response());
        }
        Ok(_) => (StatusCode::FORBIDDEN, format!("The console is for users with the role {root_role}.")),
        Err(error) if error.is(&ErrorCase::Unauthenticated) => {
            (StatusCode::FORBIDDEN, "The user or the password is wrong.".to_owned())
        }
        Err(error) => (error.status(), error.to_string()),
    };
    render_with(status, &SignInPage { frame: Frame::default(), user, refusal: Some(refusal) })
}

pub(super) async fn sign_out(visit: &Visit) -> Result<Response> {
    Ok(([(SET_COOKIE, visit.session.end(&visit.node).await?)], Redirect::to("sign-in")).into_response())
}
