//! An executor extension that splits validation from execution, enforces the budget and propagates nulls.
//!
//! A request with no [`Run`] in its data is only validated. One with a run was validated before.

use std::sync::Arc;

use async_graphql::extensions::{
    Extension, ExtensionContext, ExtensionFactory, NextExecute, NextResolve, NextValidation, ResolveInfo,
};
use async_graphql::{Response, ServerError, ServerResult, ValidationResult, Value};
use async_trait::async_trait;

use super::run::Run;
use crate::base::error::Result;

pub(super) struct Hooks;

impl ExtensionFactory for Hooks {
    fn create(&self) -> Arc<dyn Extension> {
        Arc::new(Self)
    }
}

#[async_trait]
impl Extension for Hooks {
    async fn validation(
        &self,
        context: &ExtensionContext<'_>,
        next: NextValidation<'_>,
    ) -> Result<ValidationResult, Vec<ServerError>> {
        match context.data_opt::<Arc<Run>>() {
            Some(_) => Ok(ValidationResult { cache_control: Default::default(), complexity: 0, depth: 0 }),
            None => next.run(context).await,
        }
    }

    async fn execute(
        &self,
        context: &ExtensionContext<'_>,
        operation: Option<&str>,
        next: NextExecute<'_>,
    ) -> Response {
        match context.data_opt::<Arc<Run>>() {
            Some(_) => next.run(context, operation).await,
            None => Response::default(),
        }
    }

    /// Runs around every field and every item of a list.
    async fn resolve(
        &self,
        context: &ExtensionContext<'_>,
        info: ResolveInfo<'_>,
        next: NextResolve<'_>,
    ) -> ServerResult<Option<Value>> {
        let Some(run) = context.data_opt::<Arc<Run>>() else { return Ok(None) };
        let path = info.path_node;
        if !run.admit(path) {
            // The result is thrown away, but the executor panics if an item of introspection has no value.
            return Ok(Some(Value::Null));
        }
        if info.is_for_introspection {
            let value = next.run(context, info).await?;
            if let Some(Value::String(text)) = &value {
                run.charge(text.len());
            }
            return Ok(value);
        }
        let is_non_null = info.return_type.ends_with('!');
        let mut value = None;
        if !run.is_nullified(path) {
            // The executor's only failure here is a missing non-null value, which the resolver has reported.
            value = next.run(context, info).await.ok().flatten();
        }
        // A null in a non-null child may have propagated up to this value.
        if run.is_nullified(path) {
            value = None;
        }
        if value.is_none() && is_non_null {
            run.nullify(path.parent);
        }
        // The executor writes an object with no selected fields as null.
        Ok(value.map(|value| if value == Value::Null { Value::Object(Default::default()) } else { value }))
    }
}
