//! The values of a predicate's arguments.

use bson::Bson;

use super::facts::{Facts, Known};
use crate::base::ejson::{JsonMode, to_json};
use crate::model::permission::{Operand, Piece};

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

impl Operand {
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
                if request.query.is_empty() { None } else { Some(format!("?{}", request.query_string())) }
            }),
            Self::ClientAddress => facts.client_address(),
            Self::Parameter(name) => facts.ask(name, |request| request.parameter(name).map(str::to_owned)),
            Self::Header(name) => facts.ask(&format!("the header {name}"), |request| {
                request.header(name.as_str()).map(str::to_owned)
            }),
            Self::Cookie(name) => facts.ask(&format!("the cookie {name}"), |request| {
                let mut cookies = request
                    .header(http::header::COOKIE)?
                    .split(';')
                    .filter_map(|pair| pair.trim().split_once('='));
                cookies.find(|(key, _)| key == name).map(|(_, value)| value.to_owned())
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
