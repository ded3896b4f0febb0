//! An action, as the HTTP operation that its descriptor prints.

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Value, json};

use super::schema;
use crate::agent::mcp::{Action, Param, ParamType};
use crate::request::route::{Place, Target};

const JSON: &str = "application/json";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Operation {
    operation_id: String,
    tags: [String; 1],
    summary: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    description: String,
    parameters: Vec<Parameter>,
    #[serde(skip_serializing_if = "Option::is_none")]
    request_body: Option<RequestBody>,
    responses: IndexMap<&'static str, Reply>,
}

#[derive(Serialize)]
struct Parameter {
    name: String,
    r#in: &'static str,
    required: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    #[serde(flatten)]
    form: Form,
}

/// How a parameter's value is written.
#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Form {
    /// As plain text.
    Schema(Value),
    /// As JSON.
    Content(Content),
}

/// By media type.
type Content = IndexMap<&'static str, Media>;

#[derive(Serialize)]
struct Media {
    schema: Value,
}

#[derive(Serialize)]
struct RequestBody {
    required: bool,
    content: Content,
}

#[derive(Serialize)]
struct Reply {
    description: &'static str,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    content: Content,
}

impl Operation {
    pub fn new(operation_id: String, tag: &str, action: &Action, target: &Target) -> Self {
        let (parameters, body) = match target {
            Target::Collection(_, Place::Itself) => (collection_parameters(action), collection_body(action)),
            Target::Collection(..) => (pipeline_parameters(action), None),
            _ => {
                let declared = action.body_schema.clone().map(schema::modern);
                (Vec::new(), Some(declared.unwrap_or_else(|| schema::of_params(action.params.iter()))))
            }
        };
        let notes = [
            ("Whether it is allowed depends on", &action.depends_on),
            ("The server sets", &action.server_sets),
        ];
        let notes = notes
            .iter()
            .filter(|(_, names)| !names.is_empty())
            .map(|(words, names)| format!("{words}: {}.", names.join(", ")));
        let failure = Reply {
            description: "A failure. 401, and a 403 from permissions, have no body.",
            content: json_content(json!({ "$ref": "#/components/schemas/Error" })),
        };
        Self {
            operation_id,
            tags: [tag.to_owned()],
            summary: action.name.clone(),
            description: notes.collect::<Vec<_>>().join(" "),
            parameters,
            request_body: body.map(|schema| RequestBody { required: true, content: json_content(schema) }),
            responses: successes(action, target).into_iter().chain([("default", failure)]).collect(),
        }
    }

    /// Takes in an action that has the same method and path, and that a parameter of its own selects.
    pub fn absorb(&mut self, other: Self) {
        self.summary = format!("{} or {}", self.summary, other.summary);
        for parameter in other.parameters {
            if !self.parameters.iter().any(|known| known.name == parameter.name) {
                self.parameters.push(Parameter { required: false, ..parameter });
            }
        }
        for (status, reply) in other.responses {
            self.responses
                .entry(status)
                .or_insert(Reply { content: Content::new(), ..reply })
                .content
                .extend(reply.content);
        }
    }
}

impl Parameter {
    fn optional(name: &str, description: &str, schema: Value) -> Self {
        let description = Some(description.to_owned());
        Self {
            name: name.to_owned(),
            r#in: "query",
            required: false,
            description,
            form: Form::Schema(schema),
        }
    }

    fn of(name: &str, param: &Param) -> Self {
        let schema = schema::of_param(&Param { description: None, ..param.clone() });
        let is_json = matches!(param.kind, Some(ParamType::Object | ParamType::Array));
        Self {
            name: name.to_owned(),
            r#in: "query",
            required: param.required,
            description: param.description.clone(),
            form: if is_json { Form::Content(json_content(schema)) } else { Form::Schema(schema) },
        }
    }

    fn cursor() -> Self {
        Self::optional(
            "cursor",
            "The X-Next-Cursor header of an earlier reply, or empty to start",
            json!({ "type": "string" }),
        )
    }
}

fn json_content(schema: Value) -> Content {
    Content::from([(JSON, Media { schema })])
}

fn collection_parameters(action: &Action) -> Vec<Parameter> {
    let (mut parameters, text) = (Vec::new(), || json!({ "type": "string" }));
    for (name, param) in &action.params {
        match name.as_str() {
            "body" | "note" => {}
            "id" => {
                let id_types =
                    json!({ "type": "string", "enum": ["STRING_OID", "OID", "STRING", "NUMBER", "DATE"] });
                parameters.push(Parameter {
                    r#in: "path",
                    form: Form::Schema(text()),
                    ..Parameter::of(name, param)
                });
                parameters.push(Parameter::optional("id_type", "How to read the id", id_types));
            }
            "with_count" => {
                let exact = json!({ "type": "string", "enum": ["exact"] });
                parameters.push(Parameter::optional("count", "Also answer with X-Total-Count", exact));
            }
            "expand" => {
                parameters.push(Parameter::optional(name, "Names of relations, separated by commas", text()))
            }
            _ => parameters.push(Parameter::of(name, param)),
        }
    }
    parameters.extend(action.params.contains_key("page").then(Parameter::cursor));
    parameters
}

fn collection_body(action: &Action) -> Option<Value> {
    if action.params.contains_key("note") {
        return Some(schema::of_params(action.params.iter()));
    }
    action.params.get("body")?;
    let document = action.body_schema.clone().map_or_else(|| json!({ "type": "object" }), schema::modern);
    let alternative = match action.method {
        "POST" => json!({ "type": "array", "items": document }),
        _ => {
            json!({ "type": "object", "description": "Update operators", "propertyNames": { "pattern": "^\\$" } })
        }
    };
    Some(json!({ "anyOf": [document, alternative] }))
}

fn pipeline_parameters(action: &Action) -> Vec<Parameter> {
    // Variables are the arguments that the provider converts. Paging, polling and `notify_when` are not.
    let variables = action.params.iter().filter(|(_, param)| param.unchecked);
    let mut parameters = Vec::from_iter(variables.clone().next().map(|_| Parameter {
        required: variables.clone().any(|(_, param)| param.required),
        form: Form::Content(json_content(schema::of_params(variables.clone()))),
        ..Parameter::optional("avars", "The pipeline's variables", Value::Null)
    }));
    for (name, param) in action.params.iter().filter(|(_, param)| !param.unchecked) {
        if name == "wait_seconds" {
            let description =
                "Answer with the events so far, after waiting up to this many seconds for a first";
            parameters.extend([
                Parameter::optional("poll", description, json!({ "type": "integer" })),
                Parameter::cursor(),
            ]);
        } else {
            parameters.push(Parameter::of(name, param));
        }
    }
    parameters
}

fn successes(action: &Action, target: &Target) -> Vec<(&'static str, Reply)> {
    let empty = |status, description| (status, Reply { description, content: Content::new() });
    let with = |description, schema| ("200", Reply { description, content: json_content(schema) });
    let count = json!({ "type": "integer" });
    let counts = || {
        let properties = json!({ "inserted": count, "matched": count, "modified": count, "deleted": count });
        with("What was written", json!({ "type": "object", "properties": properties }))
    };
    match (target, action.name.as_str()) {
        (Target::App(_), _) => vec![with("GraphQL's data and errors", json!({ "type": "object" }))],
        (Target::Function(_), _) => vec![with("The function's value", json!({}))],
        (_, "get") => vec![with("The document", json!({ "type": "object" }))],
        (_, "size") => vec![with(
            "How many documents match",
            json!({ "type": "object", "properties": { "_size": count } }),
        )],
        (_, "create") => vec![empty("201", "One document is stored, and Location has its URL"), counts()],
        (_, "update") => vec![empty("200", "The document is changed")],
        (_, "delete") => vec![empty("204", "The document is deleted")],
        (_, "update_many" | "delete_many") => vec![counts()],
        (_, "annotate") => vec![empty("2XX", "The note is stored")],
        (_, "subscribe") => {
            let content =
                Content::from([("text/event-stream", Media { schema: json!({ "type": "string" }) })]);
            vec![empty("101", "A WebSocket of events"), ("200", Reply { description: "Events", content })]
        }
        _ => vec![with("Documents", json!({ "type": "array", "items": { "type": "object" } }))],
    }
}
