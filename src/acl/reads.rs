//! Authorises finds, counts, and the further reads that relations and GraphQL mappings make.

use bson::{Document, doc};
use http::Method;

use super::{Authorized, Gate, Grant, Scope};
use crate::api::{ApiRequest, Route};
use crate::error::{Error, Result};
use crate::metadata::{CollectionAction, Relation};
use crate::namespace::Namespace;
use crate::operation::{Count, Find, Lookup, Selection};

/// Leave to read one collection. Its scope says how much of it.
#[derive(Clone, Debug)]
pub(crate) struct Source(pub Namespace);

/// A relation to load, and those to load from its documents in turn.
#[derive(Clone, Debug)]
pub(crate) struct Expansion {
    pub relation: Relation,
    pub source: Authorized<Source>,
    pub nested: Vec<Expansion>,
}

impl Grant<'_> {
    pub fn find(&self, mut find: Find) -> Result<Authorized<Find>> {
        let scope = self.read_scope(&find.ns)?;
        scope.check_filter(&find.filter)?;
        scope.check_keys(&find.keys)?;
        if let Selection::Many(listing) = &find.selection {
            listing.sort.iter().try_for_each(|sort| scope.check_sort(sort))?;
            // A sparse or partial index chooses rows by fields that its name and keys do not show.
            listing.hint.iter().try_for_each(|_| scope.check_unnamed("`hint`"))?;
        }
        for path in &find.expand {
            self.gate.expand(&find.ns, &scope, path, &mut find.expansions)?;
        }
        Ok(Authorized { operation: find, scope })
    }

    pub fn count(&self, count: Count) -> Result<Authorized<Count>> {
        let scope = self.read_scope(&count.ns)?;
        scope.check_filter(&count.filter)?;
        count.hint.iter().try_for_each(|_| scope.check_unnamed("`hint`"))?;
        Ok(Authorized { operation: count, scope })
    }
}

impl Gate<'_> {
    /// What the caller may read of `ns` with a GET that has a `filter`, or that has no parameters at all.
    pub fn source(&self, ns: &Namespace, filtered: bool) -> Result<Authorized<Source>> {
        ns.check()?;
        let denied = || Error::forbidden(format!("You may not read `{}`", ns.coll));
        let route = Route::to_collection(ns, &self.settings.mounts).ok_or_else(denied)?;
        let request = ApiRequest::new(Method::GET, route.path());
        let request = if filtered { request.with_parameter("filter", "{}") } else { request };
        let scope =
            self.admit(&route, &request).and_then(|grant| grant.read_scope(ns)).map_err(|_| denied())?;
        Ok(Authorized { operation: Source(ns.clone()), scope })
    }

    /// All of `ns` but passwords, for a definition that an operator wrote and that reads like a view.
    pub fn source_as_view(&self, ns: &Namespace) -> Result<Authorized<Source>> {
        ns.check()?;
        Ok(Authorized {
            operation: Source(ns.clone()),
            scope: Scope::new(Document::new(), self.password_guard(ns)),
        })
    }

    /// The relations of `ns` that a caller with `scope` there can follow.
    pub fn relations(&self, ns: &Namespace, scope: &Scope) -> Vec<Expansion> {
        let follow = |relation: &Relation| {
            let block = self.snapshot.collection(&relation.target)?.mcp.as_ref()?;
            let route = Route::to_collection(&relation.target, &self.settings.mounts)?;
            let source = self.source(&relation.target, true).ok()?;
            let offers_documents = block.actions.as_ref().is_none_or(|actions| {
                actions.iter().any(|action| matches!(action, CollectionAction::Query | CollectionAction::Get))
            });
            let usable = self.shows(block, &route)
                && offers_documents
                && !self.settings.is_control(&relation.target)
                && scope.shows(relation.local_field())
                && source.scope.shows(relation.foreign_field());
            usable.then(|| Expansion { relation: relation.clone(), source, nested: Vec::new() })
        };
        self.snapshot
            .collection(ns)
            .into_iter()
            .flat_map(|collection| &collection.relations)
            .filter_map(follow)
            .collect()
    }

    fn expand(&self, ns: &Namespace, scope: &Scope, path: &str, chosen: &mut Vec<Expansion>) -> Result<()> {
        let (name, rest) = path.split_once('.').map_or((path, None), |(name, rest)| (name, Some(rest)));
        if !chosen.iter().any(|expansion| expansion.relation.name == name) {
            let available = self.relations(ns, scope);
            let found = available.iter().find(|expansion| expansion.relation.name == name).cloned();
            chosen.push(found.ok_or_else(|| {
                Error::invalid(format!("`{name}` is not a relation that you can expand on `{}`", ns.coll))
                    .suggesting(name, available.iter().map(|expansion| expansion.relation.name.as_str()))
            })?);
        }
        match (chosen.iter_mut().find(|expansion| expansion.relation.name == name), rest) {
            (Some(Expansion { source, nested, .. }), Some(rest)) => {
                self.expand(&source.operation.0, &source.scope, rest, nested)
            }
            _ => Ok(()),
        }
    }
}

impl Authorized<Source> {
    /// A find on this source. An empty `sort` is no order.
    pub fn find(
        &self,
        filter: Document,
        sort: Document,
        skip: u32,
        limit: u32,
    ) -> Result<Authorized<Lookup>> {
        self.scope.check_filter(&filter)?;
        self.scope.check_sort(&sort)?;
        let mut stages =
            vec![doc! { "$match": crate::document::all_of([self.scope.rows().clone(), filter]) }];
        stages.extend((!sort.is_empty()).then(|| doc! { "$sort": sort }));
        stages.extend((skip > 0).then(|| doc! { "$skip": i64::from(skip) }));
        stages.push(doc! { "$limit": i64::from(limit) });
        stages.extend(
            self.scope.projections().iter().map(|projection| doc! { "$project": projection.to_flags("") }),
        );
        Ok(self.lookup(stages, false))
    }

    /// The first `limit` documents in the order that they are stored, or in its reverse.
    pub fn ends(&self, limit: u32, newest: bool) -> Authorized<Lookup> {
        let mut stages = vec![doc! { "$match": self.scope.rows() }];
        stages.extend(newest.then(|| doc! { "$sort": { "_id": -1 } }));
        stages.push(doc! { "$limit": i64::from(limit) });
        stages.extend(
            self.scope.projections().iter().map(|projection| doc! { "$project": projection.to_flags("") }),
        );
        self.lookup(stages, false)
    }

    pub(super) fn lookup(&self, stages: Vec<Document>, allow_disk_use: bool) -> Authorized<Lookup> {
        Authorized {
            operation: Lookup { ns: self.operation.0.clone(), stages, allow_disk_use },
            scope: self.scope.clone(),
        }
    }
}
