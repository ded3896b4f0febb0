//! The ids that subscribers resume from.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::crypto::{Digest, Sealer, digest};
use crate::base::ejson;
use crate::base::error::Result;

/// The query parameter that stands in for `Last-Event-ID`, which a browser's WebSocket cannot send.
pub(crate) const LAST_EVENT_ID: &str = "last_event_id";
/// How every resume token starts.
const TOKEN_TYPE: &str = "82";

/// A resume token, as it is sealed.
#[derive(Serialize, Deserialize)]
pub(super) struct StreamPosition {
    pub token: String,
}

/// How a stream writes its resume tokens.
#[derive(Clone)]
pub(super) enum Ids {
    Plain,
    /// A token spells out its document's key, which a restricted caller may not be allowed to read.
    Sealed(Arc<Sealer>),
}

impl Ids {
    pub fn of(&self, token: &str) -> Result<String> {
        let data = match self {
            Self::Plain => token,
            Self::Sealed(sealer) => &sealer.seal(&binding(), &StreamPosition { token: token.to_owned() })?,
        };
        Ok(format!(r#"{{"_data": "{data}"}}"#))
    }
}

/// The resume token in an id of either kind, with or without its braces.
pub(super) fn token_in(id: &str, sealer: &Sealer) -> Option<String> {
    let wrapped = ejson::parse(id, 2).ok();
    let data = wrapped.as_ref().and_then(|id| id.as_document()?.get_str("_data").ok()).unwrap_or(id.trim());
    if data.starts_with(TOKEN_TYPE) && hex::decode(data).is_ok() {
        return Some(data.to_uppercase());
    }
    sealer.open::<StreamPosition>(&binding(), data).map(|position| position.token)
}

fn binding() -> Digest {
    digest(&[b"event id"])
}
