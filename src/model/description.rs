//! The words of a description that nobody has written.

const MAX_NAMES: usize = 8;

/// A collection's description, from the names of its fields.
pub(crate) fn of_collection(coll: &str, fields: &[&str]) -> String {
    if fields.is_empty() {
        format!("The {coll} collection.")
    } else {
        format!("The {coll} collection, with {}.", list_of_names(fields))
    }
}

/// For example `a, b and c`.
pub(crate) fn list_of_names(names: &[&str]) -> String {
    match names {
        _ if names.len() > MAX_NAMES => {
            format!("{} and more", names[..MAX_NAMES].join(", "))
        }
        [first @ .., last] if !first.is_empty() => format!("{} and {last}", first.join(", ")),
        _ => names.concat(),
    }
}
