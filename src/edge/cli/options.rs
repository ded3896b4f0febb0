//! The flags that commands share.

use std::path::PathBuf;

use clap::Args;
use url::Url;

use crate::config::settings::{Secret, Settings};

/// Where the settings and the cluster are.
#[derive(Args)]
pub(super) struct ClusterOptions {
    /// A YAML file of settings. DOCENT_* variables override it, and flags override those
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The cluster's connection string. DOCENT_MONGO_URI keeps a password out of the process list
    #[arg(long, value_name = "URI")]
    mongo_uri: Option<String>,
}

impl ClusterOptions {
    pub fn settings(&self) -> anyhow::Result<Settings> {
        self.settings_with(|_| {})
    }

    fn settings_with(&self, flags: impl FnOnce(&mut Settings)) -> anyhow::Result<Settings> {
        Settings::layered(self.config.as_deref(), |settings| {
            settings.mongo_uri = self.mongo_uri.clone().map(Secret::new).or(settings.mongo_uri.take());
            flags(settings);
        })
    }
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
    pub fn settings(self) -> anyhow::Result<Settings> {
        self.cluster.settings_with(|settings| {
            settings.listen = self.listen.unwrap_or(std::mem::take(&mut settings.listen));
            settings.public_url = self.public_url.or(settings.public_url.take());
            settings.api_url = self.api_url.or(settings.api_url.take());
            settings.read_only |= self.read_only;
        })
    }
}
