//! Rows as CSV for a spreadsheet: a column for each dotted path, and no cell that would be read as a formula.

use bson::{Bson, RawBsonRef, RawDocument};
use indexmap::IndexSet;

use crate::base::ejson::{JsonMode, write_value};
use crate::base::error::{Error, Result};
use crate::base::likeness::plain_text;
use crate::base::lossy;

const MAX_COLUMNS: usize = 2000;
/// Tells a spreadsheet that the file is UTF-8.
const BYTE_ORDER_MARK: &str = "\u{feff}";
const FORMULA_SIGNS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// The columns of a file, in the order that they were first seen.
#[derive(Default)]
pub(super) struct CsvFile {
    columns: IndexSet<String>,
}

impl CsvFile {
    pub fn add_columns(&mut self, row: &RawDocument) -> Result<()> {
        for_each_cell(&mut String::new(), row, &mut |path, _| {
            if !self.columns.contains(path) {
                self.columns.insert(path.to_owned());
            }
            if self.columns.len() <= MAX_COLUMNS {
                return Ok(());
            }
            Err(Error::limit(format!("The CSV would have more than {MAX_COLUMNS} columns"))
                .with_hint("Choose fields with `keys`, or use the format jsonl."))
        })
    }

    pub fn write_header(&self, out: &mut Vec<u8>) -> Result<()> {
        out.extend(BYTE_ORDER_MARK.as_bytes());
        if self.columns.is_empty() {
            return Ok(());
        }
        write_record(self.columns.iter().map(|name| as_text(name)), out)
    }

    pub fn write_row(&self, row: &RawDocument, out: &mut Vec<u8>) -> Result<()> {
        let mut cells = vec![None; self.columns.len()];
        for_each_cell(&mut String::new(), row, &mut |path, value| {
            let column = self.columns.get_index_of(path);
            let column = column.ok_or_else(|| {
                Error::conflict(format!("A row gained the field `{path}` during the export"))
            })?;
            if cells[column].replace(cell_of(value)?).is_some() {
                return Err(Error::invalid(format!(
                    "Two fields of a row have the path `{path}`; use the format jsonl"
                )));
            }
            Ok(())
        })?;
        write_record(cells.into_iter().map(Option::unwrap_or_default), out)
    }
}

/// Text is always quoted, since some spreadsheets split cells at `;` too.
fn write_record(cells: impl Iterator<Item = String>, out: &mut Vec<u8>) -> Result<()> {
    let mut writer = csv::WriterBuilder::new()
        .quote_style(csv::QuoteStyle::NonNumeric)
        .terminator(csv::Terminator::CRLF)
        .buffer_capacity(256)
        .from_writer(out);
    writer.write_record(cells).map_err(Error::internal)?;
    writer.flush().map_err(Error::internal)
}

/// Visits each value that is not an object with fields. An array is one cell.
fn for_each_cell(
    parent: &mut String,
    object: &RawDocument,
    visit: &mut dyn FnMut(&str, RawBsonRef<'_>) -> Result<()>,
) -> Result<()> {
    let length = parent.len();
    for field in object.iter_elements() {
        let field = field?;
        parent.push_str(field.key().as_str());
        lossy::with_value(&field, |value| match value {
            RawBsonRef::Document(inner) if !inner.is_empty() => {
                parent.push('.');
                for_each_cell(parent, inner, visit)
            }
            _ => visit(parent, value),
        })?;
        parent.truncate(length);
    }
    Ok(())
}

fn cell_of(value: RawBsonRef<'_>) -> Result<String> {
    let plain = match value {
        RawBsonRef::String(text) => return Ok(as_text(text)),
        RawBsonRef::Null | RawBsonRef::Undefined => return Ok(String::new()),
        RawBsonRef::Array(_) | RawBsonRef::Document(_) => None,
        _ => plain_text(&Bson::try_from(value)?),
    };
    match plain {
        // A negative number is no formula, but `-Infinity` would be read as one.
        Some(text) if text.ends_with(|last: char| last.is_ascii_digit()) => Ok(text),
        Some(text) => Ok(as_text(&text)),
        None => {
            let mut json = String::new();
            write_value(&mut json, value, JsonMode::Agent)?;
            Ok(json)
        }
    }
}

/// `text`, behind an apostrophe if a spreadsheet would run it.
fn as_text(text: &str) -> String {
    if text.starts_with(['\t', '\r', '\n']) || text.trim_start().starts_with(FORMULA_SIGNS) {
        format!("'{text}")
    } else {
        text.to_owned()
    }
}
