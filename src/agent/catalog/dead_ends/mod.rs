//! Explains an empty result: the stage and the condition that emptied it, and the way out.
//!
//! It asks MongoDB small questions with the caller's own rights, for at most `limits.max_hint_ms`, and says less when
//! that runs out. It never changes the answer.

mod conditions;
mod fields;
mod joins;
mod point;
mod probe;
mod profile;
mod sums;
mod values;

use std::sync::Arc;

use bson::{Bson, Document};
use serde_json::Value;

use self::point::Point;
use super::known_fields::KnownFields;
use crate::agent::mcp::{Call, CallResult};
use crate::api::dispatch::{Api, ApiCall};
use crate::model::pipeline::{Stage, foreign_collections, stages_of};
use crate::request::route::{Place, Target};

pub(super) use self::probe::Prober;
pub(super) use self::sums::explain_sums;

const MAX_HINTS: usize = 2;
/// The longest body that is looked at for empty facets.
const MAX_FACETS_BYTES: usize = 400;
/// The stages that can take every row away.
const FILTERING: [&str; 5] = ["$match", "$unwind", "$skip", "$redact", "$geoNear"];

/// One search for why there are no rows.
struct Inquiry<'a> {
    prober: Prober<'a>,
    known: &'a KnownFields,
    /// Whether the block of every collection that is read lets hints quote its values.
    quotes_values: bool,
}

/// Whether a pipeline gave the one row that `$facet` makes out of none.
pub(super) fn has_only_empty_facets(call: &Call, result: &CallResult) -> bool {
    fn holds_nothing(value: &Value) -> bool {
        match value {
            Value::Array(items) => items.iter().all(holds_nothing),
            Value::Object(fields) => fields.values().all(holds_nothing),
            _ => value.is_null() || *value == 0,
        }
    }
    let mut stages = call.args.get("pipeline").and_then(Value::as_array).into_iter().flatten();
    stages.any(|stage| stage.get("$facet").is_some())
        && result.body.len() <= MAX_FACETS_BYTES
        && serde_json::from_str::<Value>(&result.body)
            .is_ok_and(|body| holds_nothing(body.get("rows").unwrap_or(&body)))
}

/// One or two hints, or none where the data cannot be asked.
pub(super) async fn explain(
    api: &Arc<Api>,
    asked: &ApiCall,
    call: &Call,
    known: &KnownFields,
) -> Vec<String> {
    let gate = api.gate(&asked.snapshot, &asked.principal);
    let Target::Collection(ns, place) = &asked.request.route.target else { return Vec::new() };
    let (Some(readable), mut stages) = (gate.freely_readable(ns), api.stages_of(asked)) else {
        return Vec::new();
    };
    if stages.is_empty() {
        return Vec::new();
    }
    let joined = foreign_collections(&ns.db, &stages).unwrap_or_default();
    let quotes_values = joined.iter().map(|other| &other.ns).chain([ns]).all(|read| {
        asked
            .snapshot
            .collection(read)
            .and_then(|collection| collection.mcp.as_ref())
            .is_some_and(|block| block.values)
    });

    // These stages are not all that a stored pipeline or a write has, so they may well leave rows.
    let mut is_certain = !matches!(place, Place::Aggregation(_)) && !call.action.writes;
    let (mut numbered, mut facet) = (usize::MAX, None);
    if let Some(index) = stages.iter().position(|stage| stage.contains_key("$facet")) {
        let first = stages[index].get_document("$facet").ok().and_then(|facets| facets.iter().next());
        if let Some((name, Ok(inner))) = first.map(|(name, inner)| (name.clone(), stages_of(inner.clone()))) {
            stages.splice(index.., inner);
            (numbered, facet, is_certain) = (index, Some(name), false);
        }
    }
    let inquiry = Inquiry { prober: Prober::new(api, gate), known, quotes_values };
    let Some((index, reasons)) = inquiry.find_culprit(Point::start(readable), &stages, is_certain).await
    else {
        return Vec::new();
    };
    let place = match (index, facet) {
        (Some(index), Some(facet)) if index >= numbered => {
            format!("Stage {} (`$facet`) leaves `{facet}` no rows. ", numbered + 1)
        }
        (Some(index), _) if call.args.contains_key("pipeline") && !matches!(place, Place::Aggregation(_)) => {
            format!("Stage {} (`{}`) leaves no rows. ", index + 1, Stage::of(&stages[index]).0.name)
        }
        _ => String::new(),
    };
    let mut hints: Vec<String> = reasons.into_iter().take(MAX_HINTS).collect();
    if let Some(first) = hints.first_mut() {
        first.insert_str(0, &place);
    }
    hints
}

impl Inquiry<'_> {
    /// The first of `stages` that leaves no rows, or none if there were none to start with, and why.
    /// `is_certain` says that they are known to leave none in the end.
    async fn find_culprit(
        &self,
        mut point: Point,
        stages: &[Document],
        is_certain: bool,
    ) -> Option<(Option<usize>, Vec<String>)> {
        let makes_rows =
            |stage: &Document| stage.contains_key("$unionWith") || stage.contains_key("$documents");
        let last_source = stages.iter().rposition(makes_rows);
        if last_source.is_none() && self.prober.has_rows(&point).await == Some(false) {
            return Some((None, vec![format!("`{}` has no rows that you may read.", point.collection())]));
        }
        let filters = |stage: &Document| {
            let (kind, body) = Stage::of(stage);
            FILTERING.contains(&kind.name) && body.as_document().is_none_or(|options| !options.is_empty())
        };
        let last = stages.iter().rposition(filters)?;
        for (index, stage) in stages[..=last].iter().enumerate() {
            let next = point.then(stage.clone());
            // A stage before a union that brings rows is not what emptied the result.
            let is_refilled = async || match last_source.filter(|source| *source > index) {
                Some(source) => {
                    self.prober.has_rows(&point.through(&stages[index..=source])).await != Some(false)
                }
                None => false,
            };
            if filters(stage)
                && ((is_certain && index == last) || !self.prober.has_rows(&next).await?)
                && !is_refilled().await
            {
                return Some((Some(index), self.explain_stage(&point, stage).await));
            }
            point = next;
        }
        None
    }

    /// Why `stage` lets none of the rows at `point` through.
    async fn explain_stage(&self, point: &Point, stage: &Document) -> Vec<String> {
        match Stage::of(stage) {
            (Stage { name: "$match", .. }, Bson::Document(filter)) => {
                self.explain_filter(point, filter).await
            }
            (Stage { name: "$unwind", .. }, body) => {
                let path = body.as_document().and_then(|options| options.get("path")).unwrap_or(body);
                let field = path.as_str().unwrap_or_default().trim_start_matches('$');
                vec![self.explain_missing(point, field, &[]).await]
            }
            (Stage { name: "$skip", .. }, skipped) => {
                let total = self
                    .prober
                    .count(point)
                    .await
                    .map_or_else(String::new, |total| format!(", and there are only {total}"));
                vec![format!("This skips {skipped} rows{total}. Ask for an earlier page.")]
            }
            (Stage { name, .. }, _) => vec![format!("No row meets the conditions of `{name}`.")],
        }
    }
}
