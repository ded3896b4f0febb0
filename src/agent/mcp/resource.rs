//! A resource, as agents see it.

use std::any::Any;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use super::Descriptor;
use crate::base::error::Error;
use crate::request::description::Action;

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
    /// Actions that this caller could take if the database could, each with the error that says why not.
    #[serde(skip)]
    pub(crate) impossible: Vec<(&'static str, Error)>,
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
            impossible: Vec::new(),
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

    pub(super) fn why_impossible(&self, action: &str) -> Option<&Error> {
        self.impossible.iter().find(|(name, _)| *name == action).map(|(_, error)| error)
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
