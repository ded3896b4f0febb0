//! The provider of the functions that an embedding program has registered.

use std::sync::Arc;

use async_trait::async_trait;
use http::Method;
use serde_json::Value;

use super::calls::{self, Prepared};
use super::view::{Bases, Pinned};
use crate::agent::mcp::{
    Action, Call, CallResult, Descriptor, InvalidationHook, McpAware, McpContext, McpResource, Param,
    ParamType,
};
use crate::api::dispatch::Api;
use crate::api::extend::Function;
use crate::base::ejson::from_value;
use crate::base::error::Result;
use crate::request::http::HttpRequest;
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
        let schema = &function.parameters;
        let is_required =
            |name: &str| schema["required"].as_array().is_some_and(|names| names.contains(&name.into()));
        let params = schema["properties"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, property)| (name.clone(), param_of(property, is_required(name))));
        let open = !schema["properties"].is_object()
            || !matches!(schema["additionalProperties"], Value::Null | Value::Bool(false));
        let action = Action {
            params: params.collect(),
            body_schema: Some(schema.clone()),
            guarded: true,
            open,
            depends_on: standing.depends_on,
            ..Action::write("execute")
        };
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

    fn request(&self, call: &Call) -> Result<HttpRequest> {
        let arguments = from_value(&call.args.clone().into(), self.api.settings.limits.max_depth)?;
        Ok(HttpRequest::new(Method::POST, Pinned::of(&call.resource)?.route.path()).with_json(&arguments))
    }
}

fn param_of(property: &Value, required: bool) -> Param {
    let kinds = [
        ParamType::String,
        ParamType::Integer,
        ParamType::Number,
        ParamType::Boolean,
        ParamType::Object,
        ParamType::Array,
    ];
    Param {
        kind: kinds
            .into_iter()
            .find(|kind| serde_json::to_value(kind).is_ok_and(|name| name == property["type"])),
        description: property["description"].as_str().map(str::to_owned),
        allowed: property.get("enum").cloned(),
        default: property.get("default").cloned(),
        required,
        unchecked: false,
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
        calls::describe(&self.api, &self.bases, ctx, &call, self.request(&call)?)
    }

    async fn call(&self, ctx: &McpContext, call: Call) -> Result<CallResult> {
        Ok(calls::run(&self.api, ctx, &call, Prepared { request: self.request(&call)?, hints: Vec::new() })
            .await?
            .0)
    }
}
