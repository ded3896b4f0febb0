//! Authorises pipelines: binds their variables, polices their stages and puts the caller's scope in front.

use bson::{Bson, Document, doc};

use super::facts::Known;
use super::rules::resolve;
use super::scope::Scope;
use super::{Authorized, Gate, Grant, Readable};
use crate::base::document::{all_of, any_leaf, find_key, only_field, path, single};
use crate::base::error::{Error, Result};
use crate::base::namespace::{Namespace, SCHEMAS};
use crate::model::permission::Variable;
use crate::model::pipeline::{Foreign, check_ad_hoc, foreign_collections};
use crate::request::operation::{Aggregate, BoundPipeline, Invocation, Lookup, Stages};

impl Grant<'_> {
    pub fn aggregate(&self, aggregate: Aggregate) -> Result<Authorized<BoundPipeline>> {
        let Aggregate { ns, stages, cursor, concerns } = aggregate;
        let scope = self.read_scope(&ns)?;
        let rules = self.permission.map(|permission| &permission.rules);
        // A permission may hide a field that a stored pipeline computes or joins, and that its input lacks.
        let dropped = rules
            .and_then(|rules| rules.projection.as_ref())
            .filter(|projection| !projection.keeps() && matches!(stages, Stages::Stored(_)));
        let (stages, allow_disk_use) = match stages {
            Stages::Stored(invocation) => (self.bind(&invocation)?, invocation.pipeline.allow_disk_use),
            Stages::AdHoc(stages) => check_ad_hoc(&stages).map(|()| (stages, false))?,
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
        stages.extend(
            dropped.filter(|_| !writes).map(|projection| doc! { "$project": projection.to_flags("") }),
        );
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
                Known::Is(value) => crate::model::pipeline::check_is_data(name, &value).ok().map(|()| value),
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
            ("readFilter", &rules.read_filter),
            ("writeFilter", &rules.write_filter),
            ("mergeRequest", &rules.merge),
        ];
        let mut resolved: Document = named
            .into_iter()
            .filter_map(|(name, rule)| Some((name.to_owned(), resolve(rule, &self.facts).ok()?.into())))
            .collect();
        resolved
            .insert("projectResponse", rules.projection.as_ref().map(|projection| projection.to_flags("")));
        resolved
    }
}

impl Invocation {
    /// The caller's value for `name`: by that exact key, or else as a path such as `range.from` or `ids[0]`.
    pub fn given(&self, name: &str) -> Option<&Bson> {
        self.variables.get(name).or_else(|| path::get(&self.variables, &dotted(name)))
    }

    /// The default that `mcp.params` declares for `name`, or for the variable of which it is a part.
    fn default_of(&self, name: &str) -> Option<Bson> {
        let declared = |name: &str| self.pipeline.variables.get(name)?.declared.as_ref()?.default.clone();
        let part = dotted(name);
        let whole = path::root(&part);
        declared(name).or_else(|| {
            let default = declared(whole).filter(|_| self.given(whole).is_none())?;
            path::get(&single(whole, default), &part).cloned()
        })
    }

    /// Checks the caller's values against the types and enums of `mcp.params`.
    pub fn check_declared(&self) -> Result<()> {
        for (name, variable) in &self.pipeline.variables {
            let Some(declared) = &variable.declared else { continue };
            self.given(name).map_or(Ok(()), |value| declared.check(name, value))?;
            // An exact key wins over a path, so `ids[0]` would take the place of a part of what was checked.
            let is_part = |key: &&String| *key != name && path::is_within(&dotted(key), &dotted(name));
            if let Some(part) = self.variables.keys().find(is_part).filter(|_| declared.allowed.is_some()) {
                return Err(Error::invalid(format!(
                    "`{name}` has an enum, so give all of it, and not `{part}`"
                )));
            }
        }
        Ok(())
    }
}

/// `ids[0]` as `ids.0`.
fn dotted(name: &str) -> String {
    name.replace('[', ".").replace(']', "")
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
        let foreign = self.settings.aggregation.check(&ns.db, stages)?;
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
    let counts_all_rows = |leaf: &Bson| leaf.as_str().is_some_and(|text| text.starts_with("$$SEARCH_META"));
    if stages.iter().flat_map(Document::values).any(|body| any_leaf(body, &mut { counts_all_rows })) {
        return Err(Error::forbidden("`$$SEARCH_META` describes rows that are hidden from you"));
    }
    let (mut front, added_fields) = lead(&mut stages, scope)?;
    // No `$match` moves above a `$limit`. Without one, an `$expr` could run, and fail, on a hidden row.
    if scope.hides_rows() && stages.iter().any(|stage| find_key(stage, &|key| key == "$expr").is_some()) {
        front.push(doc! { "$limit": i64::MAX });
    }
    for projection in scope.mask.projections() {
        let mut flags = projection.to_flags("");
        flags.extend(
            added_fields.iter().filter(|_| projection.keeps()).map(|field| (field.clone(), Bson::Int32(1))),
        );
        front.push(doc! { "$project": flags });
    }
    front.extend(stages);
    Ok(front)
}

/// The stages that apply the row filter, and the fields that they add. A stage that MongoDB needs first is moved here.
fn lead(stages: &mut Vec<Document>, scope: &Scope) -> Result<(Vec<Document>, Vec<String>)> {
    let rows = scope.rows.clone();
    let (front, added_fields) = match stages.first().and_then(only_field) {
        Some(("$geoNear", Bson::Document(options))) => {
            let query = options.get_document("query").cloned().unwrap_or_default();
            scope.check_filter(&query)?;
            match options.get_str("key") {
                Ok(key) => scope.check_field(key, "in `$geoNear`")?,
                Err(_) => scope.check_unnamed("`$geoNear` without `key`")?,
            }
            let outputs = ["distanceField", "includeLocs"]
                .into_iter()
                .filter_map(|option| options.get_str(option).ok());
            let added_fields = outputs.filter(|field| !scope.mask.shows(field)).map(str::to_owned).collect();
            let mut options = options.clone();
            options.insert("query", all_of([rows, query]));
            (vec![doc! { "$geoNear": options }], added_fields)
        }
        Some(("$match", Bson::Document(filter))) if find_key(filter, &|key| key == "$text").is_some() => {
            scope.check_filter(filter)?;
            (vec![doc! { "$match": all_of([rows, filter.clone()]) }], Vec::new())
        }
        Some((name @ ("$search" | "$vectorSearch"), body)) => {
            scope.check_unnamed(&format!("`{name}`"))?;
            (vec![single(name, body.clone()), doc! { "$match": rows }], Vec::new())
        }
        // Even an empty `$match` makes MongoDB refuse stages such as `$collStats`, which must come first.
        _ => return Ok((vec![doc! { "$match": rows }], Vec::new())),
    };
    stages.remove(0);
    Ok((front, added_fields))
}
