//! Reads a CSV file into documents, each with the line that it starts on.

use std::borrow::Cow;

use bson::{Bson, Document};
use csv::{ReaderBuilder, StringRecord};
use serde::de::IgnoredAny;

use crate::base::document::path;
use crate::base::ejson;
use crate::base::error::{Error, Result};

/// What a file may be split by, where its first line is not.
const OTHER_SEPARATORS: [(char, &str); 4] = [(',', ","), (';', "%3B"), ('\t', "%09"), ('|', "%7C")];

/// How a file is read.
pub(super) struct CsvFormat {
    pub separator: u8,
    /// The column that is stored as `_id`, from 0.
    pub id_column: Option<usize>,
    pub max_depth: usize,
}

/// One line of the file, or several where a cell has a line break.
struct Record {
    line: usize,
    cells: StringRecord,
    quoted: Vec<bool>,
}

pub(super) struct Row {
    pub line: usize,
    pub fields: Document,
}

/// `body` as text. It is UTF-8, unless a byte-order mark or the request's `charset` says otherwise.
pub(super) fn decode<'a>(body: &'a [u8], charset: Option<&str>) -> Result<Cow<'a, str>> {
    let named = |label: &str| {
        encoding_rs::Encoding::for_label(label.as_bytes())
            .ok_or_else(|| Error::invalid(format!("`{label}` is not a charset")))
    };
    let (text, encoding, is_malformed) = charset.map_or(Ok(encoding_rs::UTF_8), named)?.decode(body);
    match text.find(['\0', if is_malformed { '\u{fffd}' } else { '\0' }]) {
        Some(at) => Err(Error::invalid(format!("Line {}: this is not {} text", 1 + line_breaks(&text[..at]), encoding.name()))
            .with_hint("Save the file as UTF-8, or name its charset, as in Content-Type: text/csv; charset=windows-1252.")),
        None => Ok(text),
    }
}

/// The separator that a first line such as Excel's `sep=;` names, and the rest. That line stays, as a blank one.
pub(super) fn split_separator_line(text: &str) -> (Option<&str>, &str) {
    let (first, rest) = text.split_at(text.find(['\r', '\n']).unwrap_or(0));
    match first.trim_matches('"').strip_prefix("sep=") {
        Some(separator) if separator.len() == 1 => (Some(separator), rest),
        _ => (None, text),
    }
}

impl CsvFormat {
    /// Rows with no value at all are left out.
    pub fn rows(&self, text: &str) -> Result<Vec<Row>> {
        let mut reader = ReaderBuilder::new()
            .delimiter(self.separator)
            .has_headers(false)
            .flexible(true)
            .from_reader(text.as_bytes());
        let (mut records, mut record) = (Vec::new(), StringRecord::new());
        let (mut line, mut counted) = (1, 0);
        loop {
            let before = reader.position().byte() as usize;
            if !reader.read_record(&mut record).map_err(|error| Error::invalid(error.to_string()))? {
                return self.documents(records);
            }
            // The reader's own count is of where it stood, which may be before blank lines or inside a CRLF.
            let source = text[before..reader.position().byte() as usize].trim_start_matches(['\r', '\n']);
            let start = reader.position().byte() as usize - source.len();
            (line, counted) = (line + line_breaks(&text[counted..start]), start);
            let quoted = self.quoted_cells(source, &record).map_err(|error| at_line(line, error))?;
            if !record.iter().all(|cell| cell.trim().is_empty()) {
                records.push(Record { line, cells: record.clone(), quoted });
            }
        }
    }

    /// Which cells of `record` are in quotes in its `source`. The reader forgives a stray quote, and then takes the
    /// rows that follow for part of a cell.
    fn quoted_cells(&self, mut source: &str, record: &StringRecord) -> Result<Vec<bool>> {
        let mut quoted = Vec::new();
        for cell in record {
            let is_quoted = source.starts_with('"');
            let written = if is_quoted { &format!("\"{}\"", cell.replace('"', "\"\"")) } else { cell };
            let rest = source.strip_prefix(written).ok_or_else(|| {
                Error::invalid("a quote is never closed, or text follows the one that closes a cell")
                    .with_hint("Inside a quoted cell, write a quote twice.")
            })?;
            if !is_quoted && cell.trim_start().starts_with('"') && cell.matches('"').count() % 2 == 1 {
                return Err(Error::invalid("a space comes before the quote that opens a cell")
                    .with_hint("Take out the spaces after the separators."));
            }
            source = rest.strip_prefix(self.separator as char).unwrap_or(rest);
            quoted.push(is_quoted);
        }
        Ok(quoted)
    }

    fn documents(&self, records: Vec<Record>) -> Result<Vec<Row>> {
        // Some programs quote every cell, and then quotes do not say what is text.
        let quotes_mark_text = records.iter().any(|record| record.quoted.contains(&false));
        let mut records = records.into_iter();
        let Some(header) = records.next() else { return Ok(Vec::new()) };
        let names = self.names(&header.cells).map_err(|error| at_line(header.line, error))?;
        let row = |Record { line, cells, quoted }| {
            let texts = if quotes_mark_text { &quoted[..] } else { &[] };
            Ok(Row {
                line,
                fields: self.fields(&names, &cells, texts).map_err(|error| at_line(line, error))?,
            })
        };
        records.map(row).collect()
    }

    /// The field of each column. A blank one has none.
    fn names(&self, header: &StringRecord) -> Result<Vec<String>> {
        let mut names = Vec::from_iter(header.iter().map(|name| name.trim().to_owned()));
        if let [only] = names.as_slice()
            && let Some((other, encoded)) = OTHER_SEPARATORS
                .iter()
                .find(|(other, _)| *other as u8 != self.separator && only.contains(*other))
        {
            return Err(Error::invalid(format!(
                "it must name the columns, and has {other:?} but no {:?}",
                self.separator as char
            ))
            .with_hint(format!("If that is the separator, add sep={encoded}.")));
        }
        if let Some(column) = self.id_column {
            let count = names.len();
            *names.get_mut(column).ok_or_else(|| {
                Error::invalid(format!("`id` is {column}, but its {count} columns count from 0"))
            })? = "_id".into();
        }
        if let Some(name) = names.iter().find(|name| !is_meant_as_path(name, &names)) {
            return Err(Error::invalid(format!(
                "the column `{name}` has a dot, which would nest one field in another"
            ))
            .with_hint("Name it without one."));
        }
        let mut seen = std::collections::HashSet::new();
        match names.iter().find(|name| name.starts_with('$') || !(name.is_empty() || seen.insert(*name))) {
            Some(name) => {
                Err(Error::invalid(format!("the column `{name}` is named twice, or starts with `$`")))
            }
            None => Ok(names),
        }
    }

    /// `texts` says which cells are text even if they read as a number.
    fn fields(&self, names: &[String], record: &StringRecord, texts: &[bool]) -> Result<Document> {
        let named = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        if record.len() < named || (names.len() == 1 && record.len() > 1) {
            return Err(Error::invalid(format!(
                "it has {} cells, and the first line names {named}",
                record.len()
            )));
        }
        let mut fields = Document::new();
        for (column, cell) in record.iter().enumerate() {
            let name = match names.get(column) {
                Some(name) if name == "_id" && cell.trim().is_empty() => {
                    return Err(Error::invalid("its id is empty"));
                }
                Some(name) if !name.is_empty() => name.clone(),
                _ if cell.trim().is_empty() => continue,
                Some(_) => {
                    return Err(Error::invalid(format!("column {} has a value and no name", column + 1))
                        .with_hint("The first line must name the columns."));
                }
                None => format!("unnamed_{}", column - names.len()),
            };
            // An object or an array needs quotes for its commas.
            let is_text = texts.get(column) == Some(&true) && !cell.trim_start().starts_with(['{', '[']);
            fields.insert(name, if is_text { cell.into() } else { self.value(cell) });
        }
        Ok(fields)
    }

    /// JSON if it is that, and else text. Only an object or an array may be lenient, so that `+31`, `007` and `NaN` stay text.
    pub fn value(&self, cell: &str) -> Bson {
        let text = cell.trim();
        let is_json = text.starts_with(['{', '[']) || serde_json::from_str::<IgnoredAny>(text).is_ok();
        let is_whole = text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
        match if is_json { ejson::parse(text, self.max_depth).ok() } else { None } {
            // As a double, it would lose digits, or be another number altogether.
            Some(Bson::Double(number)) if is_whole || !number.is_finite() => cell.into(),
            Some(value) => value,
            None => cell.into(),
        }
    }
}

/// Whether the dots in `name` lead into objects and arrays, as those of `Price (incl. VAT)` and `Q.1` do not.
fn is_meant_as_path(name: &str, all: &[String]) -> bool {
    name.match_indices('.').all(|(dot, _)| {
        let (parent, part) = (&name[..dot], path::root(&name[dot + 1..]));
        let follows_another = |position: usize| {
            let before = format!("{parent}.{}", position - 1);
            all.iter().any(|other| path::is_within(other, &before))
        };
        !parent.is_empty()
            && part.starts_with(|first: char| !first.is_whitespace())
            && part.parse().ok().is_none_or(|position| position == 0 || follows_another(position))
    })
}

fn at_line(line: usize, error: Error) -> Error {
    error.within(format_args!("Line {line}"))
}

fn line_breaks(text: &str) -> usize {
    text.matches(['\r', '\n']).count() - text.matches("\r\n").count()
}
