//! GraphQL text to syntax trees, for queries and schemas alike.

use async_graphql_parser::types::{ExecutableDocument, ServiceDocument};
use async_graphql_parser::{Error, Pos};

use crate::base::yaml::NO_BREAK_SPACES;

/// Checked before parsing, since the recursive parser could overflow the stack before its own limit applies.
pub(super) const MAX_NESTING: usize = 64;

/// Why text is not GraphQL, and where.
#[derive(Debug)]
pub(super) struct SyntaxError {
    pub message: String,
    pub position: Option<Pos>,
}

impl From<Error> for SyntaxError {
    fn from(error: Error) -> Self {
        let text = error.to_string();
        // The parser draws the whole faulty line before it says what it expected.
        let message = text.rsplit_once(" = ").map(|(_, reason)| reason.replace('_', " ")).unwrap_or(text);
        Self { message, position: error.positions().next() }
    }
}

pub(super) fn parse_query(text: &str) -> Result<ExecutableDocument, SyntaxError> {
    Ok(async_graphql_parser::parse_query(screen(text)?)?)
}

pub(super) fn parse_schema(text: &str) -> Result<ServiceDocument, SyntaxError> {
    Ok(async_graphql_parser::parse_schema(screen(text)?)?)
}

/// Pasted text often has no-break spaces.
fn is_blank(letter: char) -> bool {
    letter == ' ' || letter == '\t' || NO_BREAK_SPACES.contains(&letter)
}

/// Refuses text that nests too deep, and closes up types such as `[ Item ] !`, which the parser wants unspaced.
fn screen(text: &str) -> Result<String, SyntaxError> {
    let mut screened = String::with_capacity(text.len());
    let mut depth = 0_usize;
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        // The parser would read an unclosed `"""` as two short strings, and go on into brackets never counted.
        let length = token_length(rest, first)
            .ok_or_else(|| SyntaxError { message: "a string is not closed".into(), position: None })?;
        let (token, after) = rest.split_at(length);
        rest = after;
        match first {
            '{' | '[' | '(' => depth += 1,
            '}' | ']' | ')' => depth = depth.saturating_sub(1),
            _ if is_blank(first) => {
                if !screened.ends_with('[') && !rest.starts_with([']', '!']) {
                    screened.extend(token.chars().map(|_| ' '));
                }
                continue;
            }
            _ => {}
        }
        if depth > MAX_NESTING {
            return Err(SyntaxError {
                message: format!("nested deeper than {MAX_NESTING} levels"),
                position: None,
            });
        }
        screened.push_str(token);
    }
    Ok(screened)
}

/// The length of the string, comment, run of blanks or single character that `text` starts with, unless
/// it is a string with no end.
fn token_length(text: &str, first: char) -> Option<usize> {
    match first {
        '"' if text.starts_with(r#"""""#) => {
            string_end(text, r#"""""#, |rest| rest.starts_with(br#"\""""#), 4)
        }
        '"' => string_end(text, "\"", |rest| rest.starts_with(b"\\"), 2),
        '#' => text.find(['\n', '\r']).or(Some(text.len())),
        _ if is_blank(first) => text.find(|next| !is_blank(next)).or(Some(text.len())),
        _ => Some(first.len_utf8()),
    }
}

fn string_end(text: &str, quote: &str, is_escape: fn(&[u8]) -> bool, escape_length: usize) -> Option<usize> {
    let mut at = quote.len();
    loop {
        let rest = text.as_bytes().get(at..)?;
        if rest.starts_with(quote.as_bytes()) {
            return Some(at + quote.len());
        }
        at += if is_escape(rest) { escape_length } else { 1 };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn closes_up_types_and_leaves_strings_and_comments_alone() {
        let text = "a: [ Int ! ] ! \"[ é\\\" ]\" \"\"\" \\\"\"\" [ \"\"\" # [ x\n";
        assert_eq!(screen(text).unwrap(), "a: [Int!]! \"[ é\\\" ]\" \"\"\" \\\"\"\" [ \"\"\" # [ x\n");
    }

    #[test]
    fn counts_only_real_brackets_toward_the_depth() {
        let brackets = "[".repeat(50_000);
        assert!(parse_query(&format!("{{ a(b: \"{brackets}\") }} # {brackets}")).is_ok());
        let error = parse_query(&format!("{{ a(b: {brackets}) }}")).unwrap_err();
        assert_eq!(error.message, "nested deeper than 64 levels");
    }

    #[test]
    fn an_error_says_what_was_expected_without_quoting_the_line() {
        let error = parse_query("{ items(limit: ) }").unwrap_err();
        assert_eq!(
            (error.message.as_str(), error.position),
            ("expected value", Some(Pos { line: 1, column: 16 }))
        );
    }
}
