//! Tells the operator at start what is off, and why a catalog is empty.

use bson::{Document, doc};

use super::Node;
use crate::access::auth::Principal;
use crate::agent::catalog::empty_catalog;
use crate::config::settings::Settings;
use crate::store::cluster::Cluster;
use crate::store::records;
use crate::store::server_error::is_unauthorized;

/// Logs what the settings, the kind of cluster and the MongoDB user's rights switch off.
pub(super) async fn abilities(cluster: &Cluster, settings: &Settings, lacks_indexes: bool) {
    if settings.aggregation.implies_author_joins() {
        tracing::warn!(
            "aggregation.stage_blacklist allows joins and aggregation.stored_joins is not set, so stored joins run with their author's rights; set it to `author` or `caller`"
        );
    }
    if settings.writes_nothing() {
        return tracing::info!(
            "read-only: nothing is written to the cluster. --allow-writes lets agents write"
        );
    }
    if !cluster.replicated {
        tracing::warn!(
            "MongoDB is standalone, so change streams, validated updates, dry runs and confirmed writes are off; a one-node replica set has them all"
        );
    }
    let losses = lost_to_rights(cluster, settings, lacks_indexes).await;
    if !losses.is_empty() {
        tracing::warn!("the MongoDB user's rights leave this off: {}", losses.join("; "));
    }
}

/// Each thing that is off, with the grant that would turn it on.
async fn lost_to_rights(cluster: &Cluster, settings: &Settings, lacks_indexes: bool) -> Vec<String> {
    let (mut losses, own) = (Vec::new(), &settings.state_database);
    if !cluster.writable {
        losses.push(format!(
            "every write, so the server is read-only (grant readWrite on the data and on `{own}`)"
        ));
    } else if !cluster.state_writable && settings.is_guest() {
        losses.push(format!(
            "stored audit records and OAuth sign-in, so writes are audited in this log, and confirmations and idempotency keys last only in this process (grant readWrite on `{own}`)"
        ));
    } else if !cluster.state_writable {
        losses.push(format!(
            "agents' writes, new API keys, OAuth sign-in and the audit log (grant readWrite on `{own}`, or use --expose or --catalog)"
        ));
    } else if lacks_indexes {
        losses.push(format!(
            "the indexes that expire records, so Docent deletes those itself (grant createIndex on `{own}`)"
        ));
    }
    if settings.is_guest() {
        return losses;
    }
    for (ns, loss, way_round) in [
        (&settings.auth.users, "signing in", ", or use --expose or --catalog"),
        (&settings.auth.acl, "permissions for any role but root", ""),
        (&records::keys(settings), "API keys", ""),
    ] {
        let probe = ns.on::<Document>(&cluster.client).find_one(doc! { "_id": "" }).await;
        if probe.is_err_and(|error| is_unauthorized(&error)) {
            losses.push(format!("{loss} (grant read on `{}`{way_round})", ns.db));
        }
    }
    losses
}

impl Node {
    /// Logs what was named and is not in the cluster, and why `principal` gets no resource if they get none.
    pub fn report_catalog(&self, principal: Principal) {
        let snapshot = self.api.store.latest();
        let mut lines = empty_catalog::unmatched_patterns(&snapshot, &self.settings);
        let absent =
            snapshot.collections().filter(|found| self.settings.catalog.is_some() && found.info.is_none());
        lines.extend(
            absent.map(|found| format!("{} has a file, but MongoDB lists no such collection yet", found.ns)),
        );
        let gate = self.api.gate(&snapshot, &principal);
        // Root sees whatever has opted in, and listing a large catalog would hold up the start.
        let has_some = gate.is_root()
            && self.settings.mongo.mcp
            && snapshot.collections().any(|found| found.has_resources());
        if !has_some
            && self.tools.registry.resources(&self.tools.registry.context(principal.clone())).is_empty()
        {
            lines.push(empty_catalog::why_empty(gate));
        }
        for line in lines {
            tracing::warn!("{line}");
        }
    }
}
