//! Which fields an agent's write may name.

use std::sync::Arc;

use bson::Bson;
use indexmap::IndexSet;

use super::known_fields::KnownFields;
use super::repair::Repair;
use super::tool_input::{argument, unquoted};
use super::view::View;
use crate::agent::mcp::Call;
use crate::api::actions::ActionEntry;
use crate::base::document::{Update, elements, path};
use crate::base::error::{Error, Result};
use crate::model::metadata::Collection;
use crate::request::description::Action;
use crate::request::route::Route;

/// `mcp.writable`, or else the top-level properties of the schema. `None` where neither says.
fn paths(collection: &Collection) -> Option<Vec<String>> {
    let of_schema = || {
        Some(
            collection
                .declared_fields()?
                .iter()
                .map(|(path, _)| path)
                .filter(|path| !path.contains('.') && *path != "_id")
                .map(str::to_owned)
                .collect(),
        )
    };
    collection.mcp.as_ref()?.writable.clone().or_else(of_schema)
}

/// The fields that permissions let `action` write, if they rule any out.
pub(super) fn permitted(
    view: View<'_>,
    collection: &Collection,
    known: &KnownFields,
    action: &str,
) -> Option<Vec<String>> {
    let route = Route::to_collection(&collection.ns, &view.gate.settings.mounts)?;
    let (method, route) = ActionEntry::named(action)?.judged_at(&route);
    let standing = view.gate.standing(&method, &route)?;
    let named = standing.named_fields();
    if named.is_empty() {
        return None;
    }
    let listed = paths(collection);
    let is_listed = |field: &str| {
        listed.as_ref().is_none_or(|listed| listed.iter().any(|allowed| path::is_within(field, allowed)))
    };
    let may_write = |field: &str| view.gate.may_write(&method, &route, field);
    let mut candidates: Vec<&str> =
        listed.iter().flatten().map(String::as_str).chain(known.paths()).chain(named).collect();
    candidates.retain(|field| *field != "_id" && is_listed(field));
    let (mut allowed, refused): (Vec<&str>, Vec<&str>) =
        candidates.into_iter().partition(|field| may_write(field));
    // No field has an empty name, so that stands for every field that no permission names.
    if refused.is_empty() && (listed.is_some() || may_write("")) {
        return None;
    }
    allowed.retain(|field| may_name(known, field));
    Some(outermost(allowed))
}

/// The fields that some of `actions` may write. `None` where nothing limits them.
pub(super) fn by_any(
    actions: &[Arc<Action>],
    collection: &Collection,
    known: &KnownFields,
) -> Option<Vec<String>> {
    let writers = actions.iter().filter(|action| action.params.contains_key("body"));
    if let Some(each) = writers.map(|action| action.writable.as_deref()).collect::<Option<Vec<_>>>() {
        return Some(outermost(each.into_iter().flatten().map(String::as_str).collect()));
    }
    Some(paths(collection)?.into_iter().filter(|path| may_name(known, path)).collect())
}

/// A caller who may write but not read has no mask, and is told every field.
fn may_name(known: &KnownFields, field: &str) -> bool {
    known.mask.as_ref().is_none_or(|mask| !mask.hides(field))
}

fn outermost(fields: Vec<&str>) -> Vec<String> {
    let fields = IndexSet::<&str>::from_iter(fields);
    let is_inner = |field: &str| field.match_indices('.').any(|(dot, _)| fields.contains(&field[..dot]));
    fields.iter().filter(|field| !is_inner(field)).map(|field| (*field).to_owned()).collect()
}

/// [`check`] for one new document, or an array of them.
pub(super) fn check_documents(collection: &Collection, body: &Bson, repair: &mut Repair<'_>) -> Result<()> {
    let mut written = Vec::new();
    collect_written("", body, &mut written);
    check(collection, &written, repair)
}

/// [`check`] for an update.
pub(super) fn check_update(collection: &Collection, update: &Update, repair: &mut Repair<'_>) -> Result<()> {
    check(collection, &written_by(update), repair)
}

/// Refuses the first of `written` that is not writable. Where nothing says what is, an unseen one earns a hint.
fn check(collection: &Collection, written: &[String], repair: &mut Repair<'_>) -> Result<()> {
    let known = repair.known;
    let listed = collection.mcp.as_ref().and_then(|block| block.writable.as_ref());
    let is_visible = |name: &&str| known.mask.as_ref().is_none_or(|mask| mask.shows(name));
    for field in written {
        let names: Vec<&str> = match (listed, collection.declared_fields()) {
            (Some(listed), _)
                if listed.iter().any(|allowed| {
                    path::is_within(field, allowed)
                        || path::is_within(&path::without_positions(field), allowed)
                }) =>
            {
                continue;
            }
            (Some(listed), _) => listed.iter().map(String::as_str).collect(),
            // An object whose properties the schema leaves open may hold any.
            (None, Some(declared))
                if !declared.resolve(field).is_err_and(|known| declared.has_children(&known)) =>
            {
                continue;
            }
            (None, Some(declared)) => declared.iter().map(|(name, _)| name).collect(),
            (None, None) => {
                repair.note_if_unknown(field);
                continue;
            }
        };
        return Err(Error::invalid(format!(
            "`{field}` is not a field that you can write, so nothing was written"
        ))
        .suggesting(field, names.into_iter().filter(is_visible)));
    }
    Ok(())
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

fn written_by(update: &Update) -> Vec<String> {
    let mut written = Vec::new();
    for edit in update.edits.iter().filter(|edit| edit.path != "_id") {
        written.extend(edit.paths().map(str::to_owned));
        let stored = if edit.assigns() { std::slice::from_ref(&edit.value) } else { edit.added() };
        for value in stored {
            collect_written(&edit.path, value, &mut written);
        }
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
