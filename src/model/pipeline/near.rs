//! `$near` in a pipeline. MongoDB takes it only in a find, and has the stage `$geoNear` for the same question.

use bson::{Bson, Document, doc};

use super::conditions::conjuncts;
use super::walk::for_each_nested_pipeline;
use crate::base::document::{all_of, find_key, only_field, single};
use crate::base::error::Result;

const NEAR: [&str; 2] = ["$near", "$nearSphere"];
/// `$geoNear` must put each row's distance somewhere.
const DISTANCE: &str = "docentDistance";

/// Whether `filter` asks for the nearest rows first.
pub(crate) fn asks_for_nearest(filter: &Document) -> bool {
    find_key(filter, &|key| NEAR.contains(&key)).is_some()
}

/// `stages`, with `$geoNear` in place of each opening `$match` that has `$near`.
pub(crate) fn with_geo_near(mut stages: Vec<Document>) -> Result<Vec<Document>> {
    for stage in stages.iter_mut().filter(|stage| asks_for_nearest(stage)) {
        for_each_nested_pipeline(stage, &mut with_geo_near)?;
    }
    let opening = stages.first().and_then(|stage| stage.get_document("$match").ok());
    if let Some(options) = opening.filter(|filter| asks_for_nearest(filter)).and_then(geo_near_of) {
        stages.splice(..1, [doc! { "$geoNear": options }, doc! { "$unset": DISTANCE }]);
    }
    Ok(stages)
}

fn geo_near_of(filter: &Document) -> Option<Document> {
    let mut conditions = conjuncts(filter);
    let condition = conditions.remove(conditions.iter().position(asks_for_nearest)?);
    let (field, tests) = only_field(&condition)?;
    let mut tests = tests.as_document()?.clone();
    let (operator, mut point) = NEAR.into_iter().find_map(|name| Some((name, tests.remove(name)?)))?;
    // With GeoJSON the distances stand beside `$geometry`, and otherwise beside `$near`.
    if let Some(beside) = point.as_document().filter(|inner| inner.contains_key("$geometry")) {
        tests.extend(beside.clone());
        point = tests.remove("$geometry")?;
    }
    if let Bson::Array(numbers) = &mut point
        && numbers.len() == 3
    {
        tests.insert("$maxDistance", numbers.pop());
    }
    let is_geo_json = point.as_document().is_some_and(|point| point.contains_key("coordinates"));
    let mut options = doc! {
        "near": point,
        "key": field,
        "spherical": is_geo_json || operator == "$nearSphere",
        "distanceField": DISTANCE,
    };
    for option in ["minDistance", "maxDistance"] {
        options.extend(tests.remove(format!("${option}")).map(|distance| (option.to_owned(), distance)));
    }
    if !tests.is_empty() {
        conditions.push(single(field, tests));
    }
    options.insert("query", all_of(conditions));
    Some(options)
}
