//! What an action is read and authorised against.

use std::sync::Arc;

use http::Method;

use crate::api::extend::Extensions;
use crate::base::error::{Error, ErrorCase, Result};
use crate::base::namespace::{Namespace, Owner};
use crate::config::settings::Settings;
use crate::model::graphql::App;
use crate::model::metadata::{Collection, StoredPipeline};
use crate::model::pipeline::OperatorPolicy;
use crate::model::snapshot::Snapshot;
use crate::request::profile::Profile;
use crate::request::route::{Place, Route, Target};

/// The definitions, settings and policies of one request, and the route that it names.
#[derive(Clone, Copy)]
pub(crate) struct ActionContext<'a> {
    pub snapshot: &'a Snapshot,
    pub settings: &'a Settings,
    pub extensions: &'a Extensions,
    pub profile: &'a Profile,
    pub route: &'a Route,
}

impl<'a> ActionContext<'a> {
    /// The collection that the route is in.
    pub fn collection(&self) -> Result<&'a Arc<Collection>> {
        let Target::Collection(ns, _) = &self.route.target else { return Err(not_served()) };
        self.snapshot.collection(ns).ok_or_else(|| missing(&Owner::Collection(ns.clone())))
    }

    pub fn namespace(&self) -> Result<Namespace> {
        Ok(self.collection()?.ns.clone())
    }

    /// The aggregation or stream that the route names.
    pub fn stored_pipeline(&self) -> Result<&'a Arc<StoredPipeline>> {
        let collection = self.collection()?;
        let (pipelines, uri, when_invalid) = match &self.route.target {
            Target::Collection(_, Place::Aggregation(uri)) => {
                (&collection.aggregations, uri, ErrorCase::BadPipeline)
            }
            Target::Collection(_, Place::Stream(uri)) => {
                (&collection.streams, uri, ErrorCase::BrokenDefinition)
            }
            _ => return Err(not_served()),
        };
        match pipelines.get(uri) {
            Some(Some(pipeline)) => Ok(pipeline),
            Some(None) => Err(Error::unavailable(format!(
                "The definition of `{uri}` is invalid; `docent check` says why"
            ))
            .in_case(when_invalid)),
            None => Err(Error::not_found(format!("This collection defines no `{uri}`"))),
        }
    }

    /// The enabled GraphQL app that the route names.
    pub fn app(&self) -> Result<&'a Arc<App>> {
        let Target::App(name) = &self.route.target else { return Err(not_served()) };
        self.snapshot.apps.find(name).ok_or_else(|| Error::not_found("GraphQL app not found"))
    }

    /// The operators and stages that a caller may write.
    pub fn operators(&self) -> OperatorPolicy<'a> {
        OperatorPolicy(self.settings)
    }
}

/// The error for a database or collection that does not exist.
pub(super) fn missing(owner: &Owner) -> Error {
    Error::not_found(format!("The {owner} does not exist"))
}

pub(super) fn not_served() -> Error {
    Error::not_found("Nothing is served at this path")
}

pub(super) fn not_allowed(method: &Method) -> Error {
    Error::invalid(format!("{method} is not allowed on this path")).in_case(ErrorCase::WrongMethod)
}
