//! `docent serve` and `docent stdio`.

use anyhow::Context;
use clap::Args;
use tokio::net::TcpListener;

use super::options::ServerOptions;
use super::process;
use crate::access::auth::Principal;
use crate::agent::mcp::serve_stdio;
use crate::edge::node::{Docent, Node, Purpose};

#[derive(Args)]
pub(super) struct Serve {
    #[command(flatten)]
    options: ServerOptions,
}

impl Serve {
    pub async fn run(self) -> anyhow::Result<()> {
        let settings = self.options.settings()?;
        process::start_log(&settings.log)?;
        process::raise_file_limit();
        let listener = TcpListener::bind(&settings.listen)
            .await
            .with_context(|| format!("cannot listen on {}", settings.listen))?;
        Docent::new(settings)
            .serve(listener, process::stop_signal()?)
            .await
            .map_err(anyhow::Error::from_boxed)
    }
}

#[derive(Args)]
pub(super) struct Stdio {
    #[command(flatten)]
    options: ServerOptions,
    /// Act as this user
    #[arg(long = "as", value_name = "USER", required_unless_present = "role", conflicts_with = "role")]
    user: Option<String>,
    /// Act with this role and no user. Repeat it for several
    #[arg(long)]
    role: Vec<String>,
}

impl Stdio {
    pub async fn run(self) -> anyhow::Result<()> {
        let settings = self.options.settings()?;
        process::start_log(&settings.log)?;
        let stop = process::stop_signal()?;
        let node = Node::start(Docent::new(settings), Purpose::Operate).await?;
        let principal = match &self.user {
            Some(name) => node.api.authenticator.by_name(name).await?,
            None => Principal::with_roles(self.role),
        };
        let served = tokio::select! {
            served = serve_stdio(node.tools.clone(), principal, node.shutdown.clone()) => served,
            () = stop => Ok(()),
        };
        node.stop().await;
        served
    }
}
