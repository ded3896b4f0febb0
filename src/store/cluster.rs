//! Connects to MongoDB, and learns what the cluster and its user can do.

use std::time::Duration;

use anyhow::{Context, anyhow};
use bson::{Bson, Document, doc};
use mongodb::Client;
use mongodb::error::ErrorKind;
use mongodb::options::{ClientOptions, ReadPreference};

use crate::base::document::path;
use crate::base::error::{Error, ErrorCase, Result};
use crate::base::namespace::{Namespace, STATE_DB};
use crate::config::settings::Settings;
use crate::store::server_error::unreachable;

const SELECTION_TIMEOUT: Duration = Duration::from_secs(3);
const PROMPT: Duration = Duration::from_secs(4);
const REQUEST_CONNECTIONS: u32 = 64;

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
            .in_case(ErrorCase::Unsupported)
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
        let mut actions = privilege.get_array("actions").into_iter().flatten().filter_map(Bson::as_str);
        let db = path::get(privilege, "resource.db").and_then(Bson::as_str).unwrap_or_default();
        in_database(db) && actions.any(|action| action == "insert" || action == "anyAction")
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
