//! Runs a GraphQL query. Its resolvers only make pipelines, which go through permissions here.

use bson::{Bson, Document};

use super::{Engine, Job};
use crate::access::acl::{Authorized, Gate};
use crate::base::error::{ErrorCode, Result};
use crate::base::namespace::Namespace;
use crate::model::graphql::{Caller, DocumentLoader, QueryApp, Reply};

impl Engine {
    pub async fn query_app(&self, job: &Job<'_>, app: &Authorized<QueryApp>) -> Reply {
        let query = match &app.query {
            Ok(query) => query,
            Err(refusal) => return refusal.clone(),
        };
        let principal = job.principal;
        let user =
            if principal.is_anonymous() { Bson::Null } else { principal.user.attributes.clone().into() };
        let caller = Caller { user, mode: job.json, deadline: job.budget.deadline() };
        app.service.execute(query, caller, &AppLoader { engine: self, job, app }).await
    }
}

struct AppLoader<'a> {
    engine: &'a Engine,
    job: &'a Job<'a>,
    app: &'a Authorized<QueryApp>,
}

impl DocumentLoader for AppLoader<'_> {
    async fn fetch(
        &self,
        ns: &Namespace,
        pipelines: Vec<Vec<Document>>,
        allow_disk_use: bool,
    ) -> Result<Vec<Vec<Document>>> {
        let (Job { snapshot, principal, budget, .. }, settings) = (*self.job, &*self.engine.settings);
        let lookups =
            Gate { snapshot, settings, principal }.app_lookups(self.app, ns, pipelines, allow_disk_use)?;
        let found = self.engine.lookup(&lookups, settings.graphql.max_documents, budget).await;
        found.map_err(|error| match error.code() {
            ErrorCode::LimitExceeded => error.within("graphql.max_documents"),
            _ => error,
        })
    }
}
