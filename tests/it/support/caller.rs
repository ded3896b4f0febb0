//! HTTP requests, the same for anonymous, Basic and Bearer callers.

use std::fmt::Display;
use std::sync::Arc;

use futures::future::BoxFuture;
use http::{HeaderMap, Method};
use serde_json::Value;
use tokio::sync::OnceCell;

use super::node::Environment;
use super::{Agent, EventStream, PATIENCE, Protocol};

#[derive(Clone)]
pub(super) enum Credentials {
    None,
    Basic { user: String, password: String },
    Bearer(String),
}

/// Someone who sends requests to one node.
#[derive(Clone)]
pub struct Caller {
    http: reqwest::Client,
    base_url: String,
    credentials: Credentials,
    environment: Environment,
    key: Arc<OnceCell<String>>,
}

impl Caller {
    pub(super) fn new(
        http: reqwest::Client,
        base_url: String,
        credentials: Credentials,
        environment: Environment,
    ) -> Self {
        Self { http, base_url, credentials, environment, key: Arc::default() }
    }

    /// A request for `path`, which may hold a query string. Await it to send it.
    pub fn request(&self, method: Method, path: &str) -> Request {
        let request = self.http.request(method, format!("{}{path}", self.base_url));
        Request(match &self.credentials {
            Credentials::None => request,
            Credentials::Basic { user, password } => request.basic_auth(user, Some(password)),
            Credentials::Bearer(token) => request.bearer_auth(token),
        })
    }

    pub fn get(&self, path: &str) -> Request {
        self.request(Method::GET, path)
    }

    pub fn delete(&self, path: &str) -> Request {
        self.request(Method::DELETE, path)
    }

    pub fn post(&self, path: &str, body: Value) -> Request {
        self.request(Method::POST, path).json(&body)
    }

    pub fn put(&self, path: &str, body: Value) -> Request {
        self.request(Method::PUT, path).json(&body)
    }

    pub fn patch(&self, path: &str, body: Value) -> Request {
        self.request(Method::PATCH, path).json(&body)
    }

    /// This caller as an MCP client with a 2025-11-25 session.
    pub async fn agent(&self) -> Agent {
        self.agent_speaking(Protocol::SESSION).await
    }

    /// This caller as an MCP client of one protocol version.
    pub async fn agent_speaking(&self, protocol: Protocol) -> Agent {
        Agent::connect(self.clone(), protocol).await
    }

    /// What replaces a descriptor's `<token>`: the caller's own, or an API key made on first use.
    pub async fn token(&self) -> String {
        match &self.credentials {
            Credentials::None => panic!("an anonymous caller has no token"),
            Credentials::Bearer(token) => token.clone(),
            Credentials::Basic { user, .. } => {
                let create = async || {
                    let created = self.environment.create_key(user, &[]).await;
                    created["key"].as_str().expect("the new key").to_owned()
                };
                self.key.get_or_init(create).await.clone()
            }
        }
    }

    /// The request that a descriptor prints, with nothing changed but the token placeholder.
    pub async fn follow(&self, descriptor: &Value) -> Request {
        let text = |value: &Value| value.as_str().unwrap_or_else(|| panic!("in {descriptor}")).to_owned();
        let url = text(&descriptor["url"]);
        assert!(url.starts_with("http://127.0.0.1:"), "tests stay on loopback, but the URL is {url}");
        let mut request = self.http.request(text(&descriptor["method"]).parse().unwrap(), url);
        for (name, value) in descriptor["headers"].as_object().expect("the descriptor's headers") {
            let mut value = text(value);
            if value.contains("<token>") {
                value = value.replace("<token>", &self.token().await);
            }
            request = request.header(name, value);
        }
        Request(match descriptor.get("body") {
            Some(body) => request.body(body.to_string()),
            None => request,
        })
    }

    /// Sends a descriptor as printed.
    pub async fn send_descriptor(&self, descriptor: &Value) -> Reply {
        self.follow(descriptor).await.await
    }
}

/// A request in the making. Awaiting it sends it and reads the whole reply.
#[must_use]
pub struct Request(reqwest::RequestBuilder);

impl Request {
    /// Adds a query parameter. A JSON value is written as JSON.
    pub fn query(self, name: &str, value: impl Display) -> Self {
        Self(self.0.query(&[(name, value.to_string())]))
    }

    /// Sets a header, replacing any earlier value.
    pub fn header(self, name: &str, value: &str) -> Self {
        Self(self.0.headers(HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())])))
    }

    /// Sets the body, and no `Content-Type`.
    pub fn body(self, body: impl Into<reqwest::Body>) -> Self {
        Self(self.0.body(body))
    }

    pub fn json(self, body: &Value) -> Self {
        Self(self.0.json(body))
    }

    /// Sends the request and gives the response as soon as its head arrives.
    pub async fn open(self) -> reqwest::Response {
        tokio::time::timeout(PATIENCE, self.0.send()).await.expect("an answer in time").expect("an answer")
    }

    /// Like `open`, but `None` if the connection fails.
    pub async fn try_open(self) -> Option<reqwest::Response> {
        tokio::time::timeout(PATIENCE, self.0.send()).await.expect("an answer in time").ok()
    }

    /// Sends the request, which must answer 200 with server-sent events.
    pub async fn events(self) -> EventStream {
        let response = self.open().await;
        let status = response.status();
        assert!(status == 200, "no event stream, but {status}: {:?}", response.text().await);
        EventStream::new(response)
    }
}

impl IntoFuture for Request {
    type Output = Reply;
    type IntoFuture = BoxFuture<'static, Reply>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async {
            let response = self.open().await;
            let (url, status) = (response.url().to_string(), response.status().as_u16());
            let headers = response.headers().clone();
            let text = tokio::time::timeout(PATIENCE, response.text()).await.expect("the body ends").unwrap();
            Reply { url, status, headers, text }
        })
    }
}

/// A whole HTTP response.
#[derive(Debug)]
pub struct Reply {
    pub url: String,
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Reply {
    /// Fails the test unless the status is `status`.
    #[track_caller]
    pub fn expect(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{} answered: {}", self.url, self.text);
        self
    }

    /// The value of one series in a reply from `/metrics`.
    #[track_caller]
    pub fn metric(&self, series: &str) -> f64 {
        let found = self.text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
        found.unwrap_or_else(|| panic!("no {series} in {}", self.text)).parse().unwrap()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.text) {
            Ok(json) => json,
            Err(error) => panic!("{error}: {self:#?}"),
        }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }
}
