//! Outcomes and errors, as RESTHeart's clients expect them.

use axum::Json;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bson::{Bson, doc};
use http::header::{CONTENT_TYPE, ETAG, IF_NONE_MATCH, LOCATION};
use http::response::Builder;
use http::{HeaderValue, Method, StatusCode};
use serde_json::json;

use crate::api::parameters::bare_etag;
use crate::base::ejson::{JsonMode, to_json};
use crate::base::error::{Error, Result};
use crate::base::urls::encode;
use crate::config::settings::Settings;
use crate::request::http::HttpRequest;
use crate::request::operation::Counting;
use crate::request::outcome::{Data, Defined, Written};
use crate::request::route::{Place, Route, Target, render_id};

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let status = self.status();
        let body = json!({ "http status code": status.as_u16(), "http status description": status.canonical_reason(), "message": self.to_string() });
        let mut response =
            if self.has_http_body() { (status, Json(body)).into_response() } else { status.into_response() };
        if let Some(Ok(etag)) = self.etag().map(HeaderValue::try_from) {
            response.headers_mut().insert(ETAG, etag);
        }
        if status == StatusCode::TOO_MANY_REQUESTS {
            response.headers_mut().insert(http::header::RETRY_AFTER, 1.into());
        }
        response
    }
}

fn with(
    builder: Builder,
    name: impl TryInto<http::HeaderName, Error: Into<http::Error>>,
    value: Option<impl ToString>,
) -> Builder {
    match value.and_then(|value| http::HeaderValue::try_from(value.to_string()).ok()) {
        Some(value) => builder.header(name, value),
        None => builder,
    }
}

fn finish(builder: Builder, status: StatusCode, json: Option<String>) -> Result<Response> {
    let builder = with(builder, CONTENT_TYPE, json.as_ref().map(|_| "application/json"));
    builder.status(status).body(json.map_or_else(Body::empty, Body::from)).map_err(Error::internal)
}

pub(super) fn data(data: Data, request: &HttpRequest) -> Result<Response> {
    // A listing's ETag is its metadata's, and says nothing of its documents.
    let is_unchanged = data.json.starts_with('{')
        && data
            .etag
            .as_deref()
            .is_some_and(|etag| request.header(IF_NONE_MATCH).map(bare_etag) == Some(etag));
    let strategy =
        data.counting.map(|counting| if counting == Counting::Exact { "exact" } else { "estimated" });
    let builder = with(with(Builder::new(), ETAG, data.etag), "x-count-strategy", strategy);
    let builder = with(with(builder, "x-total-count", data.total), "x-next-cursor", data.next_cursor);
    if is_unchanged {
        finish(builder, StatusCode::NOT_MODIFIED, None)
    } else {
        finish(builder, StatusCode::OK, Some(data.json).filter(|json| !json.is_empty()))
    }
}

pub(super) fn graphql(status: StatusCode, json: String) -> Response {
    (status, [(CONTENT_TYPE, "application/graphql-response+json")], json).into_response()
}

pub(super) fn defined(defined: &Defined) -> Result<Response> {
    let (status, etag) = match defined {
        Defined::Created(etag) => (StatusCode::CREATED, *etag),
        Defined::Changed(etag) => (StatusCode::OK, Some(*etag)),
        Defined::Dropped => (StatusCode::NO_CONTENT, None),
    };
    finish(with(Builder::new(), ETAG, etag), status, None)
}

pub(super) fn written(written: Written, request: &HttpRequest, settings: &Settings) -> Result<Response> {
    let route = Route::parse(&request.path, &settings.mounts)?;
    let link = |id: &Bson| {
        let (segment, id_type) = render_id(id)?;
        Some(format!(
            "{}/{}{}",
            route.path().trim_end_matches('/'),
            encode(&segment),
            id_type.map_or(String::new(), |name| format!("?id_type={name}"))
        ))
    };
    let builder = with(Builder::new(), ETAG, written.etag);
    let is_batch = request.method == Method::POST
        && matches!(request.body(settings.limits.max_depth)?, Some(Bson::Array(_)));
    if written.value.is_some() {
        return finish(builder, StatusCode::OK, written.value);
    }
    if is_batch || matches!(route.target, Target::Collection(_, Place::Bulk)) {
        let links: Vec<String> = written.ids.iter().filter(|_| is_batch).filter_map(link).collect();
        let [inserted, deleted, modified, matched] =
            [written.inserted, written.deleted, written.modified, written.matched].map(|count| count as i64);
        let mut body = doc! { "inserted": inserted, "links": links, "deleted": deleted, "modified": modified, "matched": matched };
        let status = if written.failures.is_empty() { StatusCode::OK } else { StatusCode::MULTI_STATUS };
        body.extend((status != StatusCode::OK).then(|| ("errors".to_owned(), written.failures.into())));
        return finish(builder, status, Some(to_json(&body.into(), JsonMode::Standard)));
    }
    let location = written
        .ids
        .first()
        .filter(|_| request.method == Method::POST)
        .and_then(link)
        .map(|path| format!("{}{path}", settings.public_base()));
    let status = match (written.inserted, written.deleted) {
        (0, 0) => StatusCode::OK,
        (0, _) => StatusCode::NO_CONTENT,
        _ => StatusCode::CREATED,
    };
    finish(with(builder, LOCATION, location), status, None)
}
