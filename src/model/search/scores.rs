//! `$meta` scores, in a pipeline whose search is answered by other means than it names.

use bson::{Bson, Document, doc};

use crate::base::document::{Projection, only_field, path};
use crate::base::error::{Error, ErrorCase, Result};
use crate::model::pipeline::{FieldEffect, Stage, stages_of};
use crate::request::search::CARRIED_SCORE;

/// Whether every `$meta` in `value` asks for one of `scores`.
pub(crate) fn reads_only_scores(value: &Bson, scores: &[&str]) -> bool {
    match value {
        Bson::Document(fields) => fields.iter().all(|(key, inner)| {
            if key == "$meta" {
                inner.as_str().is_some_and(|name| scores.contains(&name))
            } else {
                reads_only_scores(inner, scores)
            }
        }),
        Bson::Array(items) => items.iter().all(|item| reads_only_scores(item, scores)),
        _ => true,
    }
}

/// Has `stages` read the score `new` wherever they read `old`.
pub(crate) fn rename_score(stages: &mut [Document], old: &str, new: &str) {
    for part in stages.iter_mut().flat_map(parts_on_same_row) {
        replace_score(part, &[old], &doc! { "$meta": new }.into());
    }
}

/// `stages`, made to read the vector's score from [`CARRIED_SCORE`], and to drop that field once none needs it.
pub(crate) fn carry_score(mut stages: Vec<Document>) -> Result<Vec<Document>> {
    let mut last_reader = None;
    for (position, stage) in stages.iter_mut().enumerate() {
        if read_carried_score(stage)? {
            last_reader = Some(position);
        }
    }
    for stage in stages.iter_mut().take(last_reader.unwrap_or(0)) {
        let (kind, _) = Stage::of(stage);
        if matches!(kind.fields, FieldEffect::Groups | FieldEffect::Facets | FieldEffect::Reshapes) {
            return Err(Error::invalid(format!("The score must be read before `{}`", kind.name))
                .with_hint(r#"Start with {"$set": {"score": {"$meta": "vectorSearchScore"}}}."#)
                .in_case(ErrorCase::BadPipeline));
        }
        if let Ok(fields) = stage.get_document_mut("$project")
            && keeps_only_named(fields)
        {
            fields.insert(CARRIED_SCORE, 1);
        }
    }
    if let Some(last) = last_reader {
        let row_without_score = doc! { "$unsetField": { "field": CARRIED_SCORE, "input": "$$ROOT" } }.into();
        let is_whole_row = |value: &Bson| matches!(value.as_str(), Some("$$ROOT" | "$$CURRENT"));
        for stage in stages.iter_mut().take(last + 1) {
            if !stage.contains_key("$facet") && !stage.contains_key("$match") {
                for part in parts_on_same_row(stage) {
                    replace(part, &is_whole_row, &row_without_score);
                }
            }
        }
    }
    stages.insert(last_reader.map_or(0, |position| position + 1), doc! { "$unset": CARRIED_SCORE });
    Ok(stages)
}

fn keeps_only_named(fields: &Document) -> bool {
    let mut flags = path::dotted(fields.clone());
    let keeps_id = flags.remove("_id").is_some_and(|flag| Projection::flag(&flag) != Some(false));
    if flags.is_empty() { keeps_id } else { flags.values().all(|flag| Projection::flag(flag) != Some(false)) }
}

/// Returns whether `stage` reads the score.
fn read_carried_score(stage: &mut Document) -> Result<bool> {
    const NAMES: [&str; 2] = ["vectorSearchScore", "score"];
    if let Ok(facets) = stage.get_document_mut("$facet") {
        if !replace_score(&mut facets.clone().into(), &NAMES, &Bson::Null) {
            return Ok(false);
        }
        for (_, stages) in facets.iter_mut() {
            *stages = carry_score(stages_of(std::mem::take(stages))?)?.into();
        }
        return Ok(true);
    }
    if let Ok(sort) = stage.get_document_mut("$sort") {
        let reads = sort.values().any(|order| is_score(order, &NAMES));
        let carried = |(field, order): (String, Bson)| {
            if is_score(&order, &NAMES) {
                (CARRIED_SCORE.to_owned(), Bson::Int32(-1))
            } else {
                (field, order)
            }
        };
        *sort = std::mem::take(sort).into_iter().map(carried).collect();
        return Ok(reads);
    }
    let carried = format!("${CARRIED_SCORE}").into();
    Ok(parts_on_same_row(stage).any(|part| replace_score(part, &NAMES, &carried)))
}

fn is_score(value: &Bson, names: &[&str]) -> bool {
    matches!(value.as_document().and_then(only_field), Some(("$meta", Bson::String(name))) if names.contains(&name.as_str()))
}

/// The values of `fields` that are neither data nor the pipeline of other rows.
fn parts_on_same_row(fields: &mut Document) -> impl Iterator<Item = &mut Bson> {
    fields.iter_mut().filter_map(|(key, part)| match key.as_str() {
        "$literal" | "$unionWith" => None,
        "$lookup" => part.as_document_mut()?.get_mut("let"),
        _ => Some(part),
    })
}

fn replace_score(value: &mut Bson, names: &[&str], replacement: &Bson) -> bool {
    replace(value, &|part| is_score(part, names), replacement)
}

/// Returns whether it found any.
fn replace(value: &mut Bson, is_meant: &dyn Fn(&Bson) -> bool, replacement: &Bson) -> bool {
    if is_meant(value) {
        *value = replacement.clone();
        return true;
    }
    let parts: Vec<&mut Bson> = match value {
        Bson::Document(fields) => parts_on_same_row(fields).collect(),
        Bson::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    let mut found = false;
    for part in parts {
        found |= replace(part, is_meant, replacement);
    }
    found
}
