//! Says why a join finds nothing for any row.

use bson::{Bson, Document, doc};

use super::Inquiry;
use super::point::Point;
use super::profile::{Profile, is_comparable, quote, quote_all};
use super::values::Quotable;
use crate::base::document::{all_of, any_leaf};
use crate::base::likeness::SAME_WORDS;
use crate::model::pipeline::{Stage, conjuncts, join_keys, stages_of};
use crate::model::schema::FieldType;

/// How many keys of one side are looked for on the other.
const TRIED_KEYS: usize = 200;

impl Inquiry<'_> {
    /// Why the join at `index` of `point`'s stages never matches. `None` if it does.
    pub(super) async fn explain_join(&self, point: &Point, index: usize) -> Option<String> {
        let (outer, stage) = (point.before(index), &point.stages[index]);
        let (kind, body) = Stage::of(stage);
        let options = body.as_document()?;
        let matched = doc! { "$match": { options.get_str("as").ok()?: { "$ne": [] } } };
        if self.prober.has_rows(&outer.through(&[stage.clone(), matched])).await == Some(true) {
            return None;
        }
        let target = kind.joined_collection(&point.readable.namespace().db, body).ok()??;
        let inner = Point::start(self.prober.gate.freely_readable(&target)?);
        let mut reason = None;
        if let Some((local, foreign)) = join_keys(options) {
            reason = Box::pin(self.explain_keys(&outer, local, &inner, &foreign)).await;
        }
        if reason.is_none() {
            let found = Box::pin(self.find_culprit(inner, &own_stages(options), false)).await;
            reason = found.and_then(|(_, reasons)| reasons.into_iter().next());
        }
        let reason = reason.map_or_else(String::new, |reason| format!(" {reason}"));
        Some(format!("The join with `{}` in stage {} never matches.{reason}", target.coll, index + 1))
    }

    /// Why `local` at `outer` is never equal to `foreign` at `inner`. `None` if it sometimes is.
    async fn explain_keys(&self, outer: &Point, local: &str, inner: &Point, foreign: &str) -> Option<String> {
        let ours = self.prober.profile(outer, local).await?;
        if ours.values.is_empty() {
            return Some(self.explain_missing(outer, local, &[]).await);
        }
        let keys = &ours.values[..ours.values.len().min(TRIED_KEYS)];
        if self.prober.has_rows(&inner.then(doc! { "$match": { foreign: { "$in": keys } } })).await?
            || !self.prober.has_rows(inner).await?
        {
            return None;
        }
        let (theirs, target) = (self.prober.profile(inner, foreign).await?, inner.collection());
        let (Some(our_key), Some(their_key)) = (keys.first(), theirs.values.first()) else {
            return Some(self.explain_missing(inner, foreign, &[]).await);
        };
        let quotes = self.quotable(outer, local, &ours) == Quotable::Any
            && self.quotable(inner, foreign, &theirs) == Quotable::Any;

        let mut sentences = Vec::new();
        let is_other_type = !ours.values.iter().take(TRIED_KEYS).any(|key| theirs.holds_type_of(key));
        let (our_type, their_type) = (FieldType::of(our_key), FieldType::of(their_key));
        if is_other_type {
            sentences.push(format!(
                "`{local}` is of type {}, but `{foreign}` there is of type {}.",
                our_type.name(),
                their_type.name()
            ));
        }
        if let Some((ours, theirs)) = self.alike_pair(keys, &theirs) {
            let conversion = conversion_to(their_type).filter(|_| !is_comparable(ours, &theirs));
            sentences.push(match conversion {
                Some(operator) => format!("Convert `{local}` with `{operator}` first."),
                None if quotes => {
                    format!("The two sides are spelt differently: {} and {}.", quote(ours), quote(&theirs))
                }
                None => "The two sides differ in case, accents or spaces.".into(),
            });
            return Some(sentences.join(" "));
        }
        if !is_other_type {
            let examples = || {
                format!(
                    ": {} against {}",
                    quote_all(keys.iter().take(2)),
                    quote_all(theirs.values.iter().take(2))
                )
            };
            let examples = if quotes { examples() } else { String::new() };
            sentences.push(format!("`{local}` and `{foreign}` there have no value in common{examples}."));
        }
        if let Some((holder, _)) = self.find_holder(inner, &keys[..keys.len().min(3)], foreign).await {
            sentences.push(format!("`{holder}` of `{target}` has such values."));
        }
        Some(sentences.join(" "))
    }

    /// A key of each side that differ only in their type or spelling.
    fn alike_pair<'k>(&self, keys: &'k [Bson], theirs: &Profile) -> Option<(&'k Bson, Bson)> {
        keys.iter().take(5).find_map(|key| {
            let (likeness, value) = self.nearest(theirs, std::slice::from_ref(key)).into_iter().next()?;
            if likeness >= SAME_WORDS { Some((key, value)) } else { None }
        })
    }
}

fn conversion_to(kind: FieldType) -> Option<&'static str> {
    match kind {
        FieldType::String => Some("$toString"),
        FieldType::ObjectId => Some("$toObjectId"),
        FieldType::Integer => Some("$toLong"),
        FieldType::Number => Some("$toDouble"),
        FieldType::Decimal => Some("$toDecimal"),
        FieldType::Date => Some("$toDate"),
        _ => None,
    }
}

/// A join's own stages, without the conditions that depend on the outer row.
fn own_stages(options: &Document) -> Vec<Document> {
    let search = options.get_document("restrictSearchWithMatch").map(|filter| doc! { "$match": filter });
    let mut stages =
        options.get("pipeline").and_then(|stages| stages_of(stages.clone()).ok()).unwrap_or_default();
    stages.extend(search);
    let uses_variable = |condition: &Document| {
        condition
            .values()
            .any(|test| any_leaf(test, &mut |leaf| leaf.as_str().is_some_and(|text| text.starts_with("$$"))))
    };
    for filter in stages.iter_mut().filter_map(|stage| stage.get_document_mut("$match").ok()) {
        *filter = all_of(conjuncts(filter).into_iter().filter(|condition| !uses_variable(condition)));
    }
    stages
}
