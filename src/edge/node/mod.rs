//! Builds one running node from its settings, and stops it.

mod builder;
mod origin;
mod requests;

pub use builder::Docent;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use bson::{Document, doc};
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use crate::access::auth::oauth::AuthorizationServer;
use crate::access::auth::{Authenticator, Passwords};
use crate::agent::catalog::{FunctionProvider, GraphQlProvider, MongoProvider};
use crate::agent::mcp::{Endpoint, McpAware, Registry, Tools};
use crate::api::dispatch::{Api, Exporter, Handover};
use crate::api::extend::Extensions;
use crate::base::crypto::{Sealer, random_text};
use crate::config::settings::Settings;
use crate::exec::engine::Engine;
use crate::exec::streams::Hub;
use crate::store::cluster::Cluster;
use crate::store::definitions::{Store, Watcher};
use crate::store::records;
use crate::store::records::OrphanedKeys;
use crate::store::server_error::{is_duplicate_key, is_unauthorized};

const DRAIN: Duration = Duration::from_secs(10);

/// What a node is started for, which decides what it may create in the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// May create Docent's own database and a first user.
    Serve,
    /// May create Docent's own database.
    Operate,
    /// Creates nothing.
    Inspect,
}

/// Everything that one process serves with.
pub(crate) struct Node {
    pub settings: Arc<Settings>,
    pub cluster: Arc<Cluster>,
    pub sealer: Arc<Sealer>,
    pub api: Arc<Api>,
    pub tools: Arc<Tools>,
    pub mcp: Endpoint,
    /// Absent if it is turned off, or could not store its grants.
    pub oauth: Option<AuthorizationServer>,
    /// Cancelled when the node starts to stop.
    pub shutdown: CancellationToken,
    /// Parsed once, since every request to `/mcp` may be checked against it.
    public_url: Option<url::Url>,
    _watcher: AbortOnDropHandle<()>,
}

impl Node {
    /// Returns once the first snapshot is loaded.
    pub async fn start(docent: Docent, purpose: Purpose) -> anyhow::Result<Arc<Self>> {
        let Docent { mut settings, providers, functions, hooks } = docent;
        let mut extensions = Extensions { hooks, ..Extensions::default() };
        functions.into_iter().try_for_each(|function| extensions.register(function))?;
        let cluster = Arc::new(Cluster::connect(&settings).await?);
        settings.read_only |= !cluster.writable;
        let settings = Arc::new(settings);
        let sealer = Arc::new(records::open(&cluster, purpose != Purpose::Inspect).await?);
        let passwords = Arc::new(Passwords::new(settings.auth.bcrypt_cost));
        if purpose != Purpose::Inspect {
            report_abilities(&cluster, &settings).await;
            if settings.aggregation.implies_author_joins() {
                tracing::warn!(
                    "aggregation.stage_blacklist allows joins and aggregation.stored_joins is not set, so stored joins run with their author's rights; set it to `author` or `caller`"
                );
            }
        }
        let store = Arc::new(Store::new(cluster.client.clone(), settings.clone()));
        if purpose == Purpose::Serve
            && cluster.state_writable
            && let Some(keys) = OrphanedKeys::open(&cluster.client, &settings.auth.users).await?
        {
            // Before a new `admin` could inherit an old one's keys.
            store.orphaned_keys.get_or_init(|| keys).sweep().await?;
        }
        if purpose == Purpose::Serve && !settings.read_only {
            create_first_user(&cluster, &settings, &passwords).await?;
        }
        let watcher = Watcher::start(store.clone(), cluster.dedicated_client(Watcher::MAX_DATABASES + 4)?)
            .await
            .context("cannot load the metadata")?;

        let shutdown = CancellationToken::new();
        let handover = if purpose == Purpose::Serve { Handover::Link } else { Handover::LocalFile };
        let api = Arc::new(Api {
            authenticator: Arc::new(Authenticator::new(
                &settings,
                store.clone(),
                passwords.clone(),
                &sealer,
            )?),
            engine: Arc::new(Engine::new(
                cluster.clone(),
                settings.clone(),
                store.clone(),
                sealer.clone(),
                passwords,
            )),
            hub: Arc::new(Hub::new(cluster.clone(), settings.clone(), sealer.clone(), shutdown.clone())?),
            settings: settings.clone(),
            tasks: TaskTracker::new(),
            exporter: Exporter::new(handover, &settings.limits, sealer.clone()),
            store,
            extensions,
        });
        let mut all: Vec<Arc<dyn McpAware>> = Vec::new();
        if settings.mongo.mcp {
            all.push(Arc::new(MongoProvider::new(api.clone())));
        }
        if settings.graphql.mcp {
            all.push(Arc::new(GraphQlProvider::new(api.clone())));
        }
        all.push(Arc::new(FunctionProvider::new(api.clone())));
        all.extend(providers);
        let registry = Registry::new(all, &settings.public_base(), settings.read_only);
        let tools = Arc::new(Tools::new(
            registry,
            settings.clone(),
            api.authenticator.clone(),
            sealer.clone(),
            api.clone(),
        ));
        let oauth = if settings.auth.oauth.enabled && cluster.state_writable {
            Some(AuthorizationServer::new(
                settings.auth.oauth.clone(),
                &cluster.client,
                api.authenticator.clone(),
                api.store.clone(),
                sealer.clone(),
            ))
        } else {
            None
        };
        let (mcp, _watcher) =
            (Endpoint::new(tools.clone(), &shutdown), AbortOnDropHandle::new(tokio::spawn(watcher.run())));
        let public_url = settings.public_base().parse().ok();
        Ok(Arc::new(Self {
            settings,
            cluster,
            sealer,
            api,
            tools,
            mcp,
            oauth,
            shutdown,
            public_url,
            _watcher,
        }))
    }

    /// Tells every task to end, then waits for them.
    pub async fn stop(&self) {
        self.shutdown.cancel();
        self.api.tasks.close();
        if tokio::time::timeout(DRAIN, self.api.tasks.wait()).await.is_err() {
            tracing::warn!(tasks = self.api.tasks.len(), "some requests did not finish in time");
        }
        tracing::debug!("stopped");
    }
}

/// Warns of the features that this cluster, or the MongoDB user's privileges, switch off.
async fn report_abilities(cluster: &Cluster, settings: &Settings) {
    if !cluster.writable {
        tracing::warn!(
            "the MongoDB user may only read, so the server is read-only: writes, creating API keys, OAuth sign-in and the audit log are off"
        );
    } else if !cluster.state_writable {
        tracing::warn!(
            "the MongoDB user may not write the `docent` database, so agents' writes, creating API keys, OAuth sign-in and the audit log are off"
        );
    }
    if !cluster.replicated {
        tracing::warn!(
            "MongoDB is standalone, so change streams, validated updates, dry runs and confirmed writes are off; a one-node replica set has them all"
        );
    }
    for (ns, loss) in [
        (&settings.auth.users, "nobody can sign in"),
        (&settings.auth.acl, "only the root role has any permission"),
        (&records::keys(), "API keys do not work"),
    ] {
        if ns
            .on::<Document>(&cluster.client)
            .find_one(doc! { "_id": "" })
            .await
            .is_err_and(|error| is_unauthorized(&error))
        {
            tracing::warn!("the MongoDB user may not read {ns}, so {loss}");
        }
    }
}

async fn create_first_user(
    cluster: &Cluster,
    settings: &Settings,
    passwords: &Passwords,
) -> anyhow::Result<()> {
    let users = settings.auth.users.on::<Document>(&cluster.client);
    if !matches!(users.find_one(doc! {}).projection(doc! { "_id": 1 }).await, Ok(None)) {
        return Ok(());
    }
    let password =
        settings.admin_password.as_ref().map_or_else(random_text::<16>, |given| given.expose().to_owned());
    let hash = passwords.hash(&password).await.context("DOCENT_ADMIN_PASSWORD")?;
    match users.insert_one(doc! { "_id": "admin", "password": hash, "roles": [&settings.auth.root_role], "_etag": bson::oid::ObjectId::new() }).await {
        // Standard output, so that it is not in the log.
        Ok(_) if settings.admin_password.is_none() => println!("Created the user `admin` with the password {password}\nIt is not shown again."),
        Ok(_) => tracing::info!("created the user `admin`"),
        // Another node was first.
        Err(error) if is_duplicate_key(&error) => {}
        Err(error) if is_unauthorized(&error) => tracing::warn!("{} is empty, and the MongoDB user may not create the first user", settings.auth.users),
        Err(error) => return Err(error).context("cannot create the first user"),
    }
    // Created now, or writing the first permission or app would answer 404.
    for ns in [&settings.auth.acl, &settings.graphql.apps] {
        if let Err(error) = cluster.client.database(&ns.db).create_collection(&ns.coll).await {
            tracing::debug!(%ns, %error, "the collection was not created");
        }
    }
    Ok(())
}
