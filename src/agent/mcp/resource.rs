//! A resource, as agents see it.

use std::any::Any;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use super::Descriptor;

/// Something that an agent can discover and call.
#[derive(Clone, Debug, Serialize)]
pub struct McpResource {
    pub(crate) uri: String,
    pub(crate) kind: String,
    pub(crate) description: String,
    #[serde(serialize_with = "by_name")]
    pub(crate) actions: Vec<Arc<Action>>,
    /// Where it is `None`, every action goes over HTTP.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) transports: Option<Vec<Transport>>,
    #[serde(flatten)]
    pub(crate) details: Map<String, Value>,
    pub(crate) examples: Vec<Example>,
    pub(crate) warnings: Vec<String>,
    pub(crate) subscribable: bool,
    /// Actions that it has, and that this caller may not take.
    #[serde(skip)]
    pub(crate) withheld: Vec<&'static str>,
    /// The names of its fields, for search.
    #[serde(skip)]
    pub(crate) keywords: Vec<String>,
    /// Differs when the definition behind it does.
    #[serde(skip)]
    pub(crate) revision: u64,
    /// What its provider found it in, so that one call is served from one state.
    #[serde(skip)]
    pub(crate) pinned: Option<Arc<dyn Any + Send + Sync>>,
}

fn by_name<S: Serializer>(actions: &[Arc<Action>], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(actions.iter().map(|action| (&action.name, action)))
}

impl McpResource {
    /// A resource with no actions. `kind` is any short word, such as `report`.
    pub fn new(uri: impl Into<String>, kind: impl Into<String>, description: impl Into<String>) -> Self {
        Self {
            uri: uri.into(),
            kind: kind.into(),
            description: description.into(),
            actions: Vec::new(),
            transports: None,
            details: Map::new(),
            examples: Vec::new(),
            warnings: Vec::new(),
            subscribable: false,
            withheld: Vec::new(),
            keywords: Vec::new(),
            revision: 0,
            pinned: None,
        }
    }

    /// Adds an action.
    #[must_use]
    pub fn with_action(mut self, action: Action) -> Self {
        self.actions.push(Arc::new(action));
        self
    }

    /// Adds an example, which the context shows with its descriptor.
    #[must_use]
    pub fn with_example(mut self, example: Example) -> Self {
        self.examples.push(example);
        self
    }

    /// Adds a field to the resource's context.
    #[must_use]
    pub fn with_detail(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.details.insert(name.into(), value.into());
        self
    }

    /// Says that [`McpAware::subscribe`](super::McpAware::subscribe) takes it.
    #[must_use]
    pub fn subscribable(self) -> Self {
        Self { subscribable: true, ..self }
    }

    /// Its URI.
    pub fn uri(&self) -> &str {
        &self.uri
    }

    /// The URI's path, which names it too.
    pub fn path(&self) -> &str {
        let after_scheme = self.uri.split_once("://").map_or(self.uri.as_str(), |(_, rest)| rest);
        after_scheme.find('/').map_or("/", |start| &after_scheme[start..])
    }

    pub(crate) fn action(&self, name: &str) -> Option<&Arc<Action>> {
        self.actions.iter().find(|action| action.name == name)
    }

    /// Feeds `hasher` everything that a caller should be told has changed.
    pub(super) fn fingerprint(&self, hasher: &mut impl Hasher) {
        (&self.uri, &self.kind, &self.description, self.revision, &self.warnings, &self.details).hash(hasher);
        self.examples
            .iter()
            .for_each(|example| (&example.description, &example.action, &example.args).hash(hasher));
        for action in &self.actions {
            (&action.name, &action.depends_on, &action.server_sets).hash(hasher);
            if self.revision == 0 {
                serde_json::to_string(action).ok().hash(hasher);
            }
        }
    }
}

/// A way of reaching some of a resource's actions.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Transport {
    pub name: &'static str,
    pub actions: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url_scheme: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub media_type: Option<&'static str>,
}

/// Something that can be done with a resource.
#[derive(Clone, Debug, Serialize)]
pub struct Action {
    #[serde(skip)]
    pub(crate) name: String,
    pub(crate) method: &'static str,
    /// After the URI of the resource, or of its collection.
    pub(crate) path_template: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) description: Option<String>,
    pub(crate) params: IndexMap<String, Param>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) body_schema: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) depends_on: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) server_sets: Vec<String>,
    #[serde(skip)]
    pub(crate) writes: bool,
    /// Whether it honours `dry_run`, `confirm` and `idempotency_key`.
    #[serde(skip)]
    pub(crate) guarded: bool,
    /// An argument, such as `avars`, that may hold the others.
    #[serde(skip)]
    pub(crate) envelope: Option<&'static str>,
    /// Whether it takes arguments besides its `params`.
    #[serde(skip)]
    pub(crate) open: bool,
    /// Whether its result is the resource's current content, and so serves `resources/read`.
    #[serde(skip)]
    pub(crate) readable: bool,
}

impl Action {
    /// An action that changes nothing, so `read_api` runs it.
    pub fn read(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            method: "GET",
            path_template: String::new(),
            description: None,
            params: IndexMap::new(),
            body_schema: None,
            depends_on: Vec::new(),
            server_sets: Vec::new(),
            writes: false,
            guarded: false,
            envelope: None,
            open: false,
            readable: true,
        }
    }

    /// An action that may change something, so only `call_api` runs it, and never in read-only mode.
    pub fn write(name: impl Into<String>) -> Self {
        Self { method: "POST", writes: true, readable: false, ..Self::read(name) }
    }

    /// Says what it does.
    #[must_use]
    pub fn with_description(self, description: impl Into<String>) -> Self {
        Self { description: Some(description.into()), ..self }
    }

    /// Adds a parameter.
    #[must_use]
    pub fn with_param(mut self, name: impl Into<String>, param: Param) -> Self {
        self.params.insert(name.into(), param);
        self
    }

    pub(crate) fn required(&self) -> impl Iterator<Item = &str> {
        self.params.iter().filter(|(_, param)| param.required).map(|(name, _)| name.as_str())
    }
}

/// The JSON type of an argument. Text that spells a value of that type is converted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ParamType {
    /// Text.
    String,
    /// A whole number.
    Integer,
    /// Any number.
    Number,
    /// `true` or `false`.
    Boolean,
    /// An object.
    Object,
    /// An array.
    Array,
}

/// One argument of an action.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Param {
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub(crate) kind: Option<ParamType>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) description: Option<String>,
    pub(crate) required: bool,
    #[serde(rename = "enum", skip_serializing_if = "Option::is_none")]
    pub(crate) allowed: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) default: Option<Value>,
    /// Its provider converts and checks it, and `kind` is only shown.
    #[serde(skip)]
    pub(crate) unchecked: bool,
}

impl Param {
    /// An optional argument.
    pub fn new(kind: ParamType) -> Self {
        Self { kind: Some(kind), ..Self::default() }
    }

    /// Says what it means.
    #[must_use]
    pub fn with_description(self, description: impl Into<String>) -> Self {
        Self { description: Some(description.into()), ..self }
    }

    /// Makes it one that every call must give.
    #[must_use]
    pub fn required(self) -> Self {
        Self { required: true, ..self }
    }
}

/// A call for agents to follow.
#[derive(Clone, Debug, Serialize)]
pub struct Example {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) description: String,
    pub(crate) action: String,
    pub(crate) args: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) rendered: Option<Descriptor>,
}

impl Example {
    /// A call of `action` with the object `args`.
    pub fn new(description: impl Into<String>, action: impl Into<String>, args: Value) -> Self {
        Self { description: description.into(), action: action.into(), args, rendered: None }
    }
}
