//! What `--expose` and `--show-field` name.

use std::fmt;

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::base::document::path;
use crate::base::namespace::Namespace;

/// Collections, as `shop`, `shop/orders`, `shop/log_*` or `*`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct CollectionPattern {
    db: Wildcard,
    coll: Wildcard,
}

/// A name in which `*` stands for any text.
#[derive(Clone, Debug)]
struct Wildcard {
    written: String,
    regex: Regex,
}

impl Wildcard {
    fn new(written: &str) -> Result<Self, String> {
        let parts: Vec<String> = written.split('*').map(regex::escape).collect();
        let regex = Regex::new(&format!("(?s)^{}$", parts.join(".*"))).map_err(|error| error.to_string())?;
        Ok(Self { written: written.to_owned(), regex })
    }
}

impl CollectionPattern {
    pub fn matches(&self, ns: &Namespace) -> bool {
        self.db.regex.is_match(&ns.db) && self.coll.regex.is_match(&ns.coll)
    }

    /// Its database, unless that has a `*`.
    pub fn only_database(&self) -> Option<&str> {
        if self.db.written.contains('*') { None } else { Some(&self.db.written) }
    }
}

impl std::str::FromStr for CollectionPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // A database's name holds neither a slash nor a dot, so either can end it. cmd.exe passes single quotes on.
        let name = text.trim().trim_matches(['\'', '"']).trim_matches('/');
        let (db, coll) = name.split_once(['/', '.']).unwrap_or((name, "*"));
        if db.is_empty() || coll.is_empty() || db.contains([' ', '$', '\\']) || name.contains("://") {
            return Err("name a database or its collections, as shop, shop/orders, shop/log_* or *".into());
        }
        Ok(Self { db: Wildcard::new(db)?, coll: Wildcard::new(coll)? })
    }
}

impl fmt::Display for CollectionPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.db.written)?;
        if self.coll.written == "*" { Ok(()) } else { write!(f, "/{}", self.coll.written) }
    }
}

impl TryFrom<String> for CollectionPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<CollectionPattern> for String {
    fn from(pattern: CollectionPattern) -> Self {
        pattern.to_string()
    }
}

/// A field that is shown although it looks like a secret, as `shop/users/token`. Any of the three may be `*`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct ShownField {
    collections: CollectionPattern,
    field: String,
}

impl ShownField {
    /// Whether it names `field` of `ns`, or an object that holds it.
    pub fn covers(&self, ns: &Namespace, field: &str) -> bool {
        self.collections.matches(ns) && (self.field == "*" || path::is_within(field, &self.field))
    }
}

impl std::str::FromStr for ShownField {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().trim_matches('/').rsplit_once('/') {
            Some((collections, field)) => Ok(Self { collections: collections.parse()?, field: field.into() }),
            None => Err("name a field with its collection, as shop/users/token".into()),
        }
    }
}

impl TryFrom<String> for ShownField {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<ShownField> for String {
    fn from(shown: ShownField) -> Self {
        format!("{}/{}", shown.collections, shown.field)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_whole_names() {
        let names = ["shop.orders", "shop.log_1", "shop.a.b", "shopping.orders"];
        let cases: [(&str, &[&str]); 8] = [
            ("*", &names),
            ("'*'", &names),
            ("shop", &names[..3]),
            (" /shop/ ", &names[..3]),
            ("shop.orders", &["shop.orders"]),
            ("shop/log_*", &["shop.log_1"]),
            ("shop/a.b", &["shop.a.b"]),
            ("*/orders", &["shop.orders", "shopping.orders"]),
        ];
        for (text, expected) in cases {
            let pattern: CollectionPattern = text.parse().unwrap();
            let matches = |name: &&str| pattern.matches(&Namespace::try_from(name.to_string()).unwrap());
            assert_eq!(Vec::from_iter(names.into_iter().filter(matches)), expected, "{text}");
        }
        for text in ["", "/", "shop.", "shop logs", "mongodb://localhost"] {
            assert!(text.parse::<CollectionPattern>().is_err(), "{text}");
        }
    }
}
