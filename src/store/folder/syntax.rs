//! One file's bytes to a document, and back.

use anyhow::Result;
use bson::{Bson, Document};
use serde_json::Value;
use serde_saphyr::UserMessageFormatter;

use super::locate::line_of;
use crate::base::ejson::{self, JsonMode, SyntaxError};
use crate::base::yaml;

/// The syntax of a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Yaml,
    Json,
}

/// Why a file is not a document.
#[derive(Debug, PartialEq)]
pub(super) struct Unreadable {
    pub line: usize,
    pub cause: String,
}

impl Format {
    /// A file name's stem and format, if it is YAML or JSON.
    pub(super) fn of_file(name: &str) -> Option<(&str, Self)> {
        let (stem, extension) = name.rsplit_once('.')?;
        match extension.to_ascii_lowercase().as_str() {
            "yaml" | "yml" => Some((stem, Self::Yaml)),
            "json" | "jsonc" => Some((stem, Self::Json)),
            _ => None,
        }
    }

    pub(super) fn extension(self) -> &'static str {
        match self {
            Self::Yaml => "yaml",
            Self::Json => "json",
        }
    }

    /// The usual causes of a file that cannot be read.
    pub(super) fn advice(self) -> &'static str {
        match self {
            Self::Yaml => {
                "Write one YAML mapping. Indent with spaces, and quote text that starts with @ or holds `: `."
            }
            Self::Json => "Write one JSON object. Comments and trailing commas are allowed.",
        }
    }

    /// The document in `bytes`, with text in which its lines can be looked up.
    pub(super) fn parse(self, bytes: &[u8], max_depth: usize) -> Result<(Document, String), Unreadable> {
        let text = decode(bytes)?;
        let (value, text) = match self {
            Self::Yaml => {
                let text = yaml::with_plain_spaces(&text).into_owned();
                (parse_yaml(&text, max_depth)?, text)
            }
            Self::Json => {
                let text = without_comments(&text);
                (ejson::parse(&text, max_depth).map_err(|error| unreadable(&error, &text))?, text)
            }
        };
        match value {
            Bson::Document(document) => Ok((document, text)),
            Bson::Null => Err(Unreadable { line: 1, cause: "the file is empty".into() }),
            _ => Err(Unreadable { line: 1, cause: "the file must hold one object".into() }),
        }
    }

    /// `document` as text that [`Format::parse`] reads back exactly. Only YAML shows the `comments`.
    pub(super) fn print(self, document: Document, comments: &[String]) -> Result<String> {
        let value = ejson::to_value(&document.into(), JsonMode::Exact);
        if self == Self::Json {
            return Ok(serde_json::to_string_pretty(&value)? + "\n");
        }
        // A comment may quote a field's name, and a line break in that must not end the comment.
        let comment = |text: &String| {
            format!("# {}\n", text.replace(|c: char| c.is_control() || c.is_whitespace(), " "))
        };
        let options = serde_saphyr::ser_options! { compact_list_indent: false };
        Ok(comments.iter().map(comment).collect::<String>()
            + &serde_saphyr::to_string_with_options(&value, options)?)
    }
}

fn decode(bytes: &[u8]) -> Result<String, Unreadable> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    match text.lines().position(|line| line.contains('\0') || (malformed && line.contains('\u{fffd}'))) {
        Some(index) => {
            Err(Unreadable { line: index + 1, cause: "the text is not UTF-8; save it as UTF-8".into() })
        }
        None => Ok(text),
    }
}

fn parse_yaml(text: &str, max_depth: usize) -> Result<Bson, Unreadable> {
    // Keep `NO` (a country) and `01234` (a postcode) as text.
    let options = serde_saphyr::options! {
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        allow_numeric_underscores: false,
        reject_unsupported_tags: true,
        with_snippet: false,
    };
    let value: Value = serde_saphyr::from_str_with_options(text, options).map_err(|error| Unreadable {
        line: error.location().and_then(|at| usize::try_from(at.line()).ok()).unwrap_or(1).max(1),
        cause: error.render_with_formatter(&UserMessageFormatter),
    })?;
    ejson::from_value(&value, max_depth).map_err(|error| unreadable(&error, text))
}

/// The reader gives a line and column in text, and a path in a value.
fn unreadable(error: &SyntaxError, text: &str) -> Unreadable {
    let stated = error.position.strip_prefix("line ").and_then(|rest| rest.split(',').next()?.parse().ok());
    let line = stated.unwrap_or_else(|| line_of(text, error.position.trim_matches('`')));
    Unreadable { line, cause: error.to_string() }
}

/// Blanks out comments, leaving everything else on its line.
fn without_comments(text: &str) -> String {
    let mut blanked = text.as_bytes().to_vec();
    if json_strip_comments::strip_slice(&mut blanked).is_err() {
        // The parser says better what is wrong.
        return text.to_owned();
    }
    // Put back the newlines of block comments, so that line numbers stay right.
    for (byte, was) in blanked.iter_mut().zip(text.bytes()) {
        if was == b'\n' {
            *byte = was;
        }
    }
    String::from_utf8_lossy(&blanked).into_owned()
}

#[cfg(test)]
mod tests {
    use bson::{Bson, DateTime, doc, oid::ObjectId};
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::Format;

    fn reads_back(value: Bson) {
        let document = doc! { "value": &value, "list": [&value], "nested": { "again": value } };
        for format in [Format::Yaml, Format::Json] {
            let text = format.print(document.clone(), &["a\nb: 1".into()]).unwrap();
            assert_eq!(
                format.parse(text.as_bytes(), 100).map(|(read, _)| read),
                Ok(document.clone()),
                "{text}"
            );
        }
    }

    #[test]
    fn values_that_look_like_others_read_back_exactly() {
        let texts = [
            "", " ", "no", "null", "~", "1.0", "007", "1_000", "0x1f", "1e3", "@user", "a: b", "// x",
            "a\r\nb", "<<",
        ];
        texts.into_iter().for_each(|text| reads_back(text.into()));
        texts.into_iter().for_each(|key| reads_back(doc! { key: 1 }.into()));
        let typed: [Bson; 7] = [
            1.0.into(),
            1e300.into(),
            5_i64.into(),
            DateTime::MIN.into(),
            ObjectId::new().into(),
            doc! {}.into(),
            Bson::Null,
        ];
        typed.into_iter().for_each(reads_back);
        reads_back("long words  ".repeat(30).into());
    }

    #[test]
    fn a_comment_ends_at_any_line_ending() {
        for ending in ["\n", "\r\n", "\r"] {
            let text = format!("{{\"a\": 1,{ending}// why{ending}\"b\": 2\n}}");
            let read = Format::Json.parse(text.as_bytes(), 100).map(|(read, _)| read);
            assert_eq!(read, Ok(doc! { "a": 1, "b": 2 }), "{ending:?}");
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]
        #[test]
        fn any_text_reads_back_exactly(text in "[a-c0-9 \n\t\r#:'\"\\\\{}|>*/\u{85}\u{2028}\u{feff}é-]{0,120}") {
            reads_back(text.into());
        }
    }
}
