//! The hash that ties an idempotency key to its call. It is taken before any repair, since two nodes may repair one
//! call differently.

use bson::{Bson, Document};

use super::tool_input::{argument, unquoted};
use crate::agent::mcp::Call;
use crate::base::crypto::{Digest, digest};
use crate::base::ejson::{JsonMode, to_json};
use crate::base::error::Result;
use crate::model::pipeline::Position;
use crate::request::route::{Route, Target};

/// The same for calls that differ only in the order of keys, where that order means nothing.
pub(super) fn sent_digest(call: &Call, route: &Route, max_depth: usize) -> Result<Digest> {
    let on_collection = matches!(route.target, Target::Collection(..));
    let mut arguments = Document::new();
    for name in call.args.keys() {
        let mut value = argument(call, name, max_depth)?.unwrap_or_default();
        match name.as_str() {
            "filter" if on_collection => sort_filter(&mut value, Position::Filter),
            "body" if on_collection => {
                value = unquoted(name, value, max_depth)?;
                sort_body(&mut value);
            }
            _ => sort_value(&mut value),
        }
        arguments.insert(name, value);
    }
    sort_keys(&mut arguments);
    let arguments = to_json(&arguments.into(), JsonMode::Exact);
    Ok(digest(&[&route.path(), &call.action.name, &arguments].map(|text| text.as_bytes())))
}

fn sort_keys(document: &mut Document) {
    let mut fields: Vec<(String, Bson)> = std::mem::take(document).into_iter().collect();
    fields.sort_by(|(one, _), (other, _)| one.cmp(other));
    document.extend(fields);
}

/// A value that is stored. A compound `_id` is another id in another order.
fn sort_value(value: &mut Bson) {
    match value {
        Bson::Array(items) => items.iter_mut().for_each(sort_value),
        Bson::Document(fields) => {
            sort_keys(fields);
            for (_, field) in fields.iter_mut().filter(|(key, _)| !["_id", "$sort"].contains(&key.as_str())) {
                sort_value(field);
            }
        }
        _ => {}
    }
}

/// Documents, or an update. What an operator compares with stored values keeps its order, as in a filter.
fn sort_body(body: &mut Bson) {
    let Bson::Document(body) = body else { return sort_value(body) };
    sort_keys(body);
    for (key, value) in body.iter_mut() {
        match (key.as_str(), value) {
            ("_id", _) => {}
            ("$pull", Bson::Document(fields)) => {
                sort_keys(fields);
                fields.iter_mut().for_each(|(_, condition)| sort_filter(condition, Position::Condition));
            }
            ("$pullAll" | "$addToSet" | "$min" | "$max", Bson::Document(fields)) => sort_keys(fields),
            (_, value) => sort_value(value),
        }
    }
}

/// Conditions may come in any order. The values that they compare with may not.
fn sort_filter(value: &mut Bson, position: Position) {
    if !position.holds_conditions(value) {
        return;
    }
    match value {
        Bson::Array(clauses) => {
            clauses.iter_mut().for_each(|clause| sort_filter(clause, position.of_element()))
        }
        Bson::Document(conditions) => {
            sort_keys(conditions);
            for (key, condition) in conditions.iter_mut() {
                sort_filter(condition, position.under(key));
            }
        }
        _ => {}
    }
}
