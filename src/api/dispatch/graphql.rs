//! `POST /graphql/{app}`: from the request to an app's reply.

use std::sync::Arc;
use std::time::Instant;

use bson::{Bson, Document};
use http::Method;

use super::{Api, ApiCall, Outcome};
use crate::access::acl::{Authorized, Gate};
use crate::api::parse::{Parser, not_allowed};
use crate::base::ejson::JsonMode;
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::namespace::Namespace;
use crate::exec::engine::{Engine, Job};
use crate::model::graphql::{App, Caller, DocumentLoader, HOW_TO_NARROW, Reply, Request};
use crate::model::snapshot::Snapshot;
use crate::request::operation::QueryApp;
use crate::request::outcome::Data;

/// The enabled app that is served under `name`.
pub(crate) fn find_app<'a>(snapshot: &'a Snapshot, name: &str) -> Result<&'a Arc<App>> {
    snapshot.apps.find(name).ok_or_else(|| Error::not_found("GraphQL app not found"))
}

impl Parser<'_> {
    pub fn query_app(&self, name: &str) -> Result<QueryApp> {
        let (request, max_depth) = (self.parameters.request, self.parameters.max_depth());
        if request.method != Method::POST {
            return Err(not_allowed(&request.method));
        }
        let app = find_app(self.snapshot, name)?;
        let service = app.service.clone().ok_or_else(|| {
            Error::invalid("This GraphQL app's definition is invalid")
                .with_hint("`docent check` shows an operator why.")
        })?;
        let sent = match request.media_type().as_deref() {
            Some("application/graphql") => Request::from_text(request.raw_body())?,
            Some("application/json") => match request.body(max_depth)? {
                Some(Bson::Document(body)) => Request::from_json(body, max_depth)?,
                _ => return Err(Error::invalid("The body must be one JSON object, with a `query`")),
            },
            _ => {
                return Err(Error::invalid(
                    "The Content-Type must be application/json or application/graphql",
                ));
            }
        };
        let query = service.prepare(&sent);
        // `how_to_call` stops at the plan, and must refuse what `read_api` would.
        match query.as_ref().err().and_then(Reply::failure) {
            Some(failure) if self.parameters.profile.agent().is_some() => Err(failure),
            _ => Ok(QueryApp { service, run_as: app.run_as, query }),
        }
    }
}

impl Api {
    pub(crate) async fn query_app(
        &self,
        call: &ApiCall,
        job: &Job<'_>,
        authorized: &Authorized<QueryApp>,
    ) -> Result<Outcome> {
        let QueryApp { service, query, .. } = &**authorized;
        let for_agent = call.profile.agent().is_some();
        let reply = match query {
            Err(refusal) => refusal.clone(),
            Ok(query) => {
                let principal = &call.principal;
                let user = if principal.is_anonymous() {
                    Bson::Null
                } else {
                    principal.user.attributes.clone().into()
                };
                let mode = if for_agent { JsonMode::Agent } else { job.json };
                let gate = self.gate(&call.snapshot, principal);
                let source = Lookups { gate, engine: &self.engine, app: authorized, deadline: job.deadline };
                service.execute(query, Caller { user, mode, deadline: job.deadline }, &source).await
            }
        };
        let json = serde_json::to_string(&reply).map_err(Error::internal)?;
        let budget = self.settings.limits.max_result_bytes;
        match reply.failure() {
            _ if !for_agent => Ok(Outcome::App(reply.status, json)),
            Some(failure) => Err(failure),
            None if json.len() > budget => {
                let message = format!(
                    "The result is {} bytes, but the most is {budget} (limits.max_result_bytes)",
                    json.len()
                );
                Err(Error::limit(message).with_hint(HOW_TO_NARROW))
            }
            None => Ok(Outcome::Data(Data { json, ..Data::default() })),
        }
    }
}

/// Takes an app's pipelines through permissions to the engine.
struct Lookups<'a> {
    gate: Gate<'a>,
    engine: &'a Engine,
    app: &'a Authorized<QueryApp>,
    deadline: Instant,
}

impl DocumentLoader for Lookups<'_> {
    async fn fetch(
        &self,
        ns: &Namespace,
        pipelines: Vec<Vec<Document>>,
        allow_disk_use: bool,
    ) -> Result<Vec<Vec<Document>>> {
        let lookups = self.gate.app_lookups(self.app, ns, pipelines, allow_disk_use)?;
        let found =
            self.engine.lookup(&lookups, self.gate.settings.graphql.max_documents, self.deadline).await;
        found.map_err(|error| match error.code() {
            ErrorCode::LimitExceeded => error.within("graphql.max_documents"),
            _ => error,
        })
    }
}
