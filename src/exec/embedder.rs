//! Turns text into vectors, through the services that the settings name. They speak OpenAI's `/v1/embeddings`.
//!
//! A reply's body is never logged or passed on: it may quote the key, or the text.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::{Client, Response, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::base::error::{Error, Result};
use crate::base::vector::Embedding;
use crate::config::settings::{EmbedderSettings, Settings};
use crate::request::search::EmbedderChoice;

const MAX_ATTEMPTS: u32 = 6;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// What 8,192 numbers take in JSON, and room for the rest.
const MAX_BYTES_PER_TEXT: usize = 256 * 1024;

/// Why a request gave no vectors.
enum Failure {
    /// The same request may succeed later, perhaps after the time that the service asked for.
    Passing(String, Option<Duration>),
    /// Something in this request is refused, such as a text that is too long.
    Refused(StatusCode),
    /// A 500, which may pass, or be caused by one of the texts.
    Crashed,
    Lasting(String),
}

#[derive(Deserialize)]
struct Reply {
    data: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    index: usize,
    embedding: Vec<f64>,
}

pub(crate) struct Embedders {
    settings: Arc<Settings>,
    /// Built when it is first needed, since it loads the system's certificates.
    client: OnceLock<Option<Client>>,
}

impl Embedders {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self { settings, client: OnceLock::new() }
    }

    /// The vector of a caller's question, within `time`.
    pub async fn embed_question(
        &self,
        choice: &EmbedderChoice,
        text: &str,
        time: Duration,
    ) -> Result<Embedding> {
        let service = self.service(choice)?;
        let deadline = Instant::now() + time.min(service.settings.timeout());
        let values =
            service.embed(&[text], deadline).await.map_err(|failure| service.error(&failure))?.concat();
        Embedding::new(values.into_iter().map(|value| value as f32).collect())
            .ok_or_else(|| service.error(&Failure::Lasting("answered with no usable vector".into())))
    }

    /// How many texts go into one request.
    pub fn batch_size(&self, choice: &EmbedderChoice) -> Result<usize> {
        Ok(self.service(choice)?.settings.max_batch)
    }

    /// The vector of each of `texts`, or `None` for one that the service refuses.
    pub async fn embed_batch(
        &self,
        choice: &EmbedderChoice,
        texts: &[&str],
    ) -> Result<Vec<Option<Vec<f64>>>> {
        let service = self.service(choice)?;
        let embed =
            async |texts: &[&str]| service.embed(texts, Instant::now() + service.settings.timeout()).await;
        let (mut vectors, mut pending, mut is_known_to_work) = (Vec::new(), vec![texts], false);
        while let Some(part) = pending.pop() {
            match embed(part).await {
                Ok(embedded) => vectors.extend(embedded.into_iter().map(Some)),
                Err(failure @ (Failure::Refused(_) | Failure::Crashed)) => {
                    // A wrong model is refused with the same status as a bad text, and a service may break at any time.
                    if !is_known_to_work || matches!(failure, Failure::Crashed) {
                        embed(&["test"]).await.map_err(|failure| service.error(&failure))?;
                        is_known_to_work = true;
                    }
                    let (first, second) = part.split_at(part.len() / 2);
                    if first.is_empty() { vectors.push(None) } else { pending.extend([second, first]) }
                }
                Err(failure) => return Err(service.error(&failure)),
            }
        }
        Ok(vectors)
    }

    fn service<'a>(&'a self, choice: &'a EmbedderChoice) -> Result<Service<'a>> {
        // A redirect would take the text to a host that the settings do not name.
        let build = || Client::builder().redirect(reqwest::redirect::Policy::none()).build().ok();
        match (self.client.get_or_init(build), self.settings.embedders.get(&choice.provider)) {
            (Some(client), Some(settings)) => Ok(Service { client, settings, choice }),
            _ => Err(Error::internal("an embedder has no HTTP client, or no settings")),
        }
    }
}

struct Service<'a> {
    client: &'a Client,
    settings: &'a EmbedderSettings,
    choice: &'a EmbedderChoice,
}

impl Service<'_> {
    fn error(&self, failure: &Failure) -> Error {
        let cause = match failure {
            Failure::Passing(cause, _) | Failure::Lasting(cause) => cause.clone(),
            Failure::Refused(status) => format!("answered {status}"),
            Failure::Crashed => format!("answered {}", StatusCode::INTERNAL_SERVER_ERROR),
        };
        tracing::warn!(embedder = self.choice.provider, cause, "an embedder failed");
        Error::unavailable(format!("The embedder `{}` {cause}", self.choice.provider))
    }

    /// Tries again, with growing pauses, for as long as the failure may pass and `deadline` allows.
    async fn embed(&self, texts: &[&str], deadline: Instant) -> Result<Vec<Vec<f64>>, Failure> {
        let mut attempts = 1;
        loop {
            let attempt = tokio::time::timeout_at(deadline, self.ask(texts)).await;
            let (failure, asked) =
                match attempt.map_err(|_| Failure::Lasting("did not answer in time".into()))? {
                    Err(Failure::Passing(cause, asked)) => (Failure::Lasting(cause), asked),
                    Err(Failure::Crashed) => (Failure::Crashed, None),
                    ended => return ended,
                };
            let pause = asked
                .unwrap_or(FIRST_PAUSE.mul_f64(f64::from(1 << attempts) * (0.25 + fastrand::f64() / 4.0)));
            if attempts == MAX_ATTEMPTS || pause >= deadline.saturating_duration_since(Instant::now()) {
                return Err(failure);
            }
            tokio::time::sleep(pause).await;
            attempts += 1;
        }
    }

    async fn ask(&self, texts: &[&str]) -> Result<Vec<Vec<f64>>, Failure> {
        let Self { client, settings, choice } = self;
        let start_of = |text: &&str| text.chars().take(settings.max_characters).collect::<String>();
        let model = choice.model.as_ref().unwrap_or(&settings.model);
        let mut body = json!({ "model": model, "input": Vec::from_iter(texts.iter().map(start_of)) });
        if let Some(dimensions) = choice.dimensions {
            body[&settings.dimensions_field] = dimensions.into();
        }
        let endpoint = settings.endpoint().ok_or_else(|| Failure::Lasting("has no URL".into()))?;
        let mut request = client.post(endpoint).json(&body);
        if let Some(key) = &settings.key {
            request = request.bearer_auth(key.expose().trim());
        }
        let response = request.send().await.map_err(|error| broken(&error))?;
        let (status, pause) = (response.status(), asked_pause(response.headers()));
        let bytes = read_at_most(response, (texts.len() + 1) * MAX_BYTES_PER_TEXT).await?;
        if !status.is_success() {
            return Err(failure_of(status, pause, &bytes));
        }
        let vectors = serde_json::from_slice(&bytes).ok().and_then(|reply| in_order(reply, texts.len()));
        let vectors =
            vectors.ok_or_else(|| Failure::Lasting("did not answer with one vector for each text".into()))?;
        match (choice.dimensions, vectors.first()) {
            (Some(wanted), Some(first)) if first.len() != wanted as usize => Err(Failure::Lasting(format!(
                "gave {} dimensions, and the metadata asks for {wanted}",
                first.len()
            ))),
            _ => Ok(vectors),
        }
    }
}

fn broken(error: &reqwest::Error) -> Failure {
    if error.is_connect() {
        Failure::Lasting("cannot be reached".into())
    } else {
        Failure::Passing("broke the connection".into(), None)
    }
}

async fn read_at_most(mut response: Response, most: usize) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|error| broken(&error))? {
        bytes.extend(chunk);
        if bytes.len() > most {
            return Err(Failure::Lasting("answered with far too much".into()));
        }
    }
    Ok(bytes)
}

fn asked_pause(headers: &HeaderMap) -> Option<Duration> {
    let text = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    if let Some(date) = text(RETRY_AFTER.as_str()).and_then(|date| httpdate::parse_http_date(date).ok()) {
        return date.duration_since(SystemTime::now()).ok();
    }
    let number = |name: &str| text(name)?.parse::<f64>().ok();
    let seconds =
        number("retry-after-ms").map(|millis| millis / 1000.0).or_else(|| number(RETRY_AFTER.as_str()))?;
    Duration::try_from_secs_f64(seconds).ok()
}

fn failure_of(status: StatusCode, pause: Option<Duration>, body: &[u8]) -> Failure {
    let reply: Value = serde_json::from_slice(body).unwrap_or_default();
    let (code, message) = (&reply["error"]["code"], reply["error"]["message"].as_str().unwrap_or_default());
    match status.as_u16() {
        429 if code == "insufficient_quota" => Failure::Lasting("says that its quota is used up".into()),
        // llama.cpp's answer to a text that is longer than its batch.
        500 if message.contains("too large") => Failure::Refused(status),
        500 if pause.is_none() => Failure::Crashed,
        408 | 429 | 500.. => Failure::Passing(format!("answered {status}"), pause),
        400 | 413 | 422 => Failure::Refused(status),
        _ => Failure::Lasting(format!("answered {status}")),
    }
}

/// The vectors in the order of their texts, if each text has one and all are of one length.
fn in_order(Reply { mut data }: Reply, texts: usize) -> Option<Vec<Vec<f64>>> {
    data.sort_by_key(|entry| entry.index);
    let length = data.first()?.embedding.len();
    let is_whole = length > 0
        && data.iter().map(|entry| entry.index).eq(0..texts)
        && data.iter().all(|entry| entry.embedding.len() == length);
    if is_whole { Some(data.into_iter().map(|entry| entry.embedding).collect()) } else { None }
}
