//! What `--expose` adds to permissions: a caller of its own, and fields that are hidden because they look like secrets.

use std::sync::Arc;

use super::Gate;
use crate::base::document::{Projection, Visibility};
use crate::base::error::{Error, Result};
use crate::base::namespace::Namespace;
use crate::model::metadata::{Collection, Exposure};
use crate::model::permission::Permission;
use crate::request::operation::Write;
use crate::request::route::{Place, Route, Target};

impl Gate<'_> {
    /// The one permission that the caller of `--expose` has, where `route` is in a resource that a pattern names.
    pub(super) fn exposed_permission(&self, route: &Route) -> Option<&'static Arc<Permission>> {
        let Target::Collection(ns, place) = &route.target else { return None };
        let collection = self.snapshot.collection(ns).filter(|found| found.exposure != Exposure::None)?;
        let block = match place {
            Place::Aggregation(uri) => &collection.aggregations.get(uri)?.as_ref()?.mcp,
            Place::Stream(uri) => &collection.streams.get(uri)?.as_ref()?.mcp,
            _ => &collection.mcp,
        };
        block.as_ref().and(Permission::of_exposed())
    }

    /// Whether the secrets of `collection` are hidden from this caller. Where an operator wrote the block, they also
    /// wrote the permissions, but the caller of `--expose` has none of those.
    pub fn hides_secrets_of(&self, collection: &Collection) -> bool {
        match collection.exposure {
            Exposure::None => false,
            Exposure::OwnBlock => self.principal.is_exposed(),
            Exposure::Drafted => true,
        }
    }

    /// Refuses a write that would erase a secret without naming it, as sending back what was read does. Nobody chose
    /// to hide that field, so nobody expects to lose it.
    pub(super) fn keep_secrets(&self, write: &mut Write) -> Result<()> {
        let Some(secrets) = self.secret_guard(&write.ns)? else { return Ok(()) };
        let refusal = |what: &str| {
            Err(Error::forbidden(format!(
                "Replacing {what} would erase a field that is hidden because it looks like a secret"
            ))
            .with_hint("Set single fields inside it, or have the operator add --show-field."))
        };
        if !write.mutation.documents_mut().is_empty() && !write.mutation.only_inserts() {
            return refusal("the document");
        }
        let mut edits = write.mutation.update_mut().into_iter().flat_map(|update| &update.edits);
        match edits.find(|edit| edit.assigns() && secrets.visibility(&edit.path) == Visibility::Part) {
            Some(edit) => refusal(&format!("`{}`", edit.path)),
            None => Ok(()),
        }
    }

    /// The secrets of `collection` that are hidden, if this caller runs the server and so may be told of them.
    pub fn disclosed_secrets<'c>(&self, collection: &'c Collection) -> &'c [String] {
        let is_told = (self.is_root() || self.principal.is_exposed()) && self.hides_secrets_of(collection);
        collection.draft.as_ref().filter(|_| is_told).map_or(&[], |draft| &draft.findings.secrets)
    }

    /// Hides the secrets of `ns`. Until a sample has said which those are, nothing of it may be read.
    pub(super) fn secret_guard(&self, ns: &Namespace) -> Result<Option<Projection>> {
        if self.settings.expose.is_empty() {
            return Ok(None);
        }
        let Some(collection) = self.snapshot.collection(ns).filter(|found| self.hides_secrets_of(found))
        else {
            return Ok(None);
        };
        let Some(draft) = &collection.draft else {
            return Err(Error::unavailable(format!("`{}` has not been checked for secrets yet", ns.coll))
                .with_hint("Try again in a few seconds."));
        };
        let secrets = &draft.findings.secrets;
        Ok(if secrets.is_empty() { None } else { Some(Projection::new(false, secrets.clone())) })
    }
}
