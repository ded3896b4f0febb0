//! The flags that commands share.

use std::path::PathBuf;

use clap::Args;
use url::Url;

use crate::config::settings::CollectionPattern;
use crate::config::settings::ShownField;
use crate::config::settings::{Secret, Settings};

/// Where the settings and the cluster are.
#[derive(Args)]
pub(super) struct ClusterOptions {
    /// A YAML file of settings. DOCENT_* variables override it, and flags override those
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The cluster's connection string. DOCENT_MONGO_URI keeps a password out of the process list
    #[arg(long, value_name = "URI")]
    pub mongo_uri: Option<String>,
}

impl ClusterOptions {
    /// The settings of a command that serves nothing, and so exposes nothing.
    pub fn settings(&self) -> anyhow::Result<Settings> {
        self.settings_with(|settings| settings.expose.clear())
    }

    fn settings_with(&self, flags: impl FnOnce(&mut Settings)) -> anyhow::Result<Settings> {
        Settings::layered(self.config.as_deref(), |settings| {
            settings.mongo_uri = self.mongo_uri.clone().map(Secret::new).or(settings.mongo_uri.take());
            flags(settings);
        })
    }
}

/// The flags of the commands that manage users and keys.
#[derive(Args)]
pub(super) struct AccountOptions {
    #[command(flatten)]
    cluster: ClusterOptions,
    /// Work on the users in this folder, in place of the cluster's
    #[arg(long, value_name = "DIR")]
    catalog: Option<PathBuf>,
    #[command(flatten)]
    pub output: super::output::Output,
}

impl AccountOptions {
    pub fn settings(&self) -> anyhow::Result<Settings> {
        let settings = self.cluster.settings()?;
        Ok(Settings { catalog: self.catalog.clone().or(settings.catalog), ..settings })
    }
}

/// Where the resources come from, besides the blocks that are stored in the cluster.
#[derive(Args, Default)]
pub(super) struct SourceOptions {
    /// Serve these collections as they are: shop, shop/orders, 'shop/log_*' or '*'. Repeat it for several
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    pub expose: Vec<CollectionPattern>,
    /// Let agents write. Without it, a server with --expose writes nothing at all
    #[arg(long)]
    pub allow_writes: bool,
    /// Show an exposed field although it looks like a secret. Repeat it for several
    #[arg(long, value_name = "DB/COLL/FIELD", value_delimiter = ',')]
    pub show_field: Vec<ShownField>,
    /// Take definitions, permissions and users from this folder, and reload it when it changes
    #[arg(long, value_name = "DIR")]
    pub catalog: Option<PathBuf>,
}

/// Whom `docent stdio` acts as.
#[derive(Args)]
pub(super) struct Identity {
    /// Act as this user. With --expose, neither this nor --role is needed
    #[arg(long = "as", value_name = "USER", conflicts_with = "role")]
    pub user: Option<String>,
    /// Act with this role and no user. Repeat it for several
    #[arg(long)]
    pub role: Vec<String>,
}

/// The flags of the commands that start a server.
#[derive(Args)]
pub(super) struct ServerOptions {
    #[command(flatten)]
    cluster: ClusterOptions,
    /// The address to listen on [default: 127.0.0.1:8080]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// The base of every URI, as clients reach the server [default: from --listen]
    #[arg(long, value_name = "URL")]
    public_url: Option<Url>,
    /// The base of resource URIs, when a RESTHeart serves the HTTP API [default: the public URL]
    #[arg(long, value_name = "URL")]
    api_url: Option<Url>,
    /// Refuse every write, for every role
    #[arg(long)]
    read_only: bool,
}

impl ServerOptions {
    pub fn settings(self, source: SourceOptions) -> anyhow::Result<Settings> {
        self.cluster.settings_with(|settings| {
            if !source.expose.is_empty() {
                settings.expose = source.expose;
            }
            settings.show_fields.extend(source.show_field);
            settings.allow_writes |= source.allow_writes;
            settings.catalog = source.catalog.or(settings.catalog.take());
            settings.listen = self.listen.unwrap_or(std::mem::take(&mut settings.listen));
            settings.public_url = self.public_url.or(settings.public_url.take());
            settings.api_url = self.api_url.or(settings.api_url.take());
            settings.read_only |= self.read_only;
        })
    }
}
