//! A stand-in for an embedding service, which can be made to fail. A text's vector counts its words by topic.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use tokio::net::TcpListener;

pub const KEY: &str = "sk-very-secret";
const TOPICS: [&str; 5] = [
    "printer toner copier",
    "jam paper stuck",
    "wifi router network",
    "invoice refund bill",
    "password login",
];

pub fn vector_of(text: &str) -> Vec<f64> {
    let count =
        |topic: &str| text.split_whitespace().filter(|word| topic.split(' ').any(|own| own == *word)).count();
    TOPICS.iter().map(|topic| count(topic) as f64).chain([0.25]).collect()
}

/// What it does with a request in place of answering well.
#[derive(Clone, Debug)]
pub enum Fault {
    /// None: this request is answered.
    Pass,
    Status(u16),
    RetryAfter(&'static str),
    Body(u16, Value),
    Hang,
}

#[derive(Default)]
struct Script {
    next: VecDeque<Fault>,
    lasting: Option<Fault>,
    requests: Vec<Value>,
}

pub struct StandIn {
    url: String,
    script: Arc<Mutex<Script>>,
}

impl StandIn {
    pub async fn start() -> Self {
        let (listener, script) =
            (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::<Mutex<Script>>::default());
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let routes = Router::new().route("/v1/embeddings", post(answer)).with_state(script.clone());
        tokio::spawn(async { axum::serve(listener, routes).await });
        Self { url, script }
    }

    /// The settings that name it. `more` is further keys, each after a comma.
    pub fn settings(&self, more: &str) -> String {
        format!("embedders: {{local: {{url: '{}', model: topics, key: {KEY}{more}}}}}", self.url)
    }

    /// The next requests meet these, one each.
    pub fn fail_next(&self, faults: &[Fault]) {
        self.script.lock().unwrap().next.extend(faults.iter().cloned());
    }

    /// Every request after those meets this.
    pub fn fail_always(&self, fault: Fault) {
        self.script.lock().unwrap().lasting = Some(fault);
    }

    /// The bodies of the requests since the last call.
    pub fn take_requests(&self) -> Vec<Value> {
        std::mem::take(&mut self.script.lock().unwrap().requests)
    }
}

async fn answer(
    State(script): State<Arc<Mutex<Script>>>,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> Response {
    let fault = {
        let mut script = script.lock().unwrap();
        script.requests.push(request.clone());
        script.next.pop_front().or(script.lasting.clone())
    };
    let status = |code| StatusCode::from_u16(code).unwrap();
    let texts: Vec<&str> =
        request["input"].as_array().unwrap().iter().map(|text| text.as_str().unwrap()).collect();
    match fault {
        _ if headers["authorization"] != format!("Bearer {KEY}") => StatusCode::UNAUTHORIZED.into_response(),
        // As OpenAI does, it quotes the key.
        Some(Fault::Status(code)) => (status(code), format!("no luck with {KEY}")).into_response(),
        Some(Fault::RetryAfter(seconds)) => (status(429), [("retry-after", seconds)]).into_response(),
        Some(Fault::Body(code, body)) => (status(code), Json(body)).into_response(),
        Some(Fault::Hang) => std::future::pending().await,
        _ if texts.iter().any(|text| text.contains("poison")) => StatusCode::BAD_REQUEST.into_response(),
        _ if texts.contains(&"crash") => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        None | Some(Fault::Pass) => {
            let entries = texts.iter().enumerate().rev();
            let entries = entries.map(|(index, text)| json!({"index": index, "embedding": vector_of(text)}));
            Json(json!({"data": entries.collect::<Value>()})).into_response()
        }
    }
}
