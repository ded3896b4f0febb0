//! Opens a MongoDB change stream.

use std::time::Duration;

use bson::{Document, RawDocumentBuf, doc};
use http::StatusCode;
use mongodb::Client;
use mongodb::action::Action;
use mongodb::change_stream::ChangeStream;
use mongodb::options::{FullDocumentBeforeChangeType, FullDocumentType};

use crate::cluster::code_of;
use crate::error::{Error, Result};
use crate::operation::BoundStream;

const HISTORY_LOST: i32 = 286;
const TOKEN_NOT_FOUND: i32 = 280;

pub(super) type Cursor = ChangeStream<RawDocumentBuf>;

/// Starts after the event with the token `after`, or now. Each read waits at most `patience` for an event.
pub(super) async fn open(
    client: &Client,
    stream: &BoundStream,
    after: Option<&str>,
    patience: Duration,
) -> Result<Cursor> {
    let after = after.map(|token| bson::deserialize_from_document(doc! { "_data": token })).transpose()?;
    let collection = stream.ns.on::<Document>(client);
    let watch = collection
        .watch()
        .pipeline(stream.stages.clone())
        .full_document(if stream.images {
            FullDocumentType::WhenAvailable
        } else {
            FullDocumentType::UpdateLookup
        })
        .optional(stream.images.then_some(FullDocumentBeforeChangeType::WhenAvailable), |watch, before| {
            watch.full_document_before_change(before)
        })
        .max_await_time(patience)
        .optional(after, |watch, after| watch.start_after(after));
    Ok(watch.await.map_err(failure)?.with_type())
}

/// The token of the last event that `cursor` has passed, whether or not the pipeline let it through.
pub(super) fn position(cursor: &Cursor) -> Option<String> {
    bson::serialize_to_document(&cursor.resume_token()?).ok()?.get_str("_data").ok().map(str::to_owned)
}

pub(super) fn failure(error: mongodb::error::Error) -> Error {
    let is_lost = match code_of(&error) {
        Some(HISTORY_LOST) => true,
        Some(TOKEN_NOT_FOUND) => error.to_string().contains("resume token was not found"),
        _ => false,
    };
    if !is_lost {
        return error.into();
    }
    Error::invalid("This cursor is older than MongoDB's oplog, so the events after it are gone")
        .with_status(StatusCode::GONE)
        .with_hint("Read the collection for its current state, then start again without a cursor.")
}
