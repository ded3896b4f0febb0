//! Makes a call of a network request. Some paths have two meanings, and what is stored decides between them.

use std::sync::Arc;

use bson::Bson;
use http::Method;

use super::{Api, ApiCall};
use crate::access::auth::Principal;
use crate::api::request::Request;
use crate::base::error::Result;
use crate::base::namespace::Owner;
use crate::model::snapshot::Snapshot;
use crate::request::file::unwrapped;
use crate::request::http::{HttpRequest, MULTIPART};
use crate::request::profile::Profile;
use crate::request::route::{Place, Route, Target};
use crate::request::session::{Joining, SESSIONS};

impl Api {
    /// A network request, judged by the current snapshot.
    pub fn call(&self, principal: Principal, mut http: HttpRequest) -> Result<ApiCall> {
        let snapshot = self.store.snapshot()?;
        let mut route = Route::parse(&http.path, &self.settings.mounts)?;
        if http.method == Method::POST
            && let Some(stored) = self.stored_function_at(&route, &snapshot)
        {
            route = stored;
        }
        if route.segments.first().is_some_and(|first| first == SESSIONS)
            && !Self::is_stored(&route, &snapshot)
        {
            route.target = Target::Nowhere;
        }
        self.unwrap_file_metadata(&mut http, &route, &snapshot);
        let profile = Profile { joins: Joining::of(&http)?, ..Profile::http(&self.settings.limits) };
        Ok(ApiCall { snapshot, principal, request: Arc::new(Request::sent(http, route)), profile })
    }

    /// Whether the path's first segment names a database or a collection that exists. One of the server's newer
    /// paths gives way to that.
    pub fn is_stored(route: &Route, snapshot: &Snapshot) -> bool {
        let is_first = |db: &String| route.segments.first() == Some(db);
        match &route.target {
            Target::Collection(ns, _) if !is_first(&ns.db) => snapshot.collection(ns).is_some(),
            Target::Collection(ns, _) => snapshot.has(&Owner::Database(ns.db.clone())),
            Target::Database(db, _) => snapshot.has(&Owner::Database(db.clone())),
            _ => false,
        }
    }

    /// `route` as that of a stored function, unless a registered function or a stored collection has its path first.
    pub fn stored_function_at(&self, route: &Route, snapshot: &Snapshot) -> Option<Route> {
        let stored = route.as_stored_function(&self.settings.mounts)?;
        let is_defined =
            matches!(&stored.target, Target::Function(name) if snapshot.function(name).is_some());
        let is_meant = match &route.target {
            Target::Function(name) => is_defined && !self.extensions.functions.contains_key(&name.name),
            Target::Collection(ns, _) => is_defined || snapshot.collection(ns).is_none(),
            _ => false,
        };
        if is_meant { Some(stored) } else { None }
    }

    /// Before permissions read the body, so that no wrapper hides a field from them.
    fn unwrap_file_metadata(&self, http: &mut HttpRequest, route: &Route, snapshot: &Snapshot) {
        if let Target::Collection(ns, Place::Document(_)) = &route.target
            && snapshot.collection(ns).is_some_and(|found| found.is_bucket())
            && http.upload.is_none()
            && http.media_type().as_deref() != Some(MULTIPART)
            && let Ok(Some(Bson::Document(body))) = http.body(self.settings.limits.max_depth)
        {
            match unwrapped(body) {
                Ok(Some(metadata)) => http.set_body(metadata.into()),
                Ok(None) => {}
                Err(error) => http.refuse_body(error),
            }
        }
    }
}
