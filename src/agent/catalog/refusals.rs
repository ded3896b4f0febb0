//! Says why MongoDB refused a read: the stage, the operator and the cause.
//!
//! MongoDB's own words may quote a stored value. They are passed on where the stage fails in the same way with no
//! rows at all, or where nothing is hidden from the caller. Otherwise the cause is put in Docent's words.

use std::sync::Arc;

use bson::{Bson, Document, doc};

use super::dead_ends::Prober;
use crate::access::acl::Gate;
use crate::api::dispatch::{Api, ApiCall};
use crate::base::document::find_key_in;
use crate::base::error::{Error, ErrorCode, ServerText};
use crate::base::namespace::Namespace;
use crate::model::pipeline::{Stage, for_each_nested_pipeline};
use crate::request::budget::Budget;
use crate::request::http::HttpForm;
use crate::request::route::{Place, Target};

const MAX_CAUSE_CHARS: usize = 300;

/// A part of MongoDB's words, and the cause without any value.
const CAUSES: [(&str, &str); 14] = [
    ("time unit", "Its `unit` is not a unit of time"),
    ("by zero", "It divides by zero in some row"),
    ("Failed to parse", "Some row holds text that cannot be read as that type"),
    ("Error parsing date string", "Some row holds text that cannot be read as a date"),
    ("Unsupported conversion", "Some row holds a type that cannot be converted to that one"),
    ("would overflow", "Some row holds a number that is too large for that type"),
    ("to Date", "It needs a date, and some row holds another type"),
    ("be a date", "It needs a date, and some row holds another type"),
    ("numeric", "It needs numbers, and some row holds another type"),
    ("array", "It needs an array, and some row holds none there"),
    ("string", "It needs text, and some row holds another type"),
    ("object", "It needs an object, and some row holds none there"),
    ("matching branch", "No branch fits some row, and there is no `default`"),
    ("cannot be cast", "Some row holds a value that it cannot take"),
];

/// A part of MongoDB's words, and what to write.
const REMEDIES: [(&str, &str); 6] = [
    ("time unit", "The units are year, quarter, month, week, day, hour, minute, second and millisecond."),
    ("prefixed with a '$'", "Write a field as \"$name\"."),
    ("by zero", "Guard it with `$cond`."),
    ("no onError value", "Use `$convert` with `onError`, or `$match` those rows out first."),
    ("must be an array", "Wrap the field in {\"$ifNull\": [\"$field\", []]}."),
    ("accumulator object", "Wrap it in an accumulator, such as `$first` or `$sum`."),
];

/// The stage that MongoDB refused.
struct Culprit {
    /// Of the stage of the caller's pipeline that it is, or is in.
    index: usize,
    stage: Document,
    fails_without_rows: bool,
}

/// `error`, in better words where it is MongoDB's refusal of a read.
pub(super) async fn explain(api: &Arc<Api>, asked: &ApiCall, error: Error) -> Error {
    let (Some(ServerText(text)), Target::Collection(ns, place)) =
        (error.server_text.clone(), &asked.request.route.target)
    else {
        return error;
    };
    if error.code() != ErrorCode::InvalidArgument || asked.request.method != http::Method::GET {
        return error;
    }
    let (gate, stages) = (api.gate(&asked.snapshot, &asked.principal), api.stages_of(asked));
    // What a stored pipeline holds is its author's, and only root may be told of it.
    let is_stored = matches!(place, Place::Aggregation(_));
    let culprit = if is_stored { None } else { find_culprit(api, gate, ns, &stages, &text).await };
    let may_quote = culprit.as_ref().is_some_and(|culprit| culprit.fails_without_rows)
        || (gate.sees_everything(ns, &stages) && (!is_stored || gate.is_root()));
    let cause = match CAUSES.iter().find(|(words, _)| text.contains(words)) {
        _ if may_quote => String::from_iter(text.trim_end_matches('.').chars().take(MAX_CAUSE_CHARS)),
        Some((_, cause)) if culprit.is_some() => (*cause).to_owned(),
        _ => error.message().to_owned(),
    };

    let mut message = String::from("MongoDB refused");
    if let Some(Culprit { index, stage, .. }) = &culprit {
        let name = stages.get(*index).map_or("", |stage| Stage::of(stage).0.name);
        let has_stages = asked.request.http().parameter("pipeline").is_some();
        message += &match (has_stages, name) {
            (true, _) => format!(" stage {} (`{name}`)", index + 1),
            (false, "$sort") => " the sort".to_owned(),
            (false, _) => " the filter".to_owned(),
        };
        if let Some(operator) = operator_meant(stage, &text).filter(|operator| *operator != name) {
            message += &format!(" at `{operator}`");
        }
    } else if may_quote {
        message += " this";
    } else {
        return error;
    }
    let error = error.reworded(format!("{message}: {cause}"));
    match REMEDIES.iter().find(|(words, _)| text.contains(words)) {
        Some((_, remedy)) => error.with_hint(*remedy),
        None => error,
    }
}

async fn find_culprit(
    api: &Arc<Api>,
    gate: Gate<'_>,
    ns: &Namespace,
    stages: &[Document],
    text: &str,
) -> Option<Culprit> {
    let prober = Prober::new(api, gate);
    let is_the_same = |error: &Error| error.server_text.as_ref().is_some_and(|other| *other.0 == *text);
    for (index, outer) in stages.iter().enumerate() {
        for (stage, variables) in with_nested_stages(outer.clone(), &Document::new()) {
            let budget = Budget::new(prober.time_left()?, 0);
            if api
                .engine
                .check_stage(&ns.db, stage.clone(), variables, &budget)
                .await
                .is_err_and(|error| is_the_same(&error))
            {
                return Some(Culprit { index, stage, fails_without_rows: true });
            }
        }
    }

    let culprit =
        |index: usize| Some(Culprit { index, stage: stages[index].clone(), fails_without_rows: false });
    let naming: Vec<usize> =
        (0..stages.len()).filter(|index| operator_meant(&stages[*index], text).is_some()).collect();
    if let [only] = naming[..] {
        return culprit(only);
    }
    // MongoDB computes only the fields that are used, so each trial uses them all.
    let use_everything = doc! { "$group": { "_id": null, "bytes": { "$max": { "$bsonSize": "$$ROOT" } } } };
    let readable = gate.freely_readable(ns)?;
    for index in 0..stages.len() {
        let trial = stages[..=index].iter().cloned().chain([use_everything.clone()]).collect();
        match prober.run(&readable, vec![trial]).await {
            Err(error) if error.server_text.is_some() && error.code() == ErrorCode::InvalidArgument => {
                return culprit(index);
            }
            Err(_) => return None,
            Ok(_) => {}
        }
    }
    None
}

/// `stage` and the stages inside it, each with the variables that it may use.
fn with_nested_stages(mut stage: Document, variables: &Document) -> Vec<(Document, Document)> {
    let (mut found, mut inner) = (vec![(stage.clone(), variables.clone())], variables.clone());
    let own = Stage::of(&stage).1.as_document().and_then(|options| options.get_document("let").ok());
    inner.extend(own.into_iter().flat_map(Document::keys).map(|name| (name.clone(), Bson::Null)));
    let _ = for_each_nested_pipeline(&mut stage, &mut |nested| {
        found.extend(nested.into_iter().flat_map(|stage| with_nested_stages(stage, &inner)));
        Ok(Vec::new())
    });
    found
}

/// The operator in `stage` that `text` speaks of. It is taken from the stage, so it tells the caller nothing new.
fn operator_meant<'a>(stage: &'a Document, text: &str) -> Option<&'a str> {
    let body = Stage::of(stage).1;
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '$');
    let named = words.filter(|word| word.starts_with('$')).find_map(|word| {
        // `$toInt` and its kin are short for `$convert`.
        let is_conversion = |key: &str| {
            word == "$convert"
                && key.starts_with("$to")
                && !["$toLower", "$toUpper"].contains(&key)
                && !key.starts_with("$top")
        };
        find_key_in(body, &|key| key == word).or_else(|| find_key_in(body, &is_conversion))
    });
    named.or_else(|| {
        let takes_date = |key: &str| {
            key.starts_with("$date")
                || key.starts_with("$day")
                || ["$toDate", "$year", "$month", "$week", "$hour"].contains(&key)
        };
        if text.to_lowercase().contains("date") { find_key_in(body, &takes_date) } else { None }
    })
}
