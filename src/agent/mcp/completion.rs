//! Completion of the prompt's resource, and of a resource template's arguments.

use rmcp::model::{ArgumentInfo, CompletionInfo, Reference};
use serde_json::Value;

use super::prompts::{EXPLORE, RESOURCE};
use super::{McpContext, Tools};
use crate::base::error::{Error, Result};
use crate::request::description::{Param, ParamType};

const MAX_COMPLETIONS: usize = 100;

impl Tools {
    /// The values that hold what was typed. What this caller cannot see has none, like what does not exist.
    pub(super) fn complete(
        &self,
        ctx: &McpContext,
        reference: &Reference,
        argument: &ArgumentInfo,
    ) -> Result<CompletionInfo> {
        let uris = || self.registry.listing(ctx).resources.iter().map(|found| found.uri.clone()).collect();
        let mut values: Vec<String> = match reference {
            Reference::Prompt(prompt) if prompt.name == EXPLORE && argument.name == RESOURCE => uris(),
            Reference::Resource(template) => {
                let action = self.action_of_template(ctx, &template.uri);
                match action.as_ref().and_then(|action| action.params.get(&argument.name)) {
                    Some(param) => choices(param),
                    None if argument.name == "uri" => uris(),
                    None => Vec::new(),
                }
            }
            _ => Vec::new(),
        };
        let typed = argument.value.trim().to_lowercase();
        values.retain(|value| value.to_lowercase().contains(&typed));
        let total = values.len();
        values.truncate(MAX_COMPLETIONS);
        CompletionInfo::with_pagination(values, u32::try_from(total).ok(), total > MAX_COMPLETIONS)
            .map_err(Error::internal)
    }
}

fn choices(param: &Param) -> Vec<String> {
    let as_typed = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    match (&param.allowed, param.kind) {
        (Some(Value::Array(allowed)), _) => allowed.iter().map(as_typed).collect(),
        (_, Some(ParamType::Boolean)) => vec!["true".into(), "false".into()],
        _ => Vec::new(),
    }
}
