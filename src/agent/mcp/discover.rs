//! `mcp_discover`: a page of the catalog, or one resource's context.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::registry::Found;
use super::tool_list::ToolName;
use super::tools::take_text;
use super::{Descriptor, Example, McpContext, McpResource, Tools, Transport};
use crate::base::crypto::digest;
use crate::base::error::{Error, ErrorCode, Result};

const USUAL_LIMIT: u64 = 50;
const ENVELOPE_BYTES: usize = 500;
const STILL_READING: &str = "The fields of some collections are not known yet, so only their names were searched. Repeat the search to cover more.";
const NO_MATCH: &str = "No resource matches that query, so this is the catalog from its start.";

/// Where a page of the catalog starts.
#[derive(Default, Serialize, Deserialize)]
struct PageStart {
    /// In a plain listing, so that a change between pages causes no gap.
    after: Option<String>,
    /// In a search.
    skip: u32,
}

impl Tools {
    pub(super) async fn discover(&self, ctx: &McpContext, mut input: Map<String, Value>) -> Result<String> {
        if let Some(reference) = take_text(&mut input, "resource") {
            return serde_json::to_string(&self.describe(ctx, &reference).await?).map_err(Error::internal);
        }
        let (query, kind) = (take_text(&mut input, "query"), take_text(&mut input, "kind"));
        let most = u64::from(self.settings.limits.max_pagesize);
        let limit = input
            .get("limit")
            .map_or(Some(USUAL_LIMIT), Value::as_u64)
            .filter(|limit| (1..=most.max(USUAL_LIMIT)).contains(limit));
        let limit = limit.ok_or_else(|| Error::invalid(format!("`limit` must be from 1 to {most}")))?;
        let binding = digest(
            &[
                "discover",
                ctx.principal.name(),
                query.as_deref().unwrap_or(""),
                kind.as_deref().unwrap_or(""),
            ]
            .map(str::as_bytes),
        );
        let start: PageStart = take_text(&mut input, "cursor")
            .map_or(Some(PageStart::default()), |cursor| self.sealer.open(&binding, &cursor))
            .ok_or_else(|| Error::invalid("This cursor is not valid for this user, query and kind"))?;

        let all = &self.registry.listing(ctx).resources;
        let rest = &all[all.partition_point(|resource| Some(&resource.uri) <= start.after.as_ref())..];
        let is_prepared = self
            .source
            .prepare(if query.is_some() { all } else { &rest[..rest.len().min(limit as usize)] })
            .await;

        let listing = self.registry.listing(ctx);
        let mut matching: Vec<&Arc<McpResource>> = listing.resources.iter().collect();
        let mut found: Option<Vec<_>> = query.as_ref().map(|query| listing.search(query).collect());
        if let Some(kind) = kind.as_deref().map(str::trim) {
            let kinds = listing.resources.iter().map(|resource| resource.kind.as_str());
            if !listing.resources.iter().any(|resource| resource.kind == kind)
                && crate::base::nearest::nearest(kind, kinds.clone()).is_some()
            {
                return Err(
                    Error::invalid(format!("`{kind}` is not a kind of resource")).suggesting(kind, kinds)
                );
            }
            matching.retain(|resource| resource.kind == kind);
            found.iter_mut().for_each(|found| found.retain(|resource| resource.kind == kind));
        }
        let total = found.as_ref().map_or(matching.len(), Vec::len);
        let mut hint = None;
        match found {
            _ if listing.resources.is_empty() => hint = self.source.why_empty(&ctx.principal),
            Some(found) if found.is_empty() => hint = Some(NO_MATCH.to_owned()),
            Some(found) => matching = found,
            None => {}
        }
        let first = start
            .after
            .map_or(start.skip as usize, |after| matching.partition_point(|resource| resource.uri <= after));
        let (mut entries, mut bytes) = (Vec::new(), ENVELOPE_BYTES);
        for resource in matching.iter().skip(first).take(limit as usize) {
            let entry = entry_of(resource).to_string();
            bytes += entry.len() + 1;
            if bytes > self.settings.limits.max_result_bytes && !entries.is_empty() {
                break;
            }
            entries.push(entry);
        }
        let end = first + entries.len();
        let last = if query.is_none() { matching.get(end.saturating_sub(1)) } else { None };
        let next = PageStart { after: last.map(|last| last.uri.clone()), skip: end as u32 };
        let cursor = if end < matching.len() {
            format!(r#","next_cursor":"{}""#, self.sealer.seal(&binding, &next)?)
        } else {
            String::new()
        };
        let mut hints = Vec::from_iter(hint);
        if query.is_some() && !is_prepared {
            hints.push(STILL_READING.to_owned());
        }
        let hints = if hints.is_empty() { String::new() } else { format!(r#","hints":{}"#, json!(hints)) };
        Ok(format!(r#"{{"resources":[{}],"total":{total}{cursor}{hints}}}"#, entries.join(",")))
    }

    /// A resource's context: its details, how to sign in, and its examples with their descriptors.
    pub async fn describe(&self, ctx: &McpContext, reference: &str) -> Result<McpResource> {
        let found = self.registry.find(ctx, reference)?;
        let detailed = Arc::new(found.provider.context(ctx, &found.resource).await?);
        let mut resource = Arc::unwrap_or_clone(self.registry.permitted(ctx, detailed));
        for mut example in std::mem::take(&mut resource.examples) {
            match self.render(ctx, &found, &example).await {
                Ok(rendered) => example.rendered = Some(rendered),
                // Another provider's resource may have no HTTP form.
                Err(_) if resource.revision == 0 && resource.action(&example.action).is_some() => {}
                Err(error) if matches!(error.code(), ErrorCode::Forbidden | ErrorCode::UnknownAction) => {
                    continue;
                }
                Err(error) => {
                    resource.warnings.push(format!(
                        "The example \"{}\" is left out, because it fails: {}.",
                        example.description,
                        error.message()
                    ));
                    continue;
                }
            }
            resource.examples.push(example);
        }
        let names: Vec<String> = resource.actions.iter().map(|action| action.name.clone()).collect();
        let mut methods: Vec<&str> = resource.actions.iter().map(|action| action.method).collect();
        methods.sort_unstable();
        methods.dedup();
        let caller = json!({ "name": ctx.principal.name(), "roles": ctx.principal.roles(), "effective_permissions": methods });
        resource
            .details
            .insert("auth".into(), json!({ "schemes": ["bearer", "basic"], "current_principal": caller }));
        resource.transports.get_or_insert_with(|| {
            if names.is_empty() {
                return Vec::new();
            }
            vec![Transport { name: "http", actions: names, ..Transport::default() }]
        });
        Ok(resource)
    }

    async fn render(&self, ctx: &McpContext, found: &Found<'_>, example: &Example) -> Result<Descriptor> {
        let input = Map::from_iter([("args".to_owned(), example.args.clone())]);
        found
            .provider
            .how_to_call(
                ctx,
                self.prepare(ctx, ToolName::HowToCall, &found.resource, &example.action, input)?,
            )
            .await
    }
}

fn entry_of(resource: &McpResource) -> Value {
    let actions: Map<String, Value> =
        resource.actions.iter().map(|action| (action.name.clone(), action.required().collect())).collect();
    let mut entry = json!({ "uri": resource.uri, "kind": resource.kind, "description": resource.description, "actions": actions });
    let conditional = resource.actions.iter().filter(|action| !action.depends_on.is_empty());
    let depends_on: Map<String, Value> =
        conditional.map(|action| (action.name.clone(), action.depends_on.clone().into())).collect();
    if !depends_on.is_empty() {
        entry["depends_on"] = depends_on.into();
    }
    entry
}
