//! An HTTP request: one that came over the network, or the printed form of a tool call.

use std::sync::OnceLock;

use bson::{Bson, DateTime, Document};
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, Method};

use super::file::Upload;
use super::form;
use crate::base::document::all_of;
use crate::base::ejson;
use crate::base::error::{Error, ErrorCase, Result};
use crate::base::urls::{encode, parse_query};

const MAX_PARAMETERS: usize = 200;
pub(crate) const MULTIPART: &str = "multipart/form-data";

/// A request that permissions can ask about. A tool call is printed only when one does.
pub(crate) trait HttpForm: Sync {
    fn http(&self) -> &HttpRequest;
}

impl HttpForm for HttpRequest {
    fn http(&self) -> &HttpRequest {
        self
    }
}

/// What a client sends, and what `how_to_call` prints.
#[derive(Clone, Debug)]
pub(crate) struct HttpRequest {
    pub method: Method,
    /// Still percent-encoded.
    pub path: String,
    pub query: Vec<(String, String)>,
    pub headers: HeaderMap,
    body: Bytes,
    /// Set where the request brings a file. Its body is then the file's metadata.
    pub upload: Option<Upload>,
    /// What `@now` stands for.
    pub received: DateTime,
    /// Parsed at most once, and not at all for a request that is refused without looking at it.
    parsed_body: OnceLock<Result<Option<Bson>>>,
    /// What `filter` was printed from, so that it is not parsed back.
    printed_filter: Option<Document>,
}

impl HttpRequest {
    pub fn new(method: Method, path: impl Into<String>) -> Self {
        Self {
            method,
            path: path.into(),
            query: Vec::new(),
            headers: HeaderMap::new(),
            body: Bytes::new(),
            upload: None,
            received: DateTime::now(),
            parsed_body: OnceLock::new(),
            printed_filter: None,
        }
    }

    pub fn from_network(parts: http::request::Parts, body: Bytes) -> Result<Self> {
        let query = parse_query(parts.uri.query().unwrap_or_default())?;
        if query.len() > MAX_PARAMETERS {
            return Err(Error::limit(format!(
                "A request may have at most {MAX_PARAMETERS} query parameters"
            )));
        }
        Ok(Self { query, headers: parts.headers, body, ..Self::new(parts.method, parts.uri.path()) })
    }

    /// A request that is made on behalf of this one. It has the same headers and query, and no body.
    pub fn derive(&self, method: Method, path: String) -> Self {
        let (query, headers) = (self.query.clone(), self.headers.clone());
        Self { query, headers, received: self.received, ..Self::new(method, path) }
    }

    #[must_use]
    pub fn with_parameter(mut self, name: &str, value: impl Into<String>) -> Self {
        self.query.push((name.to_owned(), value.into()));
        self
    }

    #[must_use]
    pub fn with_json(mut self, body: &Bson) -> Self {
        self.set_body(body.clone());
        self
    }

    pub fn set_body(&mut self, body: Bson) {
        self.headers.insert(CONTENT_TYPE, http::HeaderValue::from_static("application/json"));
        self.body = ejson::to_json(&body, ejson::JsonMode::Exact).into();
        self.parsed_body = Ok(Some(body)).into();
    }

    /// Makes its body one that cannot be read. A caller learns why only once they are admitted.
    pub fn refuse_body(&mut self, error: Error) {
        self.parsed_body = Err(error).into();
    }

    /// Adds a query parameter, if it has a value.
    pub fn add(&mut self, name: &str, value: Option<impl ToString>) {
        if let Some(value) = value {
            self.query.push((name.to_owned(), value.to_string()));
        }
    }

    /// Adds a query parameter that holds a JSON object, unless that is empty.
    pub fn add_object(&mut self, name: &str, object: &Document) {
        if !object.is_empty() {
            self.add(name, Some(ejson::to_json(&object.into(), ejson::JsonMode::Exact)));
        }
    }

    pub fn add_filter(&mut self, filter: &Document) {
        self.add_object("filter", filter);
        self.printed_filter = Some(filter.clone());
    }

    pub fn raw_body(&self) -> &[u8] {
        &self.body
    }

    pub fn query_string(&self) -> String {
        let pairs = self.query.iter().map(|(name, value)| format!("{}={}", encode(name), encode(value)));
        pairs.collect::<Vec<_>>().join("&")
    }

    pub fn path_and_query(&self) -> String {
        if self.query.is_empty() {
            self.path.clone()
        } else {
            format!("{}?{}", self.path, self.query_string())
        }
    }

    pub fn parameters<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.query.iter().filter(move |(given, _)| given == name).map(|(_, value)| value.as_str())
    }

    pub fn parameter<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        self.parameters(name).next()
    }

    /// A parameter that cannot repeat. Otherwise a predicate might judge one value, and another be used.
    pub fn only_parameter<'a>(&'a self, name: &'a str) -> Result<Option<&'a str>> {
        let mut values = self.parameters(name);
        let first = values.next().map(str::trim);
        if values.next().is_some() {
            return Err(Error::invalid(format!("`{name}` is given twice")));
        }
        Ok(first)
    }

    pub fn header(&self, name: impl http::header::AsHeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The content type, in lower case and without parameters such as `charset`.
    pub fn media_type(&self) -> Option<String> {
        Some(self.header(CONTENT_TYPE)?.split(';').next()?.trim().to_lowercase())
    }

    /// Every `filter` parameter, joined.
    pub fn filter(&self, max_depth: usize) -> Result<Document> {
        if let Some(filter) = &self.printed_filter {
            return Ok(filter.clone());
        }
        let filters = self
            .parameters("filter")
            .filter(|text| !text.trim().is_empty())
            .map(|text| parse_object("filter", text, max_depth));
        filters.collect::<Result<Vec<_>>>().map(all_of)
    }

    /// The body, where the method takes one and it is not empty.
    pub fn body(&self, max_depth: usize) -> Result<Option<&Bson>> {
        self.parsed_body
            .get_or_init(|| self.parse_body(max_depth))
            .as_ref()
            .map(Option::as_ref)
            .map_err(Error::clone)
    }

    fn parse_body(&self, max_depth: usize) -> Result<Option<Bson>> {
        if !matches!(self.method, Method::POST | Method::PUT | Method::PATCH)
            || self.body.trim_ascii().is_empty()
        {
            return Ok(None);
        }
        match self.media_type().as_deref() {
            None | Some("application/json" | "application/hal+json") => {
                ejson::parse_bytes(&self.body, max_depth)
                    .map(Some)
                    .map_err(|error| Error::from(error).within("The body"))
            }
            Some("application/x-www-form-urlencoded") => form::url_encoded(&self.body, max_depth).map(Some),
            Some(MULTIPART) => {
                form::multipart(self.body.clone(), self.header(CONTENT_TYPE).unwrap_or_default(), max_depth)
                    .map(Some)
            }
            Some(other) => Err(Error::invalid(format!(
                "The content type `{other}` is not supported; send application/json"
            ))
            .in_case(ErrorCase::WrongMediaType)),
        }
    }
}

/// The JSON object in the parameter `name`.
pub(crate) fn parse_object(name: &str, text: &str, max_depth: usize) -> Result<Document> {
    match ejson::parse(text, max_depth)
        .map_err(|error| Error::from(error).within(format_args!("`{name}`")))?
    {
        Bson::Document(object) => Ok(object),
        _ => Err(Error::invalid(format!("`{name}` must be a JSON object"))),
    }
}
