//! Sends an export as a download.

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures::TryStreamExt;
use http::Version;
use http::header::{CACHE_CONTROL, CONTENT_DISPOSITION, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};

use crate::api::dispatch::Download;
use crate::base::error::{Error, Result};

/// A failure midway breaks the connection off before the last chunk, which every HTTP/1.1 client reports.
pub(super) fn respond(download: Download, version: Version) -> Result<Response> {
    if version < Version::HTTP_11 {
        return Err(Error::invalid(
            "An export needs HTTP/1.1, since HTTP/1.0 cannot show that a download broke off",
        )
        .with_hint("Have any proxy in between speak HTTP/1.1."));
    }
    let disposition = format!("attachment; filename=\"{}\"", download.name);
    let headers = [
        (CONTENT_TYPE, download.format.media_type()),
        (CONTENT_DISPOSITION, &disposition),
        (CACHE_CONTROL, "no-store"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    let bytes = download.into_stream().inspect_err(|error| tracing::warn!(%error, "an export broke off"));
    Ok((headers, Body::from_stream(bytes)).into_response())
}
