//! What a service implements to appear in the catalog.

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use tokio::sync::watch;

use super::{Call, CallResult, Descriptor, McpResource};
use crate::access::auth::Principal;
use crate::base::error::{Error, Result};

/// Yields whenever a resource's data has changed, and ends when that can no longer be followed.
pub type Changes = BoxStream<'static, ()>;

/// Who is asking, and where the server is.
#[derive(Clone, Debug)]
pub struct McpContext {
    pub(crate) principal: Principal,
    pub(crate) base_url: Arc<str>,
}

impl McpContext {
    /// The caller.
    pub fn principal(&self) -> &Principal {
        &self.principal
    }

    /// The server's public URL, with no trailing slash.
    pub fn base_url(&self) -> &str {
        &self.base_url
    }
}

/// Tells the server that a provider's resources may have changed.
#[derive(Clone, Debug)]
pub struct InvalidationHook(pub(super) watch::Sender<u64>);

impl InvalidationHook {
    /// Drops the cached catalogs, and notifies each connected caller whose catalog now differs.
    pub fn invalidate(&self) {
        self.0.send_modify(|generation| *generation += 1);
    }
}

/// A source of resources for agents.
#[async_trait]
pub trait McpAware: Send + Sync + 'static {
    /// The resources that this caller may see, each with only the actions that they may take.
    ///
    /// The answer is cached for each caller until the invalidation hook is called.
    fn describe_mcp(&self, ctx: &McpContext) -> Vec<Arc<McpResource>>;

    /// Runs an action. Its arguments have been checked against the action's parameters.
    async fn call(&self, ctx: &McpContext, call: Call) -> Result<CallResult>;

    /// Called once, at start.
    fn register_invalidation_hook(&self, _hook: InvalidationHook) {}

    /// The resource with this URI or path, if this caller may see it. Override it where listing is slow.
    fn find(&self, ctx: &McpContext, reference: &str) -> Option<Arc<McpResource>> {
        self.describe_mcp(ctx)
            .into_iter()
            .find(|resource| resource.uri == reference || resource.path() == reference)
    }

    /// The resource with the details that are too costly to list.
    async fn context(&self, _ctx: &McpContext, resource: &McpResource) -> Result<McpResource> {
        Ok(resource.clone())
    }

    /// The HTTP request that does what [`McpAware::call`] does.
    async fn how_to_call(&self, _ctx: &McpContext, _call: Call) -> Result<Descriptor> {
        Err(Error::invalid("This resource has no HTTP form").with_hint("Use read_api or call_api."))
    }

    /// Follows the data of a resource that is marked as subscribable.
    async fn subscribe(&self, _ctx: &McpContext, _resource: &McpResource) -> Result<Changes> {
        Err(Error::invalid("This resource cannot be subscribed to"))
    }
}
