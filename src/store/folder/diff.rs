//! The differences between two versions of a definition, by path.

use std::fmt;

use bson::{Bson, Document};
use serde::Serialize;
use serde_json::Value;

use crate::base::document::path;
use crate::base::ejson::{JsonMode, to_value};

/// One value that is added, removed or replaced.
#[derive(Debug, PartialEq, Serialize)]
pub(crate) struct Edit {
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<Value>,
}

impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (sign, value) in [('-', &self.from), ('+', &self.to)] {
            if let Some(value) = value {
                writeln!(f, "    {sign} {}: {value}", self.path)?;
            }
        }
        Ok(())
    }
}

/// What turns `old` into `new`. Below the top level the order of keys counts, as it does in a `$sort`.
pub(crate) fn diff(old: &Document, new: &Document) -> Vec<Edit> {
    let mut edits = Vec::new();
    compare_fields("", old, new, &mut edits);
    edits
}

fn compare_fields(at: &str, old: &Document, new: &Document, edits: &mut Vec<Edit>) {
    for key in old.keys().chain(new.keys().filter(|key| !old.contains_key(key))) {
        compare(path::join(at, key), old.get(key), new.get(key), edits);
    }
}

fn compare(path: String, old: Option<&Bson>, new: Option<&Bson>, edits: &mut Vec<Edit>) {
    match (old, new) {
        (Some(Bson::Document(old)), Some(Bson::Document(new)))
            if shared_keys(old, new).eq(shared_keys(new, old)) =>
        {
            compare_fields(&path, old, new, edits);
        }
        (Some(Bson::Array(old)), Some(Bson::Array(new))) => {
            for index in 0..old.len().max(new.len()) {
                compare(format!("{path}[{index}]"), old.get(index), new.get(index), edits);
            }
        }
        _ => {
            let [from, to] = [old, new].map(|side| side.map(|value| to_value(value, JsonMode::Exact)));
            // As text, because equality of values ignores the order of keys.
            if from.as_ref().map(Value::to_string) != to.as_ref().map(Value::to_string) {
                edits.push(Edit { path, from, to });
            }
        }
    }
}

fn shared_keys<'a>(one: &'a Document, other: &'a Document) -> impl Iterator<Item = &'a String> {
    one.keys().filter(|key| other.contains_key(key))
}

#[cfg(test)]
mod tests {
    use bson::doc;

    use super::diff;

    #[test]
    fn reports_each_change_by_path() {
        let cases = [
            (doc! {"a": 1, "b": f64::NAN}, doc! {"b": f64::NAN, "a": 1}, ""),
            (doc! {"a": {"b": 1}}, doc! {"a": {"b": 2, "c": "x"}}, r#"- a.b: 1|+ a.b: 2|+ a.c: "x""#),
            (doc! {"a": [1, 2]}, doc! {"a": [1]}, "- a[1]: 2"),
            (doc! {"a": 1}, doc! {"a": 1.0}, "- a: 1|+ a: 1.0"),
            (
                doc! {"s": {"x": 1, "y": 1}},
                doc! {"s": {"y": 1, "x": 1}},
                r#"- s: {"x":1,"y":1}|+ s: {"y":1,"x":1}"#,
            ),
        ];
        for (old, new, expected) in cases {
            let shown: String = diff(&old, &new).iter().map(ToString::to_string).collect();
            assert_eq!(shown.lines().map(str::trim).collect::<Vec<_>>().join("|"), expected);
        }
    }
}
