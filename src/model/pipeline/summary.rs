//! Describes a pipeline by its stages and fields. Literal values are the operator's, and never appear.

use bson::{Bson, Document};
use indexmap::IndexSet;

use super::Template;

/// For example `$match(site, quantity) → $group(category, total)`.
pub(crate) fn summarize(template: &Template) -> String {
    let describe = |(stage, optional): (&Document, bool)| {
        let mut fields = IndexSet::new();
        let mut text = if optional { "optional ".to_owned() } else { String::new() };
        for (name, body) in stage {
            text.push_str(name);
            match name.as_str() {
                "$match" => filter_fields(body, &mut fields),
                "$group" | "$project" | "$addFields" | "$set" | "$sort" | "$facet" => {
                    output_fields(body, name == "$group", &mut fields)
                }
                _ => references(body, &mut fields),
            }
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
        match key.as_str() {
            "$and" | "$or" | "$nor" => filter_fields(value, fields),
            "$expr" => references(value, fields),
            operator if operator.starts_with('$') => {}
            field => fields.extend([field]),
        }
    }
}

fn output_fields<'a>(body: &'a Bson, grouping: bool, fields: &mut IndexSet<&'a str>) {
    for (key, value) in body.as_document().into_iter().flatten().filter(|(key, _)| !key.starts_with('$')) {
        if grouping && key == "_id" { references(value, fields) } else { fields.extend([key.as_str()]) }
    }
}

fn references<'a>(expression: &'a Bson, fields: &mut IndexSet<&'a str>) {
    match expression {
        Bson::String(text) => fields.extend(text.strip_prefix('$').filter(|field| !field.starts_with('$'))),
        Bson::Array(items) => items.iter().for_each(|item| references(item, fields)),
        Bson::Document(parts) => {
            let holds_values =
                |key: &str| ["$literal", "$var", "$match", "query", "restrictSearchWithMatch"].contains(&key);
            parts.iter().filter(|(key, _)| !holds_values(key)).for_each(|(_, part)| references(part, fields));
        }
        _ => {}
    }
}
