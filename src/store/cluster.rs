//! Connects to MongoDB, learns what the cluster and its user can do, and words the driver's failures.

use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, anyhow};
use bson::{Bson, Document, doc};
use http::StatusCode;
use mongodb::Client;
use mongodb::error::{ErrorKind, TRANSIENT_TRANSACTION_ERROR, WriteFailure};
use mongodb::options::{ClientOptions, ReadPreference};
use regex::Regex;

use crate::base::document::path;
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::namespace::{Namespace, STATE_DB};
use crate::config::settings::Settings;

const SELECTION_TIMEOUT: Duration = Duration::from_secs(3);
const PROMPT: Duration = Duration::from_secs(4);
const REQUEST_CONNECTIONS: u32 = 64;

pub(crate) const DUPLICATE_KEY: i32 = 11000;
const UNAUTHORIZED: i32 = 13;

/// The cluster, with a connection pool for each kind of work.
pub(crate) struct Cluster {
    /// For requests.
    pub client: Client,
    options: ClientOptions,
    /// A standalone mongod has neither transactions nor change streams.
    pub replicated: bool,
    /// Whether the MongoDB user may write anywhere.
    pub writable: bool,
    /// Whether the MongoDB user may write Docent's own database.
    pub state_writable: bool,
}

impl Cluster {
    pub async fn connect(settings: &Settings) -> anyhow::Result<Self> {
        let uri =
            settings.mongo_uri.as_ref().context("no cluster is set: give --mongo-uri or DOCENT_MONGO_URI")?;
        // The driver's message can quote the URI, password and all.
        let mut options = ClientOptions::parse(uri.expose().trim()).await.map_err(|error| match *error.kind {
            ErrorKind::DnsResolve { .. } => anyhow!("the host in mongo_uri cannot be resolved"),
            _ => anyhow!("mongo_uri is not a valid connection string; percent-encode any of :/?#[]@% in its password"),
        })?;
        options.app_name.get_or_insert_with(|| "docent".into());
        options.server_selection_timeout.get_or_insert(SELECTION_TIMEOUT);
        options.connect_timeout.get_or_insert(SELECTION_TIMEOUT);
        options.max_pool_size.get_or_insert(REQUEST_CONNECTIONS);
        // Permissions read from a lagging secondary would be out of date. A request may still ask for one.
        options.selection_criteria = Some(ReadPreference::Primary.into());
        let hosts = options.hosts.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        let client = Client::with_options(options.clone())?;
        let admin = client.database("admin");
        let hello = admin.run_command(doc! { "hello": 1 }).await.map_err(|error| anyhow!("{}", error.kind));
        let hello = hello.with_context(|| format!("cannot reach MongoDB at {hosts}"))?;
        let status = admin.run_command(doc! { "connectionStatus": 1, "showPrivileges": true }).await?;
        Ok(Self {
            replicated: hello.contains_key("setName") || hello.get_str("msg").ok() == Some("isdbgrid"),
            writable: may_insert(&status, |_| true),
            state_writable: may_insert(&status, |db| db.is_empty() || db == STATE_DB),
            client,
            options,
        })
    }

    /// A client with a pool of its own, for cursors that hold a connection while they wait.
    pub fn dedicated_client(&self, connections: u32) -> mongodb::error::Result<Client> {
        let mut options = self.options.clone();
        (options.max_pool_size, options.min_pool_size) = (Some(connections), None);
        options.max_idle_time.get_or_insert(Duration::from_secs(60));
        Client::with_options(options)
    }

    /// Refuses, on a standalone mongod, what only a replica set can do.
    pub fn require_replica_set(&self, needs: &str) -> Result<()> {
        if self.replicated {
            return Ok(());
        }
        Err(Error::unavailable(format!("{needs}, which a standalone mongod lacks"))
            .with_status(StatusCode::NOT_IMPLEMENTED)
            .with_hint("Run MongoDB as a replica set: start mongod with --replSet and run rs.initiate(). One node is enough."))
    }
}

impl Namespace {
    /// The driver's handle on this collection.
    pub fn on<T: Send + Sync>(&self, client: &Client) -> mongodb::Collection<T> {
        client.database(&self.db).collection(&self.coll)
    }
}

fn may_insert(status: &Document, in_database: impl Fn(&str) -> bool) -> bool {
    let listed = |key| path::get(status, key).and_then(Bson::as_array).map_or(&[][..], Vec::as_slice);
    let grants_insert = |privilege: &Document| {
        let actions = privilege.get_array("actions").into_iter().flatten().filter_map(Bson::as_str);
        let db = path::get(privilege, "resource.db").and_then(Bson::as_str).unwrap_or_default();
        in_database(db) && { actions }.any(|action| action == "insert" || action == "anyAction")
    };
    listed("authInfo.authenticatedUsers").is_empty()
        || listed("authInfo.authenticatedUserPrivileges")
            .iter()
            .filter_map(Bson::as_document)
            .any(grants_insert)
}

/// Runs a short operation to its end even if the caller goes away, and waits for it only briefly.
pub(crate) async fn promptly<T: Send + 'static>(
    operation: impl Future<Output = mongodb::error::Result<T>> + Send + 'static,
) -> Result<T> {
    match tokio::time::timeout(PROMPT, tokio::spawn(operation)).await {
        Ok(finished) => Ok(finished.map_err(Error::internal)??),
        Err(elapsed) => Err(unreachable(elapsed)),
    }
}

pub(crate) fn unreachable(cause: impl std::fmt::Display) -> Error {
    Error::logged(ErrorCode::Unavailable, "MongoDB cannot be reached", cause)
        .with_hint("Try again in a few seconds.")
}

pub(crate) fn is_unauthorized(error: &mongodb::error::Error) -> bool {
    code_of(error) == Some(UNAUTHORIZED)
}

pub(crate) fn code_of(error: &mongodb::error::Error) -> Option<i32> {
    refusal_of(error).map(|(code, _)| code)
}

fn refusal_of(error: &mongodb::error::Error) -> Option<(i32, &str)> {
    match &*error.kind {
        ErrorKind::Command(refusal) => Some((refusal.code, &refusal.message)),
        ErrorKind::Write(WriteFailure::WriteError(refusal)) => Some((refusal.code, &refusal.message)),
        ErrorKind::InsertMany(failure) => {
            failure.write_errors.as_ref()?.first().map(|refusal| (refusal.code, refusal.message.as_str()))
        }
        _ => None,
    }
}

impl From<mongodb::error::Error> for Error {
    fn from(error: mongodb::error::Error) -> Self {
        let mut worded = match (refusal_of(&error), &*error.kind) {
            (Some((code, text)), _) => refusal(code, text),
            (
                None,
                ErrorKind::ServerSelection { .. }
                | ErrorKind::ConnectionPoolCleared { .. }
                | ErrorKind::Io(_),
            ) => unreachable(&error.kind),
            (None, ErrorKind::Write(_) | ErrorKind::InsertMany(_)) => unconfirmed_write(&error.kind),
            (
                None,
                ErrorKind::InvalidArgument { .. } | ErrorKind::Bson(_) | ErrorKind::BsonSerialization(_),
            ) => Self::logged(
                ErrorCode::InvalidArgument,
                "The request is too large for MongoDB, or is not valid BSON",
                &error.kind,
            ),
            (None, kind) => Self::internal(kind),
        };
        worded.transient = error.contains_label(TRANSIENT_TRANSACTION_ERROR);
        worded.unsent = matches!(
            *error.kind,
            ErrorKind::ServerSelection { .. } | ErrorKind::ConnectionPoolCleared { .. }
        );
        worded
    }
}

impl From<bson::error::Error> for Error {
    fn from(error: bson::error::Error) -> Self {
        Self::internal(error)
    }
}

pub(crate) fn unconfirmed_write(cause: impl std::fmt::Display) -> Error {
    Error::logged(
        ErrorCode::OutcomeUnknown,
        "MongoDB did not confirm the write, so it may or may not be stored",
        cause,
    )
    .with_hint("Read the data before you repeat it, or repeat it with the same idempotency_key.")
}

/// Words a server's refusal by its code. Its own text can quote stored values, so that goes to the log alone.
pub(crate) fn refusal(code: i32, text: &str) -> Error {
    static UNKNOWN_NAME: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"(?i)^(?:[$\w ]+ :: caused by :: )?(?:unknown|unrecognized) [a-z ]+:? '?(\$\w+)").ok()
    });
    if let Some(name) = UNKNOWN_NAME.as_ref().and_then(|pattern| pattern.captures(text)?.get(1)) {
        return Error::invalid(format!("MongoDB knows no operator `{}` in that place", name.as_str()));
    }
    let (kind, message) = match code {
        DUPLICATE_KEY => {
            (ErrorCode::Conflict, "A document with that _id, or that value of a unique index, already exists")
        }
        112 => (ErrorCode::Conflict, "Another write changed the same document; try again"),
        48 | 85 | 86 => (ErrorCode::Conflict, "That name is already in use, with other options"),
        UNAUTHORIZED | 18 => (ErrorCode::Forbidden, "The server's MongoDB user may not do this"),
        66 => (ErrorCode::Forbidden, "An immutable field, such as _id, cannot be changed"),
        121 => (ErrorCode::SchemaViolation, "The document fails MongoDB's validator for this collection"),
        50 | 262 => (ErrorCode::Timeout, "The operation ran past limits.timeout_ms"),
        26 | 27 if !text.contains("text index") => {
            (ErrorCode::NotFound, "MongoDB has no such collection or index")
        }
        27 | 291 => (
            ErrorCode::InvalidArgument,
            "The query needs a text or geospatial index that the collection lacks",
        ),
        6 | 7 | 24 | 64 | 89 | 91 | 133 | 134 | 189 | 251 | 9001 | 10107 | 11600 | 11602 | 13435 | 13436 => {
            (ErrorCode::Unavailable, "MongoDB has no primary that can serve this now")
        }
        146 | 292 | 10334 | 17419 | 17420 | 4031700 => {
            (ErrorCode::LimitExceeded, "A document or a stage's result is too large for MongoDB")
        }
        14 | 241 => {
            (ErrorCode::InvalidArgument, "An operator was given a value, or met a field, of the wrong type")
        }
        28 => (
            ErrorCode::InvalidArgument,
            "A dotted path leads through a value that is not an object; set the parent with $set",
        ),
        40 => (ErrorCode::InvalidArgument, "The update changes both a field and a part of it"),
        13297 => {
            (ErrorCode::InvalidArgument, "A database exists whose name differs from this one only in case")
        }
        166 => (ErrorCode::InvalidArgument, "A view cannot do this"),
        51091 | 51108 => (ErrorCode::InvalidArgument, "A regular expression is not valid"),
        31249 | 31250 | 31253 | 31254 => (
            ErrorCode::InvalidArgument,
            "A projection mixes kept and dropped fields, or names a field and a part of it",
        ),
        2 if text.contains("hint") => {
            (ErrorCode::InvalidArgument, "`hint` names no index of this collection")
        }
        1 | 8 => (ErrorCode::Internal, "MongoDB failed"),
        _ => (
            ErrorCode::InvalidArgument,
            "MongoDB refused an operator's arguments; check the filter, sort, keys, update or stages",
        ),
    };
    Error::logged(kind, message, format_args!("code {code}: {text}"))
}
