//! Authorises pipelines: binds their variables, polices their stages and puts the caller's scope in front.

use bson::{Bson, Document, doc};

use super::facts::Known;
use super::rules::{resolve_filter, resolve_merge};
use super::scope::Scope;
use super::{Authorized, Gate, Grant, Readable};
use crate::base::document::{all_of, any_leaf, find_key, path, single};
use crate::base::error::{Error, Result};
use crate::base::namespace::{Namespace, SCHEMAS};
use crate::model::metadata::Invocation;
use crate::model::permission::Variable;
use crate::model::pipeline::{
    Foreign, OperatorPolicy, Position, RowFilterPlace, Stage, check_is_data, foreign_collections,
};
use crate::request::operation::{BoundPipeline, Concerns, Lookup};

/// Whose pipeline an aggregation runs.
#[derive(Debug)]
pub(crate) enum Stages {
    Stored(Invocation),
    AdHoc(Vec<Document>),
}

impl Grant<'_> {
    pub fn aggregate(
        &self,
        ns: Namespace,
        stages: Stages,
        cursor: Option<String>,
        concerns: Concerns,
    ) -> Result<Authorized<BoundPipeline>> {
        let scope = self.read_scope(&ns)?;
        let rules = self.permission.map(|permission| &permission.rules);
        // A permission may hide a field that a stored pipeline computes or joins, and that its input lacks.
        let dropped = rules
            .and_then(|rules| rules.projection.as_ref())
            .filter(|projection| !projection.keeps() && matches!(stages, Stages::Stored(_)));
        let (stages, allow_disk_use) = match stages {
            Stages::Stored(invocation) => (self.bind(&invocation)?, invocation.pipeline.allow_disk_use),
            Stages::AdHoc(stages) => {
                OperatorPolicy(self.gate.settings).check_ad_hoc(&stages)?;
                (stages, false)
            }
        };
        let restricted =
            rules.is_some_and(|rules| !rules.read_filter.is_empty() || rules.projection.is_some());
        let writes = self.gate.police(&ns, &stages, restricted)?;
        // `$out` would replace the collection with the part that the caller sees, and `$merge` knows no `writeFilter`.
        if writes
            && (restricted
                || rules.is_some_and(|rules| !rules.write_filter.is_empty() || !rules.merge.is_empty()))
            && foreign_collections(&ns.db, &stages)?.contains(&Foreign { ns: ns.clone(), writes: true })
        {
            return Err(Error::forbidden(format!(
                "This pipeline writes `{}`, which your permission lets you change only in part",
                ns.coll
            )));
        }
        let mut stages = confine(stages, &scope)?;
        if !writes && let Some(projection) = dropped {
            stages.push(doc! { "$project": projection.to_flags("") });
        }
        Ok(Authorized(BoundPipeline { ns, stages, allow_disk_use, writes, cursor, concerns }))
    }

    /// The stored stages, with the caller's variables and the server's `@` ones in place.
    pub(super) fn bind(&self, invocation: &Invocation) -> Result<Vec<Document>> {
        let Invocation { pipeline, page, .. } = invocation;
        pipeline.template.bind(&|name: &str| match name {
            "@page" => Some(i64::from(page.number).into()),
            "@pagesize" | "@limit" => Some(i64::from(page.size).into()),
            "@skip" => i64::try_from(page.skip()).ok().map(Bson::from),
            "@user" if self.gate.principal.is_anonymous() => Some(Bson::Null),
            _ if path::root(name) == "@mongoPermissions" => {
                path::get(&single("@mongoPermissions", self.resolved_rules()), name).cloned()
            }
            _ if path::root(name) == "@user" => match Variable::parse(name)?.resolve(&self.facts) {
                Known::Is(value) if check_is_data(name, &value).is_ok() => Some(value),
                _ => None,
            },
            _ if name.starts_with('@') => None,
            _ => invocation.given(name).cloned().or_else(|| invocation.default_of(name)),
        })
    }

    /// What `@mongoPermissions` stands for. A filter that the permission lacks is empty, so `$match` takes it.
    fn resolved_rules(&self) -> Document {
        let Some(rules) = self.permission.map(|permission| &permission.rules) else {
            return doc! { "readFilter": {}, "writeFilter": {}, "mergeRequest": {}, "projectResponse": null };
        };
        let named = [
            ("readFilter", resolve_filter(&rules.read_filter, &self.facts)),
            ("writeFilter", resolve_filter(&rules.write_filter, &self.facts)),
            ("mergeRequest", resolve_merge(&rules.merge, &self.facts)),
        ];
        let mut resolved: Document =
            named.into_iter().filter_map(|(name, rule)| Some((name.to_owned(), rule.ok()?.into()))).collect();
        resolved
            .insert("projectResponse", rules.projection.as_ref().map(|projection| projection.to_flags("")));
        resolved
    }
}

impl Gate<'_> {
    /// Bound stages that only read, on `readable`. `as_caller` also holds the collections that they join to the
    /// caller's permissions.
    pub(super) fn pipeline(
        &self,
        readable: &Readable,
        stages: Vec<Document>,
        as_caller: bool,
        allow_disk_use: bool,
    ) -> Result<Authorized<Lookup>> {
        if self.police(&readable.ns, &stages, as_caller)? {
            return Err(Error::forbidden("This pipeline may only read"));
        }
        Ok(Authorized(Lookup {
            ns: readable.ns.clone(),
            stages: confine(stages, &readable.scope)?,
            allow_disk_use,
        }))
    }

    /// Checks the stages and every other collection that they name. Returns whether they write.
    pub(super) fn police(&self, ns: &Namespace, stages: &[Document], restricted: bool) -> Result<bool> {
        let foreign = OperatorPolicy(self.settings).check_pipeline(&ns.db, stages)?;
        for Foreign { ns: other, writes } in &foreign {
            if self.password_guard(other).is_some()
                || (*writes && (self.settings.is_control(other) || other.coll == SCHEMAS))
            {
                return Err(Error::forbidden(format!("A pipeline cannot reach `{}`", other.coll)));
            }
            if *writes {
                self.check_writable()?;
                if self.snapshot.collection(other).is_some_and(|target| target.schema_source.is_some()) {
                    return Err(Error::forbidden(format!(
                        "A pipeline cannot write `{}`, since that would skip its schema",
                        other.coll
                    )));
                }
            } else if restricted && (other == ns || self.readable(other, true)?.scope.is_restricted()) {
                return Err(Error::forbidden(format!(
                    "This pipeline joins `{}`, of which you may read only a part",
                    other.coll
                )));
            }
        }
        Ok(foreign.iter().any(|foreign| foreign.writes))
    }
}

/// Makes `stages` start from the rows and fields of `scope`.
fn confine(mut stages: Vec<Document>, scope: &Scope) -> Result<Vec<Document>> {
    if !scope.is_restricted() {
        return Ok(stages);
    }
    if stages.iter().any(|stage| find_key(stage, &|key| key == "$meta").is_some()) {
        scope.check_unnamed("`$meta`")?;
    }
    let mut counts_all_rows =
        |leaf: &Bson| leaf.as_str().is_some_and(|text| text.starts_with("$$SEARCH_META"));
    if stages.iter().flat_map(Document::values).any(|body| any_leaf(body, &mut counts_all_rows)) {
        return Err(Error::forbidden("`$$SEARCH_META` describes rows that are hidden from you"));
    }
    let (mut front, added_fields) = lead(&mut stages, scope)?;
    // No `$match` moves above a `$limit`. Without one, an `$expr` could run, and fail, on a hidden row.
    if scope.hides_rows() && stages.iter().any(|stage| find_key(stage, &|key| key == "$expr").is_some()) {
        front.push(doc! { "$limit": i64::MAX });
    }
    for projection in scope.mask.projections() {
        let mut flags = projection.to_flags("");
        if projection.keeps() {
            flags.extend(added_fields.iter().map(|field| (field.clone(), Bson::Int32(1))));
        }
        front.push(doc! { "$project": flags });
    }
    front.extend(stages);
    Ok(front)
}

/// The stages that apply the row filter, and the fields that they add. A stage that MongoDB needs first is moved here.
fn lead(stages: &mut Vec<Document>, scope: &Scope) -> Result<(Vec<Document>, Vec<String>)> {
    let rows = scope.rows.clone();
    let (front, added_fields) = match stages.first().map(Stage::of) {
        Some((Stage { row_filter: RowFilterPlace::InQuery, name, .. }, Bson::Document(options))) => {
            let query = options.get_document("query").cloned().unwrap_or_default();
            scope.check_filter(&query)?;
            match options.get_str("key") {
                Ok(key) => scope.check_field(key, &format!("in `{name}`"))?,
                Err(_) => scope.check_unnamed(&format!("`{name}` without `key`"))?,
            }
            let outputs = ["distanceField", "includeLocs"]
                .into_iter()
                .filter_map(|option| options.get_str(option).ok());
            let added_fields = outputs.filter(|field| !scope.mask.shows(field)).map(str::to_owned).collect();
            let mut options = options.clone();
            options.insert("query", all_of([rows, query]));
            (vec![single(*name, options)], added_fields)
        }
        Some((Stage { body: Position::Filter, .. }, Bson::Document(filter)))
            if find_key(filter, &|key| key == "$text").is_some() =>
        {
            scope.check_filter(filter)?;
            (vec![doc! { "$match": all_of([rows, filter.clone()]) }], Vec::new())
        }
        Some((Stage { row_filter: RowFilterPlace::After, name, .. }, body)) => {
            scope.check_unnamed(&format!("`{name}`"))?;
            (vec![single(*name, body.clone()), doc! { "$match": rows }], Vec::new())
        }
        // Even an empty `$match` makes MongoDB refuse stages such as `$collStats`, which must come first.
        _ => return Ok((vec![doc! { "$match": rows }], Vec::new())),
    };
    stages.remove(0);
    Ok((front, added_fields))
}
