//! Which stages and operators a pipeline may use, at any depth.

use bson::{Bson, Document};

use crate::base::document::{find_key, only_field};
use crate::base::error::{Error, Result};
use crate::base::namespace::Namespace;
use crate::config::settings::AggregationSettings;

/// The stages that neither write nor read anything but their input.
const AD_HOC_STAGES: [&str; 22] = [
    "$match",
    "$project",
    "$addFields",
    "$set",
    "$unset",
    "$group",
    "$sort",
    "$limit",
    "$skip",
    "$count",
    "$unwind",
    "$sortByCount",
    "$bucket",
    "$bucketAuto",
    "$facet",
    "$replaceRoot",
    "$replaceWith",
    "$sample",
    "$setWindowFields",
    "$geoNear",
    "$redact",
    "$fill",
];

/// The rest of MongoDB's stages, separated by spaces.
const OTHER_STAGES: &str = "$out $merge $lookup $graphLookup $unionWith $densify $documents $search $searchMeta \
$vectorSearch $score $scoreFusion $rankFusion $collStats $indexStats $planCacheStats $queryStats $querySettings \
$currentOp $listSessions $listLocalSessions $listSearchIndexes $changeStream $changeStreamSplitLargeEvent";

/// The stage that `name` is a misspelling of. A name unlike any passes, since a newer MongoDB may know it.
pub(super) fn meant_stage(name: &str) -> Option<&'static str> {
    let known = AD_HOC_STAGES.into_iter().chain(OTHER_STAGES.split(' '));
    crate::base::nearest::nearest(name, known).filter(|meant| !meant.eq_ignore_ascii_case(name))
}

impl AggregationSettings {
    /// Refuses one stage if it holds anything blacklisted.
    pub fn check_names(&self, stage: &Document) -> Result<()> {
        for (label, names) in
            [("BLACKLISTED_STAGE", &self.stage_blacklist), ("BLACKLISTED_OPERATOR", &self.operator_blacklist)]
        {
            if let Some(name) =
                find_key(stage, &|key| names.iter().any(|name| name.eq_ignore_ascii_case(key)))
            {
                return Err(Error::forbidden(format!("{label}: `{name}` is not allowed on this server")));
            }
        }
        Ok(())
    }

    /// Checks bound stages that run in `db`, and returns the other collections that they name.
    pub fn check(&self, db: &str, stages: &[Document]) -> Result<Vec<Foreign>> {
        stages.iter().try_for_each(|stage| self.check_names(stage))?;
        let foreign = foreign_collections(db, stages)?;
        for Foreign { ns, .. } in &foreign {
            ns.check()?;
            if ns.db != db && !self.allow_cross_database {
                return Err(Error::forbidden(
                    "A pipeline cannot leave its database (aggregation.allow_cross_database)",
                ));
            }
        }
        Ok(foreign)
    }
}

/// A collection that a stage reads or writes besides its input.
#[derive(Debug, PartialEq)]
pub(crate) struct Foreign {
    pub ns: Namespace,
    pub writes: bool,
}

/// The collections that `stages`, run in `db`, name at any depth.
pub(crate) fn foreign_collections(db: &str, stages: &[Document]) -> Result<Vec<Foreign>> {
    let mut found = Vec::new();
    visit(stages.iter(), &mut |name, body| {
        let option = |key| body.as_document().and_then(|options| options.get(key));
        let (target, writes) = match name {
            "$lookup" | "$graphLookup" => (option("from"), false),
            "$unionWith" if body.as_document().is_some() && option("db").is_none() => (option("coll"), false),
            "$unionWith" => (Some(body), false),
            "$out" => (Some(body), true),
            "$merge" => (option("into").or(Some(body)), true),
            _ => return Ok(()),
        };
        let ns = match target {
            None => return Ok(()),
            Some(Bson::String(coll)) => Some(Namespace::new(db, coll)),
            Some(Bson::Document(parts)) => {
                parts.get_str("coll").ok().map(|coll| Namespace::new(parts.get_str("db").unwrap_or(db), coll))
            }
            Some(_) => None,
        };
        found.push(Foreign {
            ns: ns.ok_or_else(|| Error::invalid(format!("`{name}` must name a collection")))?,
            writes,
        });
        Ok(())
    })?;
    Ok(found)
}

/// Refuses a caller's own pipeline unless every stage is on the allowlist.
pub(crate) fn check_ad_hoc(stages: &[Document]) -> Result<()> {
    visit(stages.iter(), &mut |name, _| {
        if AD_HOC_STAGES.contains(&name) {
            return Ok(());
        }
        let message = format!("`{name}` is not a stage that an ad-hoc pipeline may use");
        Err(match crate::base::nearest::nearest(name, AD_HOC_STAGES) {
            Some(meant) => Error::invalid(message).with_hint(format!("Did you mean `{meant}`?")),
            None => Error::forbidden(message).with_hint(format!("Allowed: {}.", AD_HOC_STAGES.join(" "))),
        })
    })
}

/// Calls `each` with the name and body of every stage, nested ones too.
fn visit<'a>(
    stages: impl Iterator<Item = &'a Document>,
    each: &mut dyn FnMut(&str, &Bson) -> Result<()>,
) -> Result<()> {
    for stage in stages {
        let (name, body) = only_field(stage)
            .ok_or_else(|| Error::invalid("A stage is an object with one key, such as `$match`"))?;
        each(name, body)?;
        let nested = body.as_document().into_iter().flatten().filter(|(key, _)| match name {
            "$facet" => true,
            "$lookup" | "$unionWith" => *key == "pipeline",
            _ => false,
        });
        for (_, pipeline) in nested {
            visit(crate::base::document::elements(pipeline).iter().filter_map(Bson::as_document), each)?;
        }
    }
    Ok(())
}
