//! Wiring and the network edge.

mod cors;
pub(crate) mod listen;
mod operations;
mod reply;
pub(crate) mod routes;
mod sign_in;
mod streams;
pub(crate) mod tls;

use std::sync::Arc;

use tokio::net::TcpListener;

use crate::agent::mcp::McpAware;
use crate::api::extend::{Function, Hook};
use crate::config::settings::Settings;
use crate::edge::node::{Node, Purpose};

/// A server that has not started yet, and what an embedding program adds to it.
pub struct Docent {
    pub(crate) settings: Settings,
    pub(crate) providers: Vec<Arc<dyn McpAware>>,
    pub(crate) functions: Vec<Function>,
    pub(crate) hooks: Vec<Arc<dyn Hook>>,
}

impl Docent {
    /// A server with these settings.
    pub fn new(settings: Settings) -> Self {
        Self { settings, providers: Vec::new(), functions: Vec::new(), hooks: Vec::new() }
    }

    /// Adds a provider's resources to the catalog.
    #[must_use]
    pub fn with_provider(mut self, provider: impl McpAware) -> Self {
        self.providers.push(Arc::new(provider));
        self
    }

    /// Registers a function.
    #[must_use]
    pub fn with_function(mut self, function: Function) -> Self {
        self.functions.push(function);
        self
    }

    /// Adds a hook. Hooks run in the order that they were added.
    #[must_use]
    pub fn with_hook(mut self, hook: impl Hook) -> Self {
        self.hooks.push(Arc::new(hook));
        self
    }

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
        Ok(Node::start(self, Purpose::Serve).await?.serve(listener, shutdown).await?)
    }
}
