//! Tries a block's examples as `how_to_call` would, with no cluster, so that definitions can be linted.

use std::sync::Arc;

use serde_json::Value;

use super::known_fields::KnownFields;
use super::view::{Bases, View};
use super::{calls, graphql, mongo};
use crate::access::acl::Gate;
use crate::agent::mcp::{Call, Example, McpResource, arguments_of_action};
use crate::api::dispatch;
use crate::api::extend::Extensions;
use crate::base::document::elements;
use crate::base::error::{Error, Result};
use crate::model::metadata::Collection;
use crate::model::snapshot::Snapshot;
use crate::request::operation::Profile;
use crate::request::route::{Route, Target};

/// The examples of the resource at `target` that fail for the caller at `gate`, by position.
pub(crate) fn failing_examples(
    gate: Gate<'_>,
    snapshot: &Arc<Snapshot>,
    target: &Target,
) -> Vec<(usize, Error)> {
    let view = View { gate, bases: &Bases { api: String::new(), public: String::new() } };
    let Some(route) = view.route(target) else { return Vec::new() };
    let collection = if let Target::Collection(ns, _) = target { snapshot.collection(ns) } else { None };
    let resource = match collection {
        Some(collection) => mongo::resource_with_examples(view, collection, &route),
        None => graphql::in_full(view, &route),
    };
    let Some(resource) = resource.map(Arc::new) else { return Vec::new() };
    let failure = |example| check_example(view, snapshot, collection, &route, &resource, example).err();
    resource
        .examples
        .iter()
        .enumerate()
        .filter_map(|(index, example)| Some((index, failure(example)?)))
        .collect()
}

/// `collection` is absent for an app.
fn check_example(
    view: View<'_>,
    snapshot: &Arc<Snapshot>,
    collection: Option<&Arc<Collection>>,
    route: &Route,
    resource: &Arc<McpResource>,
    example: &Example,
) -> Result<()> {
    let settings = view.gate.settings;
    let action = resource.action(&example.action).cloned().ok_or_else(|| {
        let names = resource.actions.iter().map(|action| action.name.as_str());
        Error::invalid(format!("The resource does not offer `{}`", example.action))
            .suggesting(&example.action, names)
    })?;
    let given = if let Value::Object(args) = &example.args { args.clone() } else { Default::default() };
    let call = Call {
        args: arguments_of_action(&action, given, settings.limits.max_depth)?,
        resource: resource.clone(),
        action,
        transport: None,
        cursor: None,
        dry_run: false,
        confirm: None,
        idempotency_key: None,
    };
    let request = match collection {
        Some(collection) => {
            mongo::request_for(
                view,
                route,
                collection,
                &call,
                &KnownFields::without_sample(view, collection, route),
            )?
            .request
        }
        None => graphql::request_for(route, &call, settings.limits.max_depth)?,
    };
    let (principal, profile) = (view.gate.principal.clone(), Profile::Agent(calls::agent_call(&call)));
    let api_call =
        dispatch::ApiCall { snapshot: snapshot.clone(), principal, request: Arc::new(request), profile };
    dispatch::plan(settings, &Extensions::default(), &api_call)?;

    let created = api_call.request.body(settings.limits.max_depth)?.filter(|_| example.action == "create");
    let documents = created.into_iter().flat_map(elements).filter_map(bson::Bson::as_document);
    let schema = collection.and_then(|collection| collection.schema().ok()?);
    // A missing field is not a fault, since a caller's mergeRequest may supply it.
    let mut violations =
        documents.flat_map(|document| schema.map(|schema| schema.violations(document))).flatten();
    match violations.find(|violation| !violation.path.is_empty()) {
        Some(violation) => Err(Error::invalid(format!(
            "The body breaks the schema at `{}`: {}",
            violation.path, violation.message
        ))),
        None => Ok(()),
    }
}
