//! A MongoDB change stream that can go on from any position that it has given.

use std::time::Duration;

use bson::{Document, RawDocumentBuf, Timestamp, doc};
use futures::StreamExt;
use futures::stream::BoxStream;
use mongodb::Client;
use mongodb::change_stream::ChangeStream;
use mongodb::change_stream::event::ResumeToken;
use mongodb::options::{
    ChangeStreamOptions, Collation, CollationStrength, FullDocumentBeforeChangeType, FullDocumentType,
};

use super::event::token_of;
use crate::base::document::as_number;
use crate::base::error::{Error, ErrorCase, ErrorCode, Result};
use crate::request::operation::BoundStream;
use crate::store::server_error::ServerCode;

/// MongoDB ends a stream at an event of over 16 MiB, and an update can hold a large value twice.
const MAX_EVENT_BYTES: i32 = 15 * 1024 * 1024;

const STUCK: &str = "If a stage fails on one event, only starting again without a cursor gets past it.";

/// What one read gave.
enum Step {
    Event(RawDocumentBuf),
    /// No event, up to this token.
    Idle(Option<String>),
    /// The collection is gone, as of this token.
    End(Option<String>),
}

/// Its reads are safe to cancel.
pub(super) struct Cursor {
    steps: BoxStream<'static, Result<Step>>,
    position: Option<String>,
    has_ended: bool,
}

impl Cursor {
    /// Starts after the token `after`, or now. Each read waits at most `patience` for an event.
    pub async fn open(
        client: &Client,
        stream: &BoundStream,
        after: Option<&str>,
        patience: Duration,
    ) -> Result<Self> {
        let opener = StreamOpener { client: client.clone(), stream: stream.clone(), patience };
        let mut changes = match (opener.after(after).await, after) {
            (Err(error), Some(after)) if misses_token(&error) => opener.at_time_of(after).await?,
            (opened, _) => opened.map_err(failure)?,
        };
        let position = after.map(str::to_owned).or_else(|| driver_position(&changes));
        let mut reached = position.clone();
        let steps = async_stream::try_stream! {
            loop {
                match (changes.next_if_any().await, &reached) {
                    (Ok(Some(raw)), _) => {
                        let token = Some(token_of(&raw)?.to_owned());
                        if token > reached {
                            reached = token;
                            yield Step::Event(raw);
                        }
                    }
                    (Ok(None), _) => {
                        reached = driver_position(&changes).max(reached);
                        if !changes.is_alive() {
                            yield Step::End(reached);
                            break;
                        }
                        yield Step::Idle(reached.clone());
                    }
                    (Err(error), Some(token)) if misses_token(&error) => changes = opener.at_time_of(token).await?,
                    (Err(error), _) => Err(failure(error))?,
                }
            }
        };
        Ok(Self { steps: steps.boxed(), position, has_ended: false })
    }

    /// An event, or `None` if one read finds none.
    pub async fn next_if_any(&mut self) -> Result<Option<RawDocumentBuf>> {
        match self.steps.next().await.transpose()? {
            Some(Step::Event(raw)) => {
                self.position = Some(token_of(&raw)?.to_owned());
                return Ok(Some(raw));
            }
            Some(Step::Idle(position)) => self.position = position,
            Some(Step::End(position)) => (self.position, self.has_ended) = (position, true),
            None => self.has_ended = true,
        }
        Ok(None)
    }

    /// Waits for an event, and tells `passed` the position after each empty read. `None` once the collection is gone.
    pub async fn next(&mut self, passed: impl Fn(String)) -> Option<Result<RawDocumentBuf>> {
        loop {
            let next = self.next_if_any().await.transpose();
            if next.is_some() || self.has_ended {
                return next;
            }
            if let Some(position) = self.position() {
                passed(position);
            }
        }
    }

    /// The token of the last event that it has passed, whether or not the pipeline let that through.
    pub fn position(&self) -> Option<String> {
        self.position.clone()
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended
    }
}

/// What it takes to open the stream again.
struct StreamOpener {
    client: Client,
    stream: BoundStream,
    patience: Duration,
}

impl StreamOpener {
    async fn after(&self, token: Option<&str>) -> mongodb::error::Result<ChangeStream<RawDocumentBuf>> {
        let token: Option<ResumeToken> =
            token.map(|token| bson::deserialize_from_document(doc! { "_data": token })).transpose()?;
        self.watch(ChangeStreamOptions::builder().start_after(token).build()).await
    }

    /// Starts with all the events of the instant that `token` is from.
    async fn at_time_of(&self, token: &str) -> Result<ChangeStream<RawDocumentBuf>> {
        // A token is a type byte, the seconds and their counter, and then what tells such events apart.
        let number = |digits| u32::from_str_radix(token.get(digits)?, 16).ok();
        let (time, increment) =
            number(2..10).zip(number(10..18)).ok_or_else(|| Error::invalid("This is not a resume token"))?;
        let options =
            ChangeStreamOptions::builder().start_at_operation_time(Some(Timestamp { time, increment }));
        self.watch(options.build()).await.map_err(failure)
    }

    async fn watch(
        &self,
        mut options: ChangeStreamOptions,
    ) -> mongodb::error::Result<ChangeStream<RawDocumentBuf>> {
        let BoundStream { ns, stages, collation, images, .. } = &self.stream;
        options.collation = collation.as_ref().map(driver_collation).transpose()?;
        options.full_document = Some(FullDocumentType::UpdateLookup);
        if *images {
            // A row filter would silently drop an event whose image is missing.
            options.full_document = Some(FullDocumentType::Required);
            options.full_document_before_change = Some(FullDocumentBeforeChangeType::Required);
        }
        options.max_await_time = Some(self.patience);
        let collection = ns.on::<Document>(&self.client);
        let stages = stages.iter().cloned().chain([trim_large_updates()]);
        Ok(collection.watch().with_options(options).pipeline(stages).await?.with_type())
    }
}

/// A collation as MongoDB lists it, in the type that the driver takes.
fn driver_collation(listed: &Document) -> mongodb::error::Result<Collation> {
    let (text, flag) = (|key| listed.get_str(key).ok(), |key| listed.get_bool(key).ok());
    let strength = listed.get("strength").and_then(as_number);
    Ok(Collation::builder()
        .locale(text("locale").unwrap_or("simple"))
        .strength(strength.map(|level| CollationStrength::try_from(level as u32)).transpose()?)
        .case_level(flag("caseLevel"))
        .case_first(text("caseFirst").map(str::parse).transpose()?)
        .numeric_ordering(flag("numericOrdering"))
        .alternate(text("alternate").map(str::parse).transpose()?)
        .max_variable(text("maxVariable").map(str::parse).transpose()?)
        .normalization(flag("normalization"))
        .backwards(flag("backwards"))
        .build())
}

/// A stage that keeps an event within [`MAX_EVENT_BYTES`]. `$bsonSize` of the whole event would itself fail.
fn trim_large_updates() -> Document {
    let size =
        |field| doc! { "$cond": [{ "$eq": [{ "$type": field }, "object"] }, { "$bsonSize": field }, 0] };
    let is_too_large =
        doc! { "$gt": [{ "$add": [size("$fullDocument"), size("$updateDescription")] }, MAX_EVENT_BYTES] };
    doc! { "$set": { "updateDescription": { "$cond": [is_too_large, "$$REMOVE", "$updateDescription"] } } }
}

fn driver_position(changes: &ChangeStream<RawDocumentBuf>) -> Option<String> {
    bson::serialize_to_document(&changes.resume_token()?).ok()?.get_str("_data").ok().map(str::to_owned)
}

/// MongoDB resumes only after an event that still passes the pipeline. One whose row is looked up may not.
fn misses_token(error: &mongodb::error::Error) -> bool {
    ServerCode::of(error) == Some(ServerCode::ChangeStreamFatalError)
        && error.to_string().contains("resume token was not found")
}

fn failure(error: mongodb::error::Error) -> Error {
    let lost = match ServerCode::of(&error) {
        Some(ServerCode::ChangeStreamHistoryLost) => {
            "This cursor is older than MongoDB's oplog, so the events after it are gone"
        }
        Some(ServerCode::NoMatchingDocument) => {
            "This cursor is older than the collection's pre- and post-images, which your row filter is applied to"
        }
        _ => {
            let error = Error::from(error);
            let is_lasting = matches!(error.code(), ErrorCode::InvalidArgument | ErrorCode::LimitExceeded);
            return if is_lasting { error.with_hint(STUCK) } else { error };
        }
    };
    Error::invalid(lost)
        .in_case(ErrorCase::HistoryLost)
        .with_hint("Read the collection for its current state, then start again without a cursor.")
}
