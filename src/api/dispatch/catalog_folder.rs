//! Under `--catalog`, keeps requests away from the places in the cluster that the folder stands in for.

use bson::Bson;
use http::Method;

use super::{Api, ApiCall};
use crate::base::error::Result;
use crate::base::namespace::SCHEMAS;
use crate::request::http::HttpForm;
use crate::request::route::{Place, Target};
use crate::store::definitions::Catalog;
use crate::store::folder::{Id, Key};

impl Api {
    /// Refuses a write of metadata, and any request for stored schemas, apps, permissions or users. The cluster's
    /// copies would not be the ones in force.
    pub(super) fn refuse_what_files_hold(&self, call: &ApiCall) -> Result<()> {
        let Some(catalog) = self.store.catalog() else { return Ok(()) };
        let (request, settings) = (&*call.request, &self.settings);
        let defines = matches!(request.method, Method::PUT | Method::PATCH | Method::DELETE);
        let file = match &request.route.target {
            Target::Collection(ns, place) if settings.is_control(ns) || ns.coll == SCHEMAS => {
                let sent = || {
                    request.http().body(settings.limits.max_depth).ok()??.as_document()?.get("_id").cloned()
                };
                let id = Id(match place {
                    Place::Document(id) => id.into(),
                    _ => sent().unwrap_or_else(|| Bson::from("NAME")),
                });
                match ns {
                    _ if *ns == settings.auth.users => catalog.file_of_user(&id.to_string()),
                    _ if *ns == settings.auth.acl => catalog.file_of(&Key::Permission(id)),
                    _ if *ns == settings.graphql.apps => catalog.file_of(&Key::App(id)),
                    _ => catalog.file_of(&Key::Schema { db: ns.db.clone(), id }),
                }
            }
            Target::Collection(ns, Place::Itself) if defines => catalog.file_of(&Key::Collection(ns.clone())),
            Target::Database(db, Place::Itself) if defines => catalog.file_of(&Key::Database(db.clone())),
            _ => return Ok(()),
        };
        self.gate(&call.snapshot, &call.principal).admit(&request.method, &request.route, request)?;
        Err(Catalog::refusal(&file))
    }
}
