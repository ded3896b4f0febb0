//! RESTHeart's client sessions and transactions, under `/_sessions`.

use bson::Uuid;
use http::Method;
use serde::Serialize;

use super::http::HttpRequest;
use crate::base::error::{Error, ErrorCase, Result};
use crate::base::urls::parse_query;

/// The first segment of their paths. No mount rewrites it.
pub(crate) const SESSIONS: &str = "_sessions";

/// A request about a session or its transaction.
#[derive(Clone, Copy, Debug)]
pub(crate) enum SessionRequest {
    Open,
    Close(Uuid),
    Begin(Uuid),
    Current(Uuid),
    Commit(Uuid, u64),
    Abort(Uuid, u64),
}

impl SessionRequest {
    /// `segments` are those after [`SESSIONS`].
    pub fn read(method: &Method, segments: &[String]) -> Result<Self> {
        let segments = Vec::from_iter(segments.iter().map(String::as_str));
        Ok(match (method, segments.as_slice()) {
            (&Method::POST, []) => Self::Open,
            (&Method::DELETE, [session]) => Self::Close(session_id(session)?),
            (&Method::POST, [session, "_txns"]) => Self::Begin(session_id(session)?),
            (&Method::GET, [session, "_txns"]) => Self::Current(session_id(session)?),
            (&Method::PATCH, [session, "_txns", number]) => {
                Self::Commit(session_id(session)?, transaction_number(number)?)
            }
            (&Method::DELETE, [session, "_txns", number]) => {
                Self::Abort(session_id(session)?, transaction_number(number)?)
            }
            (_, [] | [_] | [_, "_txns"] | [_, "_txns", _]) => {
                return Err(Error::invalid(format!("{method} is not allowed on this path"))
                    .in_case(ErrorCase::WrongMethod));
            }
            _ => return Err(Error::not_found("Nothing is served at this path")),
        })
    }
}

/// The session that a request names, and the transaction that it joins.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Joining {
    pub session: Uuid,
    pub transaction: Option<u64>,
}

impl Joining {
    /// Reads `sid` and `txn`.
    pub fn of(request: &HttpRequest) -> Result<Option<Self>> {
        let transaction = request.only_parameter("txn")?.map(transaction_number).transpose()?;
        match request.only_parameter("sid")? {
            Some(session) => Ok(Some(Self { session: session_id(session)?, transaction })),
            // Its sender would believe that the write can still be taken back.
            None if transaction.is_some() => Err(Error::invalid("`txn` needs the `sid` of its session")),
            None => Ok(None),
        }
    }

    /// The same from a URL's query, before the request has been read.
    pub fn in_query(query: &str) -> Option<Self> {
        // Few requests name a transaction, so the others are not parsed twice.
        if !query.contains("txn=") {
            return None;
        }
        let mut request = HttpRequest::new(Method::GET, "");
        request.query = parse_query(query).ok()?;
        Self::of(&request).ok()?
    }
}

fn session_id(text: &str) -> Result<Uuid> {
    Uuid::parse_str(text).map_err(|_| Error::invalid("A session's id is a UUID"))
}

fn transaction_number(text: &str) -> Result<u64> {
    text.parse().map_err(|_| Error::invalid("A transaction's id is a whole number"))
}

/// What a [`SessionRequest`] gave.
#[derive(Debug)]
pub(crate) enum SessionReply {
    Opened(Uuid),
    Closed,
    Begun(Uuid, u64),
    AlreadyBegun,
    Current(Option<TransactionState>),
    Committed,
    Aborted,
}

/// A session's latest transaction.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct TransactionState {
    pub id: u64,
    pub status: TransactionStatus,
}

/// How far a transaction has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub(crate) enum TransactionStatus {
    In,
    Committed,
    Aborted,
    /// Its commit got no answer.
    Unknown,
}
