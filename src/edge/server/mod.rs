//! The HTTP server.

mod approvals;
mod cors;
mod download;
mod file;
mod health;
mod listen;
mod operations;
mod reply;
mod routes;
mod sign_in;
mod streams;
mod tls;
mod upload;

use std::sync::Arc;
use std::time::Duration;

use anstream::println;
use tokio::net::TcpListener;

use crate::access::auth::Principal;
use crate::base::crypto::random_text;
use crate::config::settings::Secret;
use crate::edge::node::{Docent, Node, Purpose};

const SWEEP: Duration = Duration::from_secs(10);

impl Docent {
    /// Serves on `listener`, in place of the setting `listen`, until `shutdown` finishes. Then it closes streams
    /// and waits for the requests in flight.
    ///
    /// # Errors
    /// If MongoDB cannot be reached at start, or a function is not valid.
    pub async fn serve(
        mut self,
        listener: TcpListener,
        shutdown: impl Future<Output = ()>,
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        self.settings.bound_to(listener.local_addr()?);
        let needs_key = !self.settings.expose.is_empty() && self.settings.key.is_none();
        if needs_key {
            self.settings.key = Some(Secret::new(format!("docent_{}", random_text::<32>())));
        }
        let node = Node::start(self, Purpose::Serve).await?;
        node.report_catalog(Principal::with_roles(vec![node.settings.auth.root_role.clone()]));
        if let Some(key) = node.settings.key.as_ref().filter(|_| needs_key) {
            // Standard output, so that it is not in the log.
            let (url, key) = (node.settings.public_base(), key.expose());
            println!(
                "Connect to {url}/mcp with the bearer key {key}\nIt lasts until this server stops. Set DOCENT_KEY to choose one."
            );
        }
        Ok(node.serve(listener, shutdown).await?)
    }
}

impl Node {
    /// Serves HTTP until `shutdown` finishes.
    pub async fn serve(
        self: Arc<Self>,
        listener: TcpListener,
        shutdown: impl Future<Output = ()>,
    ) -> anyhow::Result<()> {
        let tls = tls::acceptor(&self.settings.tls)?;
        tracing::info!(address = %listener.local_addr()?, url = %self.settings.public_base(), "listening");
        let sweeping = async {
            loop {
                tokio::time::sleep(SWEEP).await;
                self.mcp.sessions.sweep();
            }
        };
        tokio::select! {
            () = shutdown => {}
            () = sweeping => {}
            failed = listen::accept(listener, tls, routes::router(self.clone()), &self) => failed?,
        }
        self.stop().await;
        Ok(())
    }
}
