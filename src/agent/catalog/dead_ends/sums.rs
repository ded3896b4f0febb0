//! Finds sums that were given no number. MongoDB skips arrays and missing fields, and answers 0.

use std::sync::Arc;

use bson::{Bson, Document, doc};

use super::point::Point;
use super::probe::Prober;
use crate::agent::catalog::known_fields::KnownFields;
use crate::agent::mcp::CallResult;
use crate::api::dispatch::{Api, ApiCall};
use crate::base::document::elements;
use crate::model::pipeline::{Origin, Stage, Tracer, stages_of};
use crate::model::schema::FieldType;
use crate::request::route::Target;

const MAX_SUMS: usize = 4;
const ROWS: i64 = 1000;

/// A `$sum` or an `$avg` that gives a field its value.
struct Sum {
    point: Point,
    name: String,
    operator: &'static str,
    operand: Bson,
    /// Whether it adds up rows, and not the elements of an array.
    is_over_rows: bool,
}

/// A hint for each sum in the caller's pipeline that can only be 0.
pub(crate) async fn explain_sums(
    api: &Arc<Api>,
    asked: &ApiCall,
    known: &KnownFields,
    result: &CallResult,
) -> Vec<String> {
    let (gate, stages) = (api.gate(&asked.snapshot, &asked.principal), api.stages_of(asked));
    let Target::Collection(ns, _) = &asked.request.route.target else { return Vec::new() };
    let Some(readable) = gate.freely_readable(ns) else { return Vec::new() };
    let mut sums = Vec::new();
    collect(Point::start(readable), &stages, &mut sums);
    sums.retain(|sum| !shows_amount(&result.body, &sum.name) && sum.is_in_doubt(known));
    let (prober, mut hints) = (Prober::new(api, gate), Vec::new());
    for sum in sums.iter().take(MAX_SUMS) {
        let cause = match sum.probe(&prober).await {
            Some(cause) => cause,
            None => sum.guess(known),
        };
        let nothing = if sum.operator == "$sum" { "0" } else { "null" };
        hints.extend(cause.map(|cause| format!("`{}` can only be {nothing}: {cause}", sum.name)));
    }
    hints
}

fn collect(mut point: Point, stages: &[Document], sums: &mut Vec<Sum>) {
    for stage in stages {
        let (kind, body) = Stage::of(stage);
        let (fields, is_over_rows) = match (kind.name, body.as_document()) {
            ("$group", fields) => (fields, true),
            ("$bucket" | "$bucketAuto" | "$setWindowFields", Some(options)) => {
                (options.get_document("output").ok(), true)
            }
            ("$project" | "$set" | "$addFields", fields) => (fields, false),
            ("$facet", Some(facets)) => {
                for inner in facets.values().filter_map(|inner| stages_of(inner.clone()).ok()) {
                    collect(point.clone(), &inner, sums);
                }
                (None, false)
            }
            _ => (None, false),
        };
        for (name, value) in fields.into_iter().flatten() {
            for operator in ["$sum", "$avg"] {
                if let Some([operand]) = value.as_document().and_then(|call| call.get(operator)).map(elements)
                {
                    sums.push(Sum {
                        point: point.clone(),
                        name: name.clone(),
                        operator,
                        operand: operand.clone(),
                        is_over_rows,
                    });
                }
            }
        }
        point = point.then(stage.clone());
    }
}

/// Whether the result has a field `name` that is neither 0 nor null, which spares asking MongoDB.
fn shows_amount(json: &str, name: &str) -> bool {
    json.split(&format!("\"{name}\":"))
        .skip(1)
        .any(|rest| !["0,", "0}", "0.0,", "0.0}", "null"].iter().any(|nothing| rest.starts_with(nothing)))
}

impl Sum {
    fn origin(&self) -> Origin {
        Tracer::new(&mut ()).expression(&mut self.operand.clone(), &self.point.rows())
    }

    fn operand_name(&self) -> String {
        self.operand
            .as_str()
            .map_or_else(|| "its operand".to_owned(), |field| format!("`{}`", field.trim_start_matches('$')))
    }

    /// Repair has already named an operand that is misspelt or has another type.
    fn is_in_doubt(&self, known: &KnownFields) -> bool {
        let origin = self.origin();
        let is_misspelt = origin.stored().is_some_and(|field| {
            known.of_collection(&field.collection).is_some_and(|known| known.meant_by(&field.path).is_some())
        });
        let is_constant = matches!(origin, Origin::Typed(_))
            && self.operand.as_str().is_none()
            && self.operand.as_document().is_none();
        !is_misspelt && !is_constant && known.type_of(&origin).is_none_or(FieldType::is_numeric)
    }

    /// The cause, as far as it is known without reading every row.
    fn guess(&self, known: &KnownFields) -> Option<String> {
        let is_missing = match self.origin() {
            Origin::Stored(field) => known.of_collection(&field.collection)?.is_unseen(&field.path),
            origin => matches!(origin, Origin::Absent),
        };
        if is_missing {
            Some(format!("no row that was looked at has {}.", self.operand_name()))
        } else {
            None
        }
    }

    /// Why it finds no number, or that it finds some. `None` if MongoDB could not tell in time.
    async fn probe(&self, prober: &Prober<'_>) -> Option<Option<String>> {
        let Self { point, operator, operand, is_over_rows, .. } = self;
        // Numbers sort before all else, so an array's least element is a number if any is.
        let value = if *is_over_rows { operand.clone() } else { doc! { "$min": operand }.into() };
        let present = doc! { "$match": { "type": { "$nin": ["missing", "null"] } } };
        let stages = [
            doc! { "$project": { "type": { "$type": [value] } } },
            present,
            doc! { "$limit": ROWS },
            doc! { "$group": { "_id": "$type" } },
        ];
        let found = prober.rows(point, stages).await?;
        let types: Vec<FieldType> =
            found.iter().filter_map(|row| FieldType::named(row.get_str("_id").ok()?)).collect();
        if types.iter().any(|kind| kind.is_numeric()) {
            return Some(None);
        }
        let what = self.operand_name();
        let cause = if types.contains(&FieldType::Array) && *is_over_rows {
            let meant = doc! { *operator: { *operator: operand } };
            format!(
                "{what} is an array, which `{operator}` skips here. `$unwind` the array first, or write {}.",
                super::profile::quote(&meant.into())
            )
        } else if types.contains(&FieldType::Array) {
            format!(
                "{what} holds arrays inside an array, which `{operator}` skips. `$unwind` the outer one first."
            )
        } else if prober.has_rows(point).await? {
            format!("no row has a number in {what}.")
        } else {
            return Some(None);
        };
        Some(Some(cause))
    }
}
