//! `docent serve` and `docent stdio`.

use anyhow::Context;
use clap::Args;
use tokio::net::TcpListener;

use super::options::{Identity, ServerOptions, SourceOptions};
use super::process;
use crate::access::auth::Principal;
use crate::agent::mcp::serve_stdio;
use crate::base::error::ErrorCode;
use crate::edge::node::{Docent, Node, Purpose};

#[derive(Args)]
pub(super) struct Serve {
    #[command(flatten)]
    options: ServerOptions,
    #[command(flatten)]
    source: SourceOptions,
}

impl Serve {
    pub async fn run(self) -> anyhow::Result<()> {
        let settings = self.options.settings(self.source)?;
        process::start_log(&settings.log)?;
        #[cfg(unix)]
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
    #[command(flatten)]
    source: SourceOptions,
    #[command(flatten)]
    identity: Identity,
}

impl Stdio {
    pub async fn run(self) -> anyhow::Result<()> {
        let settings = self.options.settings(self.source)?;
        process::start_log(&settings.log)?;
        let Identity { user, role } = self.identity;
        if user.is_none() && role.is_empty() && settings.expose.is_empty() {
            let advice = "give --expose DB to serve a database as it is, or else --as USER or --role ROLE\n";
            clap::Error::raw(clap::error::ErrorKind::MissingRequiredArgument, advice).exit();
        }
        let stop = process::stop_signal()?;
        let node = Node::start(Docent::new(settings), Purpose::Operate).await?;
        let principal = match &user {
            Some(name) => node.api.authenticator.by_name(name).await.map_err(|error| {
                if error.code() == ErrorCode::NotFound {
                    return error.with_hint(
                        "Add one with `docent user add`, or use --expose DB, which needs no user.",
                    );
                }
                error
            })?,
            None if role.is_empty() => Principal::exposed(),
            None => Principal::with_roles(role),
        };
        node.report_catalog(principal.clone());
        let served = tokio::select! {
            served = serve_stdio(node.tools.clone(), principal, node.shutdown.clone()) => served,
            () = stop => Ok(()),
        };
        node.stop().await;
        served
    }
}
