//! An argument of a predicate: a variable, or text with `${…}` and `%…` in it.

use bson::Bson;

use super::variable::{Facts, Known, Variable};
use crate::base::ejson::{JsonMode, to_json};
use crate::base::error::{Error, Result};

/// What `path-template`, `path-prefix` and `regex` have captured. The last entry of a name counts.
pub(crate) type Bindings = Vec<(String, Capture)>;

/// A captured value, or the argument that it depends on.
pub(crate) type Capture = std::result::Result<String, String>;

/// An operand's value.
#[derive(Debug, PartialEq)]
pub(crate) enum Value {
    Text(String),
    List(Vec<String>),
    /// A header, parameter or capture that is not there. Two of these are equal.
    Absent,
    /// A variable that the caller lacks. It equals nothing.
    Missing,
}

impl Value {
    pub fn texts(&self) -> &[String] {
        match self {
            Self::Text(text) => std::slice::from_ref(text),
            Self::List(texts) => texts,
            Self::Absent | Self::Missing => &[],
        }
    }

    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Operand {
    Variable(Variable),
    Pieces(Vec<Piece>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Piece {
    Literal(char),
    Binding(String),
    UserName,
    Path,
    Method,
    QueryString,
    ClientAddress,
    Parameter(String),
    Header(String),
    Cookie(String),
}

impl Operand {
    pub fn parse(text: &str) -> Result<Self> {
        if let Some(variable) = Variable::parse(text) {
            return Ok(Self::Variable(variable));
        }
        let (mut pieces, mut chars) = (Vec::new(), text.chars());
        while let Some(next) = chars.next() {
            let rest = chars.as_str();
            let braced = rest.strip_prefix('{').and_then(|inner| inner.split_once('}'));
            let short = rest.get(..1).and_then(attribute).filter(|_| next == '%');
            let (piece, rest) = match (next, braced, short) {
                ('$', Some((name, rest)), _) => (Piece::Binding(name.to_owned()), rest),
                ('%', Some((name, rest)), _) => (
                    attribute(name)
                        .ok_or_else(|| Error::invalid(format!("`%{{{name}}}` is not a known attribute")))?,
                    rest,
                ),
                (_, _, Some(piece)) => (piece, &rest[1..]),
                _ => (Piece::Literal(next), rest),
            };
            pieces.push(piece);
            chars = rest.chars();
        }
        Ok(Self::Pieces(pieces))
    }

    pub fn user_field(&self) -> Option<&str> {
        if let Self::Variable(variable) = self { variable.user_field() } else { None }
    }

    /// Its value, or the argument that this depends on.
    pub fn value(&self, facts: &Facts<'_>, bindings: &Bindings) -> std::result::Result<Value, String> {
        let pieces = match self {
            Self::Pieces(pieces) => pieces,
            Self::Variable(variable) => {
                return match variable.resolve(facts) {
                    Known::Is(Bson::Array(items)) => Ok(Value::List(items.iter().map(as_text).collect())),
                    Known::Is(value) => Ok(Value::Text(as_text(&value))),
                    Known::Missing => Ok(Value::Missing),
                    Known::Open(argument) => Err(argument),
                };
            }
        };
        let mut text = String::new();
        for piece in pieces {
            match piece.read(facts, bindings) {
                Known::Is(part) => text.push_str(&part),
                Known::Missing if pieces.len() == 1 => return Ok(Value::Absent),
                Known::Missing => {}
                Known::Open(argument) => return Err(argument),
            }
        }
        Ok(Value::Text(text))
    }
}

fn attribute(name: &str) -> Option<Piece> {
    Some(match name.split_once(',').map_or((name, ""), |(kind, key)| (kind, key.trim())) {
        ("u" | "REMOTE_USER", "") => Piece::UserName,
        ("R" | "U" | "RELATIVE_PATH" | "REQUEST_PATH" | "REQUEST_URL", "") => Piece::Path,
        ("m" | "METHOD", "") => Piece::Method,
        ("q" | "QUERY_STRING", "") => Piece::QueryString,
        ("a" | "REMOTE_IP", "") => Piece::ClientAddress,
        (_, "") => return None,
        ("q", key) => Piece::Parameter(key.to_owned()),
        ("i", key) => Piece::Header(key.to_owned()),
        ("c", key) => Piece::Cookie(key.to_owned()),
        _ => return None,
    })
}

impl Piece {
    fn read(&self, facts: &Facts<'_>, bindings: &Bindings) -> Known<String> {
        match self {
            Self::Literal(letter) => Known::Is(letter.to_string()),
            Self::Binding(name) => match bindings.iter().rfind(|(bound, _)| bound == name) {
                Some((_, capture)) => capture.clone().map_or_else(Known::Open, Known::Is),
                None => Known::Missing,
            },
            Self::UserName => facts.user_name(),
            Self::Path => facts.path(),
            Self::Method => Known::Is(facts.method.to_string()),
            Self::QueryString => facts.ask("the query string", |request| {
                (!request.query.is_empty()).then(|| format!("?{}", request.query_string()))
            }),
            Self::ClientAddress => facts.client_address(),
            Self::Parameter(name) => facts.ask(name, |request| request.parameter(name).map(str::to_owned)),
            Self::Header(name) => facts.ask(&format!("the header {name}"), |request| {
                request.header(name.as_str()).map(str::to_owned)
            }),
            Self::Cookie(name) => facts.ask(&format!("the cookie {name}"), |request| {
                let cookies = request
                    .header(http::header::COOKIE)?
                    .split(';')
                    .filter_map(|pair| pair.trim().split_once('='));
                { cookies }.find(|(key, _)| key == name).map(|(_, value)| value.to_owned())
            }),
        }
    }
}

fn as_text(value: &Bson) -> String {
    match value {
        Bson::String(text) => text.clone(),
        Bson::ObjectId(id) => id.to_hex(),
        Bson::DateTime(date) => date.timestamp_millis().to_string(),
        other => to_json(other, JsonMode::Standard),
    }
}
