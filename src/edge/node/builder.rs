//! What a node is built from.

use std::sync::Arc;

use crate::agent::mcp::McpAware;
use crate::api::extend::{Function, Hook};
use crate::config::settings::Settings;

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
}
