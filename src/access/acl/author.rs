//! The rights of a definition's author, which a GraphQL app, a function or a stored join uses in place of its caller's.

use bson::Document;

use super::joins::JoinRights;
use super::scope::Scope;
use super::{Authorized, BoundWrite, Gate, Grant, Readable};
use crate::base::document::Mask;
use crate::base::error::{Error, Result};
use crate::base::namespace::{Namespace, SCHEMAS};
use crate::config::settings::StoredJoins;
use crate::model::graphql::{QueryApp, RunAs};
use crate::request::operation::{Invoke, Lookup, Write};

/// The one way past a caller's row filters and projections. Passwords stay hidden even from it.
#[derive(Clone, Copy)]
pub(crate) struct AuthorGrant<'a>(Gate<'a>);

/// An operation that runs a definition. Being admitted to it is what earns an [`AuthorGrant`].
pub(crate) trait RunsDefinition {}

impl RunsDefinition for Invoke {}
impl RunsDefinition for QueryApp {}

impl<'a> Gate<'a> {
    pub fn author_grant(self, _admitted: &Authorized<impl RunsDefinition>) -> AuthorGrant<'a> {
        AuthorGrant(self)
    }

    /// The pipelines that an admitted query runs on `ns`, with the rights that its app's `runAs` names.
    pub fn app_lookups(
        self,
        app: &Authorized<QueryApp>,
        ns: &Namespace,
        pipelines: Vec<Vec<Document>>,
        allow_disk_use: bool,
    ) -> Result<Vec<Authorized<Lookup>>> {
        let (readable, rights) = match app.run_as {
            RunAs::Caller => (self.readable(ns, true)?, JoinRights::Caller),
            RunAs::App => (self.author_grant(app).readable(ns)?, JoinRights::Author),
        };
        pipelines
            .into_iter()
            .map(|stages| self.pipeline(&readable, stages, &rights, allow_disk_use))
            .collect()
    }
}

impl Grant<'_> {
    /// The rights that the joins of an admitted aggregation on `ns` run with.
    pub(super) fn stored_join_rights(&self, ns: &Namespace) -> Result<JoinRights> {
        let Some(winner) = self.permission else { return Ok(JoinRights::Author) };
        if self.gate.settings.aggregation.stored_joins() == StoredJoins::Caller {
            return Ok(JoinRights::Caller);
        }
        let wins_collection = |filtered| {
            self.gate.with_read_grant(ns, filtered, |grant| {
                Ok(grant.permission.is_some_and(|other| std::ptr::eq(other, winner)))
            })
        };
        if wins_collection(true).or_else(|_| wins_collection(false)).unwrap_or(false) {
            return Ok(JoinRights::AuthorWhereUnrestricted);
        }
        Ok(JoinRights::AuthorExcept(Readable { ns: ns.clone(), scope: self.read_scope(ns)? }))
    }
}

impl AuthorGrant<'_> {
    pub fn readable(self, ns: &Namespace) -> Result<Readable> {
        self.0.settings.check_namespace(ns)?;
        let scope = Scope { rows: Document::new(), mask: Mask::new(self.0.password_guard(ns)) };
        Ok(Readable { ns: ns.clone(), scope })
    }

    pub fn write(self, write: Write) -> Result<Authorized<BoundWrite>> {
        self.0.settings.check_namespace(&write.ns)?;
        self.0.check_writable()?;
        if self.0.settings.is_control(&write.ns) || write.ns.coll == SCHEMAS {
            return Err(Error::forbidden(format!("A function cannot write `{}`", write.ns.coll)));
        }
        let mask = Mask::default();
        Ok(Authorized(BoundWrite { write, mask, readable: true, blind: false, apps_run_as_caller: false }))
    }
}
