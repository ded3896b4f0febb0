//! Finds sums that were given no number. MongoDB skips arrays and missing fields, and answers 0.

use std::sync::Arc;

use bson::{Bson, Document, doc};

use super::point::Point;
use super::probe::Prober;
use super::profile::quote;
use crate::agent::catalog::known_fields::KnownFields;
use crate::agent::mcp::CallResult;
use crate::api::dispatch::{Api, ApiCall};
use crate::api::operation::Operation;
use crate::base::document::{as_number, elements, find_key};
use crate::model::pipeline::{Origin, Stage, Tracer, stages_of};
use crate::model::schema::FieldType;
use crate::request::route::{Place, Target};

const OPERATORS: [&str; 4] = ["$sum", "$avg", "$stdDevPop", "$stdDevSamp"];
const MAX_SUMS: usize = 4;
const ROWS: i64 = 1000;

/// One operand of a sum or an average that gives a field its value.
struct Sum {
    point: Point,
    name: String,
    operator: &'static str,
    operand: Bson,
    form: Form,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    OverRows,
    OverElements,
    /// It is one of several operands, where an array is skipped too.
    AmongOthers,
}

/// Why an operand gives no number.
enum Lack {
    Array,
    Missing,
}

/// A hint for each sum in the call's pipeline that gets no number from an operand.
pub(crate) async fn explain_sums(
    api: &Arc<Api>,
    asked: &ApiCall,
    known: &KnownFields,
    result: &CallResult,
) -> Vec<String> {
    let Target::Collection(ns, place) = &asked.request.route.target else { return Vec::new() };
    let is_stored = matches!(place, Place::Aggregation(_));
    let stages = if !is_stored {
        api.stages_of(asked)
    } else if let Ok(Operation::Aggregate(pipeline)) = api.authorize(asked) {
        pipeline.into_inner().stages
    } else {
        Vec::new()
    };
    let gate = api.gate(&asked.snapshot, &asked.principal);
    let adds_up = stages.iter().any(|stage| find_key(stage, &|key| OPERATORS.contains(&key)).is_some());
    let Some(readable) = gate.freely_readable(ns).filter(|_| adds_up) else { return Vec::new() };
    let mut sums = Vec::new();
    collect(Point::start(readable), &stages, &mut sums);
    // A stored pipeline may read more than the probes can, so they count only where its result agrees.
    sums.retain(|sum| {
        let amounts = || amounts_in(&result.body, &sum.name);
        let may_be_nothing = amounts().all(is_nothing) && (!is_stored || amounts().next().is_some());
        sum.is_in_doubt(known, is_stored) && (may_be_nothing || (!is_stored && sum.may_be_array(known)))
    });
    let (prober, mut hints) = (Prober::new(api, gate), Vec::new());
    for sum in sums.iter().take(MAX_SUMS) {
        match sum.probe(&prober).await.unwrap_or_else(|| sum.guess(known)) {
            // What a stored pipeline holds is its author's.
            Some(_) if is_stored => hints.push(format!(
                "`{}` is no real total: the stored pipeline's `{}` finds no number in what you may read. Its author may have to mend it.",
                sum.name, sum.operator
            )),
            Some(lack) => hints.push(sum.hint(&lack)),
            None => {}
        }
    }
    hints
}

fn collect(mut point: Point, stages: &[Document], sums: &mut Vec<Sum>) {
    for stage in stages {
        let (kind, body) = Stage::of(stage);
        let (fields, form) = match (kind.name, body.as_document()) {
            ("$group", fields) => (fields, Form::OverRows),
            ("$bucket" | "$bucketAuto" | "$setWindowFields", Some(options)) => {
                (options.get_document("output").ok(), Form::OverRows)
            }
            ("$project" | "$set" | "$addFields", fields) => (fields, Form::OverElements),
            _ => (None, Form::OverRows),
        };
        for facet in stage.get_document("$facet").into_iter().flat_map(Document::values) {
            collect(point.clone(), &stages_of(facet.clone()).unwrap_or_default(), sums);
        }
        for (name, value) in fields.into_iter().flatten() {
            for operator in OPERATORS {
                let operands =
                    value.as_document().and_then(|call| call.get(operator)).map_or(&[][..], elements);
                let form = if operands.len() > 1 { Form::AmongOthers } else { form };
                let sum_of = |operand: &Bson| Sum {
                    point: point.clone(),
                    name: name.clone(),
                    operator,
                    operand: operand.clone(),
                    form,
                };
                sums.extend(operands.iter().filter(|operand| as_number(operand).is_none()).map(sum_of));
            }
        }
        point = point.then(stage.clone());
    }
}

/// The text that follows each field `name` of a result. An amount there spares asking MongoDB.
fn amounts_in<'a>(json: &'a str, name: &str) -> impl Iterator<Item = &'a str> {
    Vec::from_iter(json.split(&format!("\"{name}\":")).skip(1)).into_iter()
}

fn is_nothing(amount: &str) -> bool {
    ["0,", "0}", "0.0,", "0.0}", "null"].iter().any(|nothing| amount.starts_with(nothing))
}

impl Sum {
    fn origin(&self) -> Origin {
        Tracer::new(&mut ()).expression(&mut self.operand.clone(), &self.point.rows())
    }

    /// In a caller's own pipeline, repair has already named an operand that is misspelt or has another type.
    fn is_in_doubt(&self, known: &KnownFields, is_stored: bool) -> bool {
        let origin = self.origin();
        let is_misspelt = origin.stored().is_some_and(|field| {
            known.of_collection(&field.collection).is_some_and(|known| known.meant_by(&field.path).is_some())
        });
        is_stored || (!is_misspelt && known.type_of(&origin).is_none_or(FieldType::is_numeric))
    }

    /// Whether it passes on a stored array that no stage has unwound.
    fn may_be_array(&self, known: &KnownFields) -> bool {
        let origin = self.origin();
        let origins =
            if let Origin::Either(origins) = &origin { origins } else { std::slice::from_ref(&origin) };
        self.form != Form::OverElements
            && !self.point.stages.iter().any(|stage| stage.contains_key("$unwind"))
            && origins.iter().filter_map(Origin::stored).any(|field| known.passes_array(field))
    }

    /// What is known without reading every row.
    fn guess(&self, known: &KnownFields) -> Option<Lack> {
        let is_missing = match self.origin() {
            Origin::Stored(field) => known.of_collection(&field.collection)?.is_unseen(&field.path),
            origin => matches!(origin, Origin::Absent),
        };
        if is_missing { Some(Lack::Missing) } else { None }
    }

    /// What it lacks, if anything. `None` if MongoDB could not tell in time.
    async fn probe(&self, prober: &Prober<'_>) -> Option<Option<Lack>> {
        // Numbers sort before all else, so an array's least element is a number if any is.
        let value = if self.form == Form::OverElements {
            doc! { "$min": &self.operand }.into()
        } else {
            self.operand.clone()
        };
        let stages = [
            doc! { "$project": { "type": { "$type": [value] } } },
            doc! { "$match": { "type": { "$nin": ["missing", "null"] } } },
            doc! { "$limit": ROWS },
            doc! { "$group": { "_id": "$type" } },
        ];
        let found = prober.rows(&self.point, stages).await?;
        let types: Vec<FieldType> =
            found.iter().filter_map(|row| FieldType::named(row.get_str("_id").ok()?)).collect();
        Some(if types.contains(&FieldType::Array) {
            Some(Lack::Array)
        } else if self.operand.as_str().is_some()
            && !types.iter().any(|kind| kind.is_numeric())
            && prober.has_rows(&self.point).await?
        {
            Some(Lack::Missing)
        } else {
            None
        })
    }

    fn hint(&self, lack: &Lack) -> String {
        let Self { name, operator, operand, form, .. } = self;
        let field = operand.as_str().map(|field| format!("`{}`", field.trim_start_matches('$')));
        let what = field.as_deref().unwrap_or("its operand");
        let effect = match (form, &field, *operator) {
            (Form::AmongOthers, ..) | (_, None, _) => "leaves numbers out",
            (.., "$sum") => "can only be 0",
            _ => "can only be null",
        };
        let cause = match (lack, form, &field) {
            (Lack::Missing, ..) => format!("no row has a number in {what}."),
            (Lack::Array, Form::OverElements, _) => {
                format!("{what} holds arrays inside an array. `$unwind` the outer one first.")
            }
            (Lack::Array, Form::OverRows, Some(_)) if *operator == "$sum" => format!(
                "{what} is an array, which `$sum` skips here. `$unwind` the array first, or write {}.",
                quote(&doc! { "$sum": { "$sum": operand } }.into())
            ),
            (Lack::Array, ..) if *operator != "$sum" => {
                format!("{what} is an array, which `{operator}` skips here. `$unwind` the array first.")
            }
            (Lack::Array, ..) => format!(
                "{what} is an array, which `{operator}` skips here. `$unwind` the array first, or wrap it in a `$sum` of its own."
            ),
        };
        format!("`{name}` {effect}: {cause}")
    }
}
