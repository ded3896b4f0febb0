//! The `@` variables.

use crate::base::document::path;
use crate::base::error::{Error, Result};

const NAMES: [&str; 9] = [
    "@user",
    "@roles",
    "@authenticated",
    "@request",
    "@now",
    "@filter",
    "@qparams['name']",
    "@rnd(32)",
    "@mongoPermissions",
];
const REQUEST_FIELDS: [&str; 16] = [
    "body",
    "db",
    "collection",
    "_id",
    "resourceType",
    "userName",
    "epochTimeStamp",
    "dateTime",
    "localIp",
    "localPort",
    "localServerName",
    "queryString",
    "relativePath",
    "remoteIp",
    "method",
    "protocol",
];

/// A value that permissions take from the caller or the request.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Variable {
    /// The user's document, or one field of it.
    User(Option<String>),
    UserName,
    Roles,
    /// The text `true` or `false`.
    Authenticated,
    Request(String),
    Now,
    Filter,
    Parameter(String),
    Random(usize),
    /// `@mongoPermissions`, which has no value until a permission has won.
    Undecided,
}

impl Variable {
    /// `None` if `text` is just text.
    pub fn parse(text: &str) -> Option<Self> {
        let inside = |open: &str, close: &str| text.strip_prefix(open)?.strip_suffix(close);
        Some(match text.split_once('.').map_or((text, None), |(name, field)| (name, Some(field))) {
            ("@user", field) => Self::User(field.map(str::to_owned)),
            ("@request", Some(field)) => Self::Request(field.to_owned()),
            ("@roles", None) => Self::Roles,
            ("@authenticated", None) => Self::Authenticated,
            ("@now", None) => Self::Now,
            ("@filter", None) => Self::Filter,
            ("@mongoPermissions", _) => Self::Undecided,
            _ => match inside("@qparams[", "]") {
                Some(name) => Self::Parameter(name.trim_matches(['\'', '"']).to_owned()),
                None => {
                    Self::Random(inside("@rnd(", ")")?.parse().ok().filter(|bits| (1..=4096).contains(bits))?)
                }
            },
        })
    }

    /// [`Variable::parse`], with the older forms that only a `mongo` block takes.
    pub fn parse_in_block(text: &str) -> Option<Self> {
        match text {
            "%USER" => Some(Self::UserName),
            "%ROLES" => Some(Self::Roles),
            "%NOW" => Some(Self::Now),
            _ => Self::parse(text),
        }
    }

    /// Says so if `text` is written like a variable and is none.
    pub fn check_name(text: &str) -> Result<()> {
        let (error, known) = match Self::parse(text) {
            Some(Self::Request(field)) if !REQUEST_FIELDS.contains(&path::root(&field)) => (
                format!("`{text}` is not a variable"),
                REQUEST_FIELDS.map(|field| format!("@request.{field}")).to_vec(),
            ),
            None if text
                .strip_prefix('@')
                .is_some_and(|name| name.starts_with(char::is_alphabetic) && !name.contains(' ')) =>
            {
                let field = &text[path::root(text).len()..];
                let with_field = |name: &str| {
                    if name == "@user" || name == "@request" { format!("{name}{field}") } else { name.into() }
                };
                (format!("`{text}` is not a variable, and is read as text"), NAMES.map(with_field).to_vec())
            }
            _ => return Ok(()),
        };
        Err(Error::invalid(error)
            .suggesting(text, known.iter().map(String::as_str).filter(|name| *name != text)))
    }

    /// The field of the user's document that it reads. An empty path is the whole document.
    pub fn user_field(&self) -> Option<&str> {
        if let Self::User(field) = self { Some(field.as_deref().unwrap_or_default()) } else { None }
    }
}
