//! `docent demo`.

use std::io::ErrorKind;
use std::net::Ipv4Addr;

use anstream::eprintln;
use anyhow::{Context, Result};
use clap::Args;
use tokio::net::TcpListener;

use super::options::{ServerOptions, SourceOptions};
use super::output::Output;
use super::process;
use crate::config::settings::{Secret, Settings};
use crate::edge::demo::{self, Mongod, Welcome};
use crate::edge::node::{Docent, Node, Purpose};
use crate::edge::operator;

#[derive(Args)]
pub(super) struct Demo {
    #[command(flatten)]
    options: ServerOptions,
    #[command(flatten)]
    output: Output,
}

impl Demo {
    pub async fn run(self) -> Result<()> {
        let mut settings = self.options.settings(SourceOptions::default())?.on_stored_definitions();
        process::start_log(&settings.log)?;
        // Closing the terminal must not leave mongod behind either.
        let (stop, hangup) = (process::stop_signal()?, process::terminal_closed()?);
        let mut stop = std::pin::pin!(async {
            tokio::select! { () = stop => {}, () = hangup => {} }
        });
        let listener = bind(&settings.listen).await?;
        settings.bound_to(listener.local_addr()?);

        let mut mongod = None;
        let starting = async {
            if settings.mongo_uri.is_none() {
                eprintln!("Starting a private MongoDB");
                settings.mongo_uri = Some(Secret::new(mongod.insert(demo::start_mongod().await?).uri()));
            }
            eprintln!("Loading the warehouse example");
            let loader =
                operator::connect(Settings { read_only: false, ..settings.clone() }, Purpose::Operate)
                    .await?;
            let users = demo::load(&loader).await?;
            loader.stop().await;
            anyhow::Ok((users, Node::start(Docent::new(settings), Purpose::Serve).await?))
        };
        let (users, node) = tokio::select! {
            started = starting => started?,
            () = &mut stop => return Ok(()),
        };
        let welcome = Welcome::new(node.settings.public_base(), mongod.as_ref().map(Mongod::uri), users);
        self.output.show(&welcome, &welcome)?;
        node.serve(listener, stop).await
    }
}

/// The usual port is often taken on a developer's machine, and then any other will do.
async fn bind(address: &str) -> Result<TcpListener> {
    let bound = match TcpListener::bind(address).await {
        Err(error) if error.kind() == ErrorKind::AddrInUse && address == Settings::default().listen => {
            eprintln!("{address} is taken, so the demo uses another port");
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await
        }
        bound => bound,
    };
    bound.with_context(|| format!("cannot listen on {address}"))
}
