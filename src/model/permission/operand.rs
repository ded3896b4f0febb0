//! An argument of a predicate: a variable, or text with `${…}` and `%…` in it.

use super::variable::Variable;
use crate::base::error::{Error, Result};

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
            let short = rest.get(..1).and_then(attribute);
            let (piece, rest) = match (next, braced, short) {
                ('$', Some((name, rest)), _) => (Piece::Binding(name.to_owned()), rest),
                ('%', Some((name, rest)), _) => (
                    attribute(name)
                        .ok_or_else(|| Error::invalid(format!("`%{{{name}}}` is not a known attribute")))?,
                    rest,
                ),
                ('%', _, Some(piece)) => (piece, &rest[1..]),
                _ => (Piece::Literal(next), rest),
            };
            pieces.push(piece);
            chars = rest.chars();
        }
        Ok(Self::Pieces(pieces))
    }

    /// How it is written, if it is plain text or a part of the request: the forms that a misspelt variable takes.
    pub fn text(&self) -> Option<String> {
        let letter = |piece: &Piece| if let Piece::Literal(letter) = piece { Some(*letter) } else { None };
        match self {
            Self::Variable(Variable::Request(field)) => Some(format!("@request.{field}")),
            Self::Variable(_) => None,
            Self::Pieces(pieces) => pieces.iter().map(letter).collect(),
        }
    }

    /// The query parameters that it reads.
    pub fn parameters(&self) -> Vec<&String> {
        match self {
            Self::Variable(Variable::Parameter(name)) => vec![name],
            Self::Variable(_) => Vec::new(),
            Self::Pieces(pieces) => pieces
                .iter()
                .filter_map(|piece| if let Piece::Parameter(name) = piece { Some(name) } else { None })
                .collect(),
        }
    }

    pub fn user_field(&self) -> Option<&str> {
        if let Self::Variable(variable) = self { variable.user_field() } else { None }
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
