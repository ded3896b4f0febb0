//! The provider of the functions that an embedding program has registered.

use std::sync::Arc;

use async_trait::async_trait;
use http::Method;

use super::calls::{self, ToolRequest};
use super::view::{Bases, Pinned, depending};
use crate::agent::mcp::{Call, CallResult, Descriptor, InvalidationHook, McpAware, McpContext, McpResource};
use crate::api::actions::RunFunction;
use crate::api::dispatch::Api;
use crate::api::extend::Function;
use crate::base::error::Result;
use crate::request::route::{Route, Target};

pub(crate) struct FunctionProvider {
    api: Arc<Api>,
    bases: Bases,
}

impl FunctionProvider {
    pub fn new(api: Arc<Api>) -> Self {
        Self { bases: Bases::of(&api), api }
    }

    fn build(&self, ctx: &McpContext, function: &Function) -> Option<Arc<McpResource>> {
        let (snapshot, route) = (
            self.api.store.latest(),
            Route::to(&Target::Function(function.name.clone()), &self.api.settings.mounts)?,
        );
        let standing = self.api.gate(&snapshot, &ctx.principal).standing(&Method::POST, &route)?;
        let action = depending(RunFunction::describe(function), &standing);
        let resource = McpResource::new(
            format!("{}{}", self.bases.public, route.path()),
            "function",
            &function.description,
        );
        Some(Pinned { snapshot, route }.attach(McpResource {
            keywords: action.params.keys().cloned().collect(),
            ..resource.with_action(action)
        }))
    }
}

#[async_trait]
impl McpAware for FunctionProvider {
    fn register_invalidation_hook(&self, hook: InvalidationHook) {
        self.api.store.on_publish(move || hook.invalidate());
    }

    fn describe_mcp(&self, ctx: &McpContext) -> Vec<Arc<McpResource>> {
        self.api
            .extensions
            .functions
            .values()
            .filter_map(|registered| self.build(ctx, &registered.function))
            .collect()
    }

    async fn how_to_call(&self, ctx: &McpContext, call: Call) -> Result<Descriptor> {
        calls::require_http(&call)?;
        ToolRequest::new(&self.api, ctx, &call, None)?.describe(&self.api, &self.bases)
    }

    async fn call(&self, ctx: &McpContext, call: Call) -> Result<CallResult> {
        Ok(ToolRequest::new(&self.api, ctx, &call, None)?.run(&self.api).await?.result)
    }
}
