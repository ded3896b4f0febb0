//! Which fields an agent's write may name.

use super::known_fields::KnownFields;
use super::repair::Repair;
use crate::base::document::path;
use crate::base::error::{Error, Result};
use crate::model::metadata::Collection;

/// `mcp.writable`, or else the top-level properties of the schema. `None` where neither says.
pub(super) fn paths(collection: &Collection) -> Option<Vec<String>> {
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

/// Refuses the first of `written` that is not writable. Where nothing says what is, an unseen one earns a hint.
pub(super) fn check(
    collection: &Collection,
    known: &KnownFields,
    written: &[String],
    repair: &mut Repair<'_>,
) -> Result<()> {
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
                known.unknown_field_hint(field).into_iter().for_each(|hint| repair.hint(hint));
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
