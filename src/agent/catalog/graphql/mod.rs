//! The provider of GraphQL apps.

mod builder;
mod outline;

use std::sync::Arc;

use async_trait::async_trait;

use super::calls::{self, ToolRequest};
use super::view::{Bases, Pinned, View};
use crate::agent::mcp::{Call, CallResult, Descriptor, InvalidationHook, McpAware, McpContext, McpResource};
use crate::api::dispatch::Api;
use crate::base::error::{Error, Result};
use crate::model::graphql::App;
use crate::model::snapshot::Snapshot;
use crate::request::route::{Route, Target};

pub(crate) struct GraphQlProvider {
    api: Arc<Api>,
    bases: Bases,
}

impl GraphQlProvider {
    pub fn new(api: Arc<Api>) -> Self {
        Self { bases: Bases::of(&api), api }
    }

    fn view<'a>(&'a self, snapshot: &'a Snapshot, ctx: &'a McpContext) -> View<'a> {
        View { gate: self.api.gate(snapshot, &ctx.principal), bases: &self.bases }
    }
}

/// The resource of the app at `route`, with its examples.
pub(super) fn in_full(view: View<'_>, route: &Route) -> Option<McpResource> {
    let app = app_at(view.gate.snapshot, route)?;
    builder::detail(app, builder::build(view, route, app)?).ok()
}

/// The app whose own URI is `route`. Its `_id` is an alias over HTTP, but names no resource.
fn app_at<'a>(snapshot: &'a Snapshot, route: &Route) -> Option<&'a Arc<App>> {
    let Target::App(uri) = &route.target else { return None };
    snapshot.apps.find(uri).filter(|app| app.uri.as_ref() == Some(uri))
}

#[async_trait]
impl McpAware for GraphQlProvider {
    fn register_invalidation_hook(&self, hook: InvalidationHook) {
        self.api.store.on_publish(move || hook.invalidate());
    }

    fn describe_mcp(&self, ctx: &McpContext) -> Vec<Arc<McpResource>> {
        let snapshot = self.api.store.latest();
        let view = self.view(&snapshot, ctx);
        let built = snapshot
            .apps
            .served()
            .filter_map(|(uri, app)| builder::build(view, &view.route(&Target::App(uri.clone()))?, app));
        built.map(Arc::new).collect()
    }

    fn find(&self, ctx: &McpContext, reference: &str) -> Option<Arc<McpResource>> {
        let (snapshot, route) = (self.api.store.latest(), self.bases.route_of(reference, &self.api)?);
        let resource = builder::build(self.view(&snapshot, ctx), &route, app_at(&snapshot, &route)?)?;
        Some(Pinned { snapshot, route }.attach(resource))
    }

    async fn context(&self, _ctx: &McpContext, resource: &McpResource) -> Result<McpResource> {
        let Pinned { snapshot, route } = Pinned::of(resource)?;
        builder::detail(
            app_at(snapshot, route).ok_or_else(|| Error::internal("a pinned app is missing"))?,
            resource.clone(),
        )
    }

    async fn how_to_call(&self, ctx: &McpContext, call: Call) -> Result<Descriptor> {
        calls::require_http(&call)?;
        ToolRequest::new(&self.api, ctx, &call, None)?.describe(&self.api, &self.bases)
    }

    async fn call(&self, ctx: &McpContext, call: Call) -> Result<CallResult> {
        Ok(ToolRequest::new(&self.api, ctx, &call, None)?.run(&self.api).await?.result)
    }
}
