//! Describes a pipeline by its stages and fields. Literal values are the operator's, and never appear.

use bson::{Bson, Document};
use indexmap::IndexSet;

use super::{FieldEffect, Position, RowOrder, Stage, Template};

/// For example `$match(site, quantity) → $group(category, total)`.
pub(crate) fn summarize(template: &Template) -> String {
    let describe = |(stage, optional): (&Document, bool)| {
        let mut fields = IndexSet::new();
        let mut text = if optional { "optional ".to_owned() } else { String::new() };
        text.extend(stage.keys().map(String::as_str));
        let (stage, body) = Stage::of(stage);
        match stage.fields {
            _ if stage.body == Position::Filter => filter_fields(body, &mut fields),
            FieldEffect::Groups => output_fields(body, true, &mut fields),
            FieldEffect::Sets | FieldEffect::Projects | FieldEffect::Facets => {
                output_fields(body, false, &mut fields)
            }
            _ if stage.order == RowOrder::Sorted => output_fields(body, false, &mut fields),
            _ => references(body, stage.body, &mut fields),
        }
        if fields.is_empty() { text } else { format!("{text}({})", Vec::from_iter(fields).join(", ")) }
    };
    match template.stages().map(describe).collect::<Vec<_>>() {
        stages if stages.is_empty() => "no stages".into(),
        stages => stages.join(" → "),
    }
}

fn filter_fields<'a>(filter: &'a Bson, fields: &mut IndexSet<&'a str>) {
    for (key, value) in crate::base::document::elements(filter).iter().filter_map(Bson::as_document).flatten()
    {
        match Position::Filter.under(key) {
            Position::Filter => filter_fields(value, fields),
            Position::Expression => references(value, Position::Expression, fields),
            Position::Condition => fields.extend([key.as_str()]),
            _ => {}
        }
    }
}

fn output_fields<'a>(body: &'a Bson, grouping: bool, fields: &mut IndexSet<&'a str>) {
    for (key, value) in body.as_document().into_iter().flatten().filter(|(key, _)| !key.starts_with('$')) {
        if grouping && key == "_id" {
            references(value, Position::Expression, fields)
        } else {
            fields.extend([key.as_str()])
        }
    }
}

fn references<'a>(value: &'a Bson, position: Position, fields: &mut IndexSet<&'a str>) {
    match value {
        _ if !position.reads_fields() => {}
        Bson::String(text) => fields.extend(text.strip_prefix('$').filter(|field| !field.starts_with('$'))),
        Bson::Array(items) => items.iter().for_each(|item| references(item, position, fields)),
        Bson::Document(parts) => {
            for (key, part) in parts.iter().filter(|(key, _)| *key != "$var") {
                references(part, position.under(key), fields);
            }
        }
        _ => {}
    }
}
