//! Turns a call of a collection's action into its HTTP request.

use bson::{Bson, Document};
use serde_json::Value;

use super::calls::Prepared;
use super::collection::form_of;
use super::known_fields::KnownFields;
use super::repair::Repair;
use super::view::View;
use super::writable;
use crate::agent::mcp::Call;
use crate::base::document::{LOGICAL, Update, elements, path, single};
use crate::base::ejson::{self, JsonMode, from_value, to_json};
use crate::base::error::{Error, Result};
use crate::model::block::CollectionAction as Verb;
use crate::model::metadata::Collection;
use crate::model::schema::FieldType;
use crate::request::http::HttpRequest;
use crate::request::route::{Place, Route, render_id};

/// The argument `name` as BSON.
pub(super) fn argument(call: &Call, name: &str, max_depth: usize) -> Result<Option<Bson>> {
    call.args
        .get(name)
        .map(|value| {
            from_value(value, max_depth).map_err(|error| Error::from(error).within(format_args!("`{name}`")))
        })
        .transpose()
}

/// `value`, read as JSON if it is the text of an object or an array.
pub(super) fn unquoted(name: &str, value: Bson, max_depth: usize) -> Result<Bson> {
    match value {
        Bson::String(text)
            if text.trim_start_matches(['\u{feff}', ' ', '\n', '\r', '\t']).starts_with(['{', '[']) =>
        {
            ejson::parse(&text, max_depth)
                .map_err(|error| Error::from(error).within(format_args!("`{name}`")))
        }
        other => Ok(other),
    }
}

pub(super) fn prepare(
    view: View<'_>,
    route: &Route,
    collection: &Collection,
    call: &Call,
    known: &KnownFields,
) -> Result<Prepared> {
    let verb = Verb::ALL
        .into_iter()
        .find(|verb| verb.name() == call.action.name)
        .ok_or_else(|| Error::internal("a collection has an unknown action"))?;
    let (max_depth, mut repair) = (view.gate.settings.limits.max_depth, Repair::new(known));
    let given =
        |name| argument(call, name, max_depth)?.map(|value| unquoted(name, value, max_depth)).transpose();
    let json = |value: Bson| to_json(&value, JsonMode::Exact);
    let (method, mut place) = form_of(verb);
    let mut query: Vec<(&str, String)> = Vec::new();

    if let Some(id) = argument(call, "id", max_depth)? {
        let (segment, id_type) = address(id, &mut repair)?;
        place = Place::Document(segment);
        query.extend(id_type.map(|id_type| ("id_type", id_type.to_owned())));
    }
    match given("filter")? {
        Some(Bson::Document(filter)) if place == Place::Bulk && is_blank(&filter) => {
            return Err(Error::invalid(
                "`filter` is empty: a write needs a condition that chooses its documents",
            ));
        }
        Some(Bson::Document(mut filter)) if !filter.is_empty() => {
            repair.filter("", &mut filter);
            query.push(("filter", json(filter.into())));
        }
        None | Some(Bson::Document(_)) if place != Place::Bulk => {}
        _ => return Err(Error::invalid("`filter` must be an object, and for a write one that is not empty")),
    }
    if let Some(Bson::Array(mut stages)) = given("pipeline")? {
        repair.pipeline(&mut stages);
        query.push(("pipeline", json(stages.into())));
    }
    for name in ["sort", "keys"] {
        let Some(fields) = given(name)?
            .map(|value| field_list(name, value))
            .transpose()?
            .filter(|fields| !fields.is_empty())
        else {
            continue;
        };
        fields
            .iter()
            .filter(|(_, value)| crate::base::document::Projection::flag(value).is_some())
            .filter_map(|(field, _)| known.unknown_field_hint(field))
            .for_each(|hint| repair.hint(hint));
        query.push((name, json(fields.into())));
    }
    query.extend(
        ["page", "pagesize"].into_iter().filter_map(|name| Some((name, call.args.get(name)?.to_string()))),
    );
    query.extend(
        (call.args.get("with_count") == Some(&Value::Bool(true))).then(|| ("count", "exact".to_owned())),
    );
    if let Some(relations) = given("expand")? {
        let names = elements(&relations)
            .iter()
            .map(Bson::as_str)
            .collect::<Option<Vec<_>>>()
            .ok_or_else(|| Error::invalid("`expand` must be an array of relation names"))?;
        query.extend((!names.is_empty()).then(|| ("expand", names.join(","))));
    }
    match &call.cursor {
        Some(_) if !matches!(verb, Verb::Query | Verb::Aggregate) => {
            return Err(Error::invalid(format!("`{}` takes no cursor", verb.name())));
        }
        cursor => query.extend(cursor.clone().map(|cursor| ("cursor", cursor))),
    }
    if call.confirm.is_some() && place != Place::Bulk {
        return Err(Error::invalid("Only update_many and delete_many take `confirm`"));
    }
    let body = match (verb, given("body")?) {
        (Verb::Create, Some(body)) => Some(new_documents(body, collection, known, &mut repair)?),
        (_, Some(Bson::Document(body))) => Some(changes(body, collection, known, &mut repair)?),
        (_, Some(_)) => return Err(Error::invalid("`body` must be an object")),
        (_, None) => argument(call, "note", max_depth)?.map(|note| single("note", note).into()),
    };
    let sent =
        body.iter().flat_map(elements).filter_map(|body| Update::parse(body.as_document()?.clone()).ok());
    for update in sent {
        for field in call.action.server_sets.iter().filter(|field| update.touches(field)) {
            repair.hint(format!("The server sets `{field}`, so your value for it is not used."));
        }
    }
    let request =
        query.into_iter().fold(HttpRequest::new(method, route.at(place).path()), |request, (name, value)| {
            request.with_parameter(name, value)
        });
    Ok(Prepared { request: body.iter().fold(request, HttpRequest::with_json), hints: repair.hints })
}

/// The segment and `id_type` of a document's URL.
fn address(mut id: Bson, repair: &mut Repair<'_>) -> Result<(String, Option<&'static str>)> {
    // The text of a wrapper, such as `{"$oid": "…"}` or `ObjectId("…")`.
    if let Some(typed) = id
        .as_str()
        .filter(|text| text.ends_with(['}', ')']))
        .and_then(|text| ejson::parse(text, 3).ok())
        .filter(|typed| FieldType::of(typed).wrapper().is_some())
    {
        id = typed;
    }
    match (repair.compared_type("_id"), &id) {
        (Some(FieldType::String), Bson::Int32(_) | Bson::Int64(_)) => {
            repair.hint("`_id` is of type string, so its value was converted to that.".into());
            id = id.to_string().into();
        }
        (Some(kind), _) => repair.coerce("_id", &mut id, kind),
        // As in any URL, 24 hex digits are an ObjectId unless something says otherwise.
        (None, _) => id = super::repair::convert(&id, FieldType::ObjectId).unwrap_or(id),
    }
    render_id(&id).ok_or_else(|| {
        Error::invalid("No URL can name a document with this id")
            .with_hint("Use a filter on `_id`, with query, update_many or delete_many.")
    })
}

/// `sort` or `keys` as an object. Either may also be a list of names, in which `-` means descending or dropped.
fn field_list(name: &str, value: Bson) -> Result<Document> {
    let minus = if name == "sort" { -1 } else { 0 };
    let direction = |word: &str| match word.to_lowercase().as_str() {
        "asc" | "ascending" | "1" => Some(1),
        "desc" | "descending" | "-1" => Some(-1),
        _ => None,
    };
    if let Bson::Document(fields) = value {
        let spelt = |order: Bson| {
            order.as_str().filter(|_| name == "sort").and_then(direction).map_or(order, Bson::Int32)
        };
        return Ok(fields.into_iter().map(|(field, order)| (field, spelt(order))).collect());
    }
    let texts = elements(&value).iter().map(Bson::as_str).collect::<Option<Vec<_>>>();
    let texts = texts.ok_or_else(|| {
        Error::invalid(format!("`{name}` must be an object such as {{\"field\": 1}}, or names of fields"))
    })?;
    let entry = |text: &str| match (
        text.strip_prefix('-'),
        text.rsplit_once([' ', ':']).and_then(|(field, word)| Some((field.trim(), direction(word)?))),
    ) {
        (Some(field), _) => (field.to_owned(), Bson::Int32(minus)),
        (None, Some((field, order))) if name == "sort" => (field.to_owned(), Bson::Int32(order)),
        _ => (text.trim_start_matches('+').to_owned(), Bson::Int32(1)),
    };
    Ok(texts
        .into_iter()
        .flat_map(|text| text.split(','))
        .map(str::trim)
        .filter(|text| !text.is_empty())
        .map(entry)
        .collect())
}

/// Adds the paths that storing `value` at `at` writes, inside arrays too.
fn collect_written(at: &str, value: &Bson, written: &mut Vec<String>) {
    match value {
        _ if path::root(at) == "_id" => {}
        Bson::Document(fields) if !fields.is_empty() => {
            fields.iter().for_each(|(key, field)| collect_written(&path::join(at, key), field, written))
        }
        Bson::Array(items) if !items.is_empty() => {
            items.iter().for_each(|item| collect_written(at, item, written))
        }
        _ if at.is_empty() || written.iter().rev().take(64).any(|known| known == at) => {}
        _ => written.push(at.to_owned()),
    }
}

fn new_documents(
    mut body: Bson,
    collection: &Collection,
    known: &KnownFields,
    repair: &mut Repair<'_>,
) -> Result<Bson> {
    if !elements(&body).iter().all(|document| {
        document.as_document().is_some_and(|document| !document.keys().any(|key| key.starts_with('$')))
    }) {
        return Err(Error::invalid(
            "`body` must be a document, or an array of documents, with no update operators",
        ));
    }
    let mut written = Vec::new();
    collect_written("", &body, &mut written);
    writable::check(collection, known, &written, repair)?;
    repair.stored("", &mut body);
    Ok(body)
}

fn written_by(update: &Update) -> Vec<String> {
    let mut written = Vec::new();
    for edit in update.edits.iter().filter(|edit| edit.path != "_id") {
        written.extend(edit.paths().map(str::to_owned));
        edit.added()
            .iter()
            .chain(edit.assigns().then_some(&edit.value))
            .for_each(|value| collect_written(&edit.path, value, &mut written));
    }
    written
}

/// Whether the call's `body` names a field that `known` lacks.
pub(super) fn adds_field(call: &Call, known: &KnownFields, max_depth: usize) -> bool {
    let body = argument(call, "body", max_depth).ok().flatten();
    let Some(body) = body.and_then(|body| unquoted("body", body, max_depth).ok()) else { return false };
    let updates =
        elements(&body).iter().filter_map(|document| Update::parse(document.as_document()?.clone()).ok());
    updates.flat_map(|update| written_by(&update)).any(|path| known.is_unseen(&path))
}

fn changes(
    body: Document,
    collection: &Collection,
    known: &KnownFields,
    repair: &mut Repair<'_>,
) -> Result<Bson> {
    let has_operators = body.keys().any(|key| key.starts_with('$'));
    let mut dotted = Document::new();
    body.into_iter().for_each(|(key, value)| flatten(key, value, &mut dotted));
    let mut update = Update::parse(dotted)?;
    writable::check(collection, known, &written_by(&update), repair)?;
    repair.update(&mut update);
    update
        .edits
        .iter_mut()
        .filter(|edit| edit.path == "_id")
        .for_each(|edit| repair.compared("_id", &mut edit.value));
    Ok(if has_operators {
        update.to_operators()
    } else {
        update.edits.into_iter().map(|edit| (edit.path, edit.value)).collect()
    }
    .into())
}

/// Whether `filter` is `{}` in any spelling, such as the `{"$or": [{}]}` that a template with no input leaves.
fn is_blank(filter: &Document) -> bool {
    filter.iter().all(|(key, value)| {
        let mut blanks = elements(value).iter().map(|clause| clause.as_document().is_some_and(is_blank));
        match key.as_str() {
            "$comment" => true,
            "$and" => blanks.all(|blank| blank),
            "$or" => blanks.any(|blank| blank),
            _ => false,
        }
    })
}

/// `{"a": {"b": 1}}` becomes `{"a.b": 1}`, so that the other fields of `a` stay. `$set` replaces `a` whole.
fn flatten(key: String, value: Bson, dotted: &mut Document) {
    let is_name = |key: &String| !key.is_empty() && !key.starts_with('$') && !key.contains('.');
    match value {
        Bson::Document(fields)
            if !key.starts_with('$') && key != "_id" && !fields.is_empty() && fields.keys().all(is_name) =>
        {
            fields.into_iter().for_each(|(inner, value)| flatten(path::join(&key, &inner), value, dotted));
        }
        value => drop(dotted.insert(key, value)),
    }
}

/// Why a filter may have matched nothing: a field that the collection does not seem to have, or a value of the wrong type.
pub(super) fn explain_nothing(call: &Call, known: &KnownFields) -> Vec<String> {
    let first_stage = || call.args.get("pipeline")?.get(0)?.get("$match");
    let filter = call
        .args
        .get("filter")
        .filter(|_| call.resource.kind == "collection")
        .or_else(first_stage)
        .and_then(|filter| from_value(filter, usize::MAX).ok());
    let mut repair = Repair::new(known);
    if filter.is_some() && known.failure.is_some() {
        repair.hint(r#"The fields' types could not be sampled. Write ObjectIds as {"$oid": …} and dates as {"$date": …}."#.into());
    }
    filter.iter().filter_map(Bson::as_document).for_each(|filter| explain("", filter, known, &mut repair));
    repair.hints
}

fn explain(parent: &str, filter: &Document, known: &KnownFields, repair: &mut Repair<'_>) {
    for (key, value) in filter {
        let field = if key.starts_with('$') { parent.to_owned() } else { path::join(parent, key) };
        if let Some(hint) = known.unknown_field_hint(&field).filter(|_| !key.starts_with('$')) {
            // A likely misspelling was reported when the filter was repaired.
            if known.meant_by(&field).is_none() {
                repair.hint(hint);
            }
        } else if !key.starts_with('$')
            || LOGICAL.contains(&key.as_str())
            || ["$not", "$elemMatch", "$all", "$eq", "$gt", "$gte", "$lt", "$lte", "$in"]
                .contains(&key.as_str())
        {
            for operand in elements(value) {
                match (operand, repair.compared_type(&field), FieldType::of(operand)) {
                    (Bson::Document(inner), ..) => explain(&field, inner, known, repair),
                    (_, _, FieldType::Null | FieldType::Regex | FieldType::Array) => {}
                    (_, Some(kind), given)
                        if kind != given
                            && !(kind.is_numeric() && given.is_numeric())
                            && super::repair::convert(operand, kind).is_none() =>
                    {
                        repair.hint(format!(
                            "`{field}` is of type {}, but the filter compares it with a value of type {}.",
                            kind.name(),
                            given.name()
                        ));
                    }
                    _ => {}
                }
            }
        }
    }
}
