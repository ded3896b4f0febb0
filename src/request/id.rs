//! A document's `_id` as a segment of a URL, both ways.

use bson::Bson;

use crate::base::document::as_number;
use crate::base::ejson::{self, JsonMode};
use crate::base::error::{Error, Result};
use crate::base::ids::standard_uuid;

/// Segments that are never a document's id.
pub(crate) const KEYWORDS: [&str; 10] =
    ["_meta", "_size", "_indexes", "_aggrs", "_streams", "_notes", "*", ".", "..", ""];
/// Ids that stand for a value, in any case.
const CONSTANT_IDS: [(&str, Bson); 5] = [
    ("_null", Bson::Null),
    ("_true", Bson::Boolean(true)),
    ("_false", Bson::Boolean(false)),
    ("_MinKey", Bson::MinKey),
    ("_MaxKey", Bson::MaxKey),
];
/// The values of `id_type` that only Docent has.
const JSON: &str = "JSON";
const UUID: &str = "UUID";
const MAX_ID_DEPTH: usize = 16;

/// Whether `segment`, after a collection, names a document.
pub(crate) fn may_be_id(segment: &str) -> bool {
    !KEYWORDS.contains(&segment)
}

/// The `_id` that a segment stands for under the parameter `id_type`.
pub(crate) fn parse_id(segment: &str, id_type: Option<&str>) -> Result<Bson> {
    let id_type = id_type.map_or_else(|| "string_oid".into(), str::to_lowercase);
    let object_id = || segment.parse().ok().map(Bson::ObjectId);
    let id = match id_type.as_str() {
        "string_oid" => object_id().or_else(|| Some(segment.into())),
        "oid" => object_id(),
        "string" => Some(segment.into()),
        "number" => ejson::parse(segment, 2)
            .ok()
            .filter(|id| as_number(id).is_some() || matches!(id, Bson::Decimal128(_))),
        "date" => segment.parse().ok().map(|millis| bson::DateTime::from_millis(millis).into()),
        "uuid" => bson::Uuid::parse_str(segment).ok().map(Bson::from),
        // An id that has a plainer form is named only by that, since permissions judge the path.
        "json" => ejson::parse(segment, MAX_ID_DEPTH)
            .ok()
            .filter(|id| matches!(render_id(id), Some((_, Some(JSON))))),
        "boolean" => segment.to_lowercase().parse().ok().map(Bson::Boolean),
        // Permissions judge the path, so a parameter must not swap its id for an unrelated one.
        "minkey" | "maxkey" | "null" if !segment.eq_ignore_ascii_case(&id_type) => None,
        "minkey" => Some(Bson::MinKey),
        "maxkey" => Some(Bson::MaxKey),
        "null" => Some(Bson::Null),
        _ => {
            let known = [
                "string_oid",
                "oid",
                "string",
                "number",
                "date",
                "uuid",
                "json",
                "boolean",
                "minkey",
                "maxkey",
                "null",
            ];
            return Err(Error::invalid(format!("`{id_type}` is not an id_type")).suggesting(&id_type, known));
        }
    };
    let constant =
        CONSTANT_IDS.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(segment)).map(|(_, id)| id);
    constant.or(id).ok_or_else(|| Error::invalid(format!("The id `{segment}` is not of id_type {id_type}")))
}

/// The segment and `id_type` that stand for `id`, if a document can have it.
pub(crate) fn render_id(id: &Bson) -> Option<(String, Option<&'static str>)> {
    let as_json = || (ejson::to_json(id, JsonMode::Exact), Some(JSON));
    let (segment, id_type) = match id {
        Bson::ObjectId(id) => (id.to_hex(), None),
        Bson::String(text) if text.parse::<bson::oid::ObjectId>().is_ok() => (text.clone(), Some("STRING")),
        Bson::String(text) => (text.clone(), None),
        Bson::Int32(_) | Bson::Int64(_) | Bson::Double(_) | Bson::Decimal128(_) => {
            (ejson::to_json(id, JsonMode::Standard), Some("NUMBER"))
        }
        Bson::DateTime(date) => (date.timestamp_millis().to_string(), Some("DATE")),
        Bson::Array(_) | Bson::RegularExpression(_) | Bson::Undefined => return None,
        _ if let Some(uuid) = standard_uuid(id) => (uuid.to_string(), Some(UUID)),
        _ => {
            let constant = CONSTANT_IDS.into_iter().find(|(_, constant)| constant == id);
            return Some(constant.map_or_else(as_json, |(name, _)| (name.to_owned(), None)));
        }
    };
    let is_constant = CONSTANT_IDS.iter().any(|(name, _)| name.eq_ignore_ascii_case(&segment));
    Some(if may_be_id(&segment) && !is_constant { (segment, id_type) } else { as_json() })
}

/// Whether RESTHeart's URLs can name `id` too.
pub(crate) fn restheart_names(id: &Bson) -> bool {
    !matches!(render_id(id), Some((_, Some(JSON | UUID))))
}
