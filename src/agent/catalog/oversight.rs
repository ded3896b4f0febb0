//! Takes what the tools report of writes to the audit log, and a user's own approval to its request.

use std::sync::Arc;

use async_trait::async_trait;

use crate::access::acl::Deciding;
use crate::access::auth::Principal;
use crate::agent::mcp::{Oversight, TriedWrite};
use crate::api::actions::{ActionEntry, ApiAction, UndoWrite};
use crate::api::dispatch::{Api, ApprovalsRequest};
use crate::base::ejson::from_value;
use crate::base::error::{Error, Result};
use crate::exec::engine::Decision;
use crate::request::profile::AuditedCall;
use crate::store::records::AuditOutcome;

/// A resource that the agent does not have may be any text.
const MAX_RESOURCE_BYTES: usize = 2048;
/// Deep enough for a compound id.
const ID_DEPTH: usize = 10;

/// The [`Oversight`] of the writes that `api` runs.
pub(crate) struct ApiOversight(pub Arc<Api>);

#[async_trait]
impl Oversight for ApiOversight {
    async fn approve_own(&self, principal: Principal, id: &str) -> Result<()> {
        let approval = ApprovalsRequest::Decide(id.to_owned(), Decision::Approve { reason: None });
        self.0.approvals(principal, approval, Deciding::InPerson).await.map(drop)
    }

    async fn record(&self, principal: &Principal, write: TriedWrite<'_>, failure: Option<&Error>) {
        let TriedWrite { resource, action, ids } = write;
        let resource =
            resource[..resource.floor_char_boundary(MAX_RESOURCE_BYTES)].trim().trim_end_matches('/');
        let uri = if resource.contains("://") {
            resource.to_owned()
        } else {
            format!("{}/{}", self.0.settings.api_base(), resource.trim_start_matches('/'))
        };
        let mut record =
            self.0.engine.new_record(principal, &AuditedCall::new(uri, action), AuditOutcome::Committed);
        // An undo's `id` is no document's.
        if action != UndoWrite::NAME {
            let ids = Vec::from_iter(ids.iter().filter_map(|id| from_value(id, ID_DEPTH).ok()));
            record.add_all(&ids);
        }
        self.0.audit_ending(record, failure).await;
    }

    fn is_write(&self, name: &str) -> bool {
        // Nothing may tell whether the resource is a function or a pipeline that only reads.
        name == "execute" || ActionEntry::named(name).is_some_and(|action| action.description.writes)
    }
}
