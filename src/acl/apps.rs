//! Authorises what a GraphQL app reads.

use bson::Document;

use super::gate::Unscoped;
use super::{Authorized, Gate};
use crate::error::Result;
use crate::graphql::RunAs;
use crate::namespace::Namespace;
use crate::operation::{Lookup, QueryApp};

/// It reads nothing until each of its lookups has been through [`Gate::app_lookups`].
impl Unscoped for QueryApp {}

impl Gate<'_> {
    /// The pipelines that an admitted query runs on `ns`: as a view, or within the caller's own permissions.
    pub fn app_lookups(
        &self,
        app: &Authorized<QueryApp>,
        ns: &Namespace,
        pipelines: Vec<Vec<Document>>,
        allow_disk_use: bool,
    ) -> Result<Vec<Authorized<Lookup>>> {
        let as_caller = app.operation.run_as == RunAs::Caller;
        let source = if as_caller { self.source(ns, true)? } else { self.source_as_view(ns)? };
        pipelines
            .into_iter()
            .map(|stages| self.pipeline(&source, stages, as_caller, allow_disk_use))
            .collect()
    }
}
