//! `execute` on a function that an embedding program has registered.

use serde_json::Value;

use super::prelude::*;
use crate::api::context::not_served;
use crate::api::extend::Function;
use crate::request::operation::Invoke;
use crate::request::route::Target;

#[derive(Clone, Debug)]
pub(crate) struct RunFunction {
    arguments: Document,
}

impl RunFunction {
    pub fn describe(function: &Function) -> Action {
        let schema = &function.parameters;
        let is_required =
            |name: &str| schema["required"].as_array().is_some_and(|names| names.contains(&name.into()));
        let properties = schema["properties"].as_object().into_iter().flatten();
        let is_closed = matches!(schema["additionalProperties"], Value::Null | Value::Bool(false));
        Action {
            params: properties
                .map(|(name, property)| (name.clone(), param_of(property, is_required(name))))
                .collect(),
            body_schema: Some(schema.clone()),
            guarded: true,
            open: !(schema["properties"].is_object() && is_closed),
            replies: || vec![HttpReply::json("The function's value", json!({}))],
            ..Action::write(Self::NAME)
        }
    }
}

impl ApiAction for RunFunction {
    const NAME: &str = "execute";
    const METHOD: Method = Method::POST;

    fn read(input: &mut dyn Input, _: &ActionContext<'_>) -> Result<Self> {
        Ok(Self { arguments: input.body()? })
    }

    fn print(&self, request: &mut HttpRequest) {
        request.set_body(self.arguments.clone().into());
    }

    fn authorize(self, context: &ActionContext<'_>, grant: &Grant<'_>) -> Result<Operation> {
        let Target::Function(name) = &context.route.target else { return Err(not_served()) };
        let invoke = Invoke { name: name.clone(), arguments: self.arguments };
        context.extensions.check(&invoke)?;
        Ok(Operation::Invoke(grant.permit(invoke)))
    }

    fn report(written: &Written, _: usize) -> Report {
        Report::of_json(if let Written::Returned { json, .. } = written {
            json.clone()
        } else {
            "null".into()
        })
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
        ..Param::default()
    }
}
