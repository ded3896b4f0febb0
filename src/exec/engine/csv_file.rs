//! Rows as CSV for a spreadsheet: a column for each dotted path, and no cell that would be read as a formula.

use bson::spec::ElementType;
use bson::{Bson, RawBsonRef, RawDocument};
use indexmap::IndexSet;

use crate::base::document::path;
use crate::base::ejson::{JsonMode, write_value};
use crate::base::error::{Error, Result};
use crate::base::likeness::plain_text;
use crate::base::raw::{self, RawField};

const MAX_COLUMNS: usize = 2000;
/// Tells a spreadsheet that the file is UTF-8.
const BYTE_ORDER_MARK: &str = "\u{feff}";
const FORMULA_SIGNS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// A file in the making.
pub(super) struct CsvFile {
    /// In the order that they were first seen.
    columns: IndexSet<String>,
    writer: csv::Writer<Vec<u8>>,
}

impl CsvFile {
    pub fn new() -> Self {
        Self { columns: IndexSet::new(), writer: writer_after(BYTE_ORDER_MARK) }
    }

    pub fn add_columns(&mut self, row: &RawDocument) -> Result<()> {
        let mut next = 0;
        for_each_cell(&mut path::buffer(), row.as_bytes(), &mut |path, field| {
            // A value that cannot be read fails the export before any of it is sent. A string always can be.
            if field.kind != ElementType::String {
                field.with_value(|_| Result::<()>::Ok(()))?;
            }
            let column = position(&self.columns, path, next);
            next = column.unwrap_or_else(|| self.columns.insert_full(path.to_owned()).0) + 1;
            if self.columns.len() <= MAX_COLUMNS {
                return Ok(());
            }
            Err(Error::limit(format!("The CSV would have more than {MAX_COLUMNS} columns"))
                .with_hint("Choose fields with `keys`, or use the format jsonl."))
        })
    }

    pub fn write_header(&mut self) -> Result<()> {
        if self.columns.is_empty() {
            return Ok(());
        }
        self.writer.write_record(self.columns.iter().map(|name| as_text(name))).map_err(Error::internal)
    }

    pub fn write_row(&mut self, row: &RawDocument) -> Result<()> {
        let (mut cells, mut next) = (vec![None; self.columns.len()], 0);
        for_each_cell(&mut path::buffer(), row.as_bytes(), &mut |path, field| {
            let column = position(&self.columns, path, next).ok_or_else(|| {
                Error::conflict(format!("A row gained the field `{path}` during the export"))
            })?;
            next = column + 1;
            if cells[column].replace(field.with_value(cell_of)?).is_some() {
                return Err(Error::invalid(format!(
                    "Two fields of a row have the path `{path}`; use the format jsonl"
                )));
            }
            Ok(())
        })?;
        self.writer.write_record(cells.into_iter().map(Option::unwrap_or_default)).map_err(Error::internal)
    }

    /// About how much [`CsvFile::take`] would give.
    pub fn waiting_bytes(&self) -> usize {
        self.writer.get_ref().len()
    }

    /// What has been written since the last call.
    pub fn take(&mut self) -> Result<Vec<u8>> {
        std::mem::replace(&mut self.writer, writer_after("")).into_inner().map_err(Error::internal)
    }
}

/// All but numbers is quoted, since some spreadsheets split cells at `;` too.
fn writer_after(start: &str) -> csv::Writer<Vec<u8>> {
    csv::WriterBuilder::new()
        .quote_style(csv::QuoteStyle::NonNumeric)
        .terminator(csv::Terminator::CRLF)
        .from_writer(start.into())
}

/// Rows mostly have their fields in one order, so `likely` is tried before a hash.
fn position(columns: &IndexSet<String>, path: &str, likely: usize) -> Option<usize> {
    if columns.get_index(likely).is_some_and(|name| name == path) {
        Some(likely)
    } else {
        columns.get_index_of(path)
    }
}

/// Visits each value that is not an object with fields. An array is one cell.
fn for_each_cell(
    parent: &mut String,
    object: &[u8],
    visit: &mut dyn FnMut(&str, RawField<'_>) -> Result<()>,
) -> Result<()> {
    let length = parent.len();
    for field in raw::fields(object) {
        let field = field.map_err(bson::error::Error::from)?;
        parent.push_str(field.key());
        if field.kind == ElementType::EmbeddedDocument && raw::fields(field.value).next().is_some() {
            parent.push('.');
            for_each_cell(parent, field.value, visit)?;
        } else {
            visit(parent, field)?;
        }
        parent.truncate(length);
    }
    Ok(())
}

fn cell_of(value: RawBsonRef<'_>) -> Result<String> {
    let plain = match value {
        RawBsonRef::String(text) => return Ok(as_text(text)),
        RawBsonRef::Null | RawBsonRef::Undefined => return Ok(String::new()),
        RawBsonRef::Int32(number) => return Ok(itoa::Buffer::new().format(number).to_owned()),
        RawBsonRef::Double(f64::INFINITY) => Some("Infinity".to_owned()),
        RawBsonRef::Double(f64::NEG_INFINITY) => Some("-Infinity".to_owned()),
        // Written out, these would have up to hundreds of digits.
        RawBsonRef::Double(number) if number != 0.0 && !(1e-20..1e21).contains(&number.abs()) => {
            Some(format!("{number:e}"))
        }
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

#[cfg(test)]
mod tests {
    use bson::RawBsonRef;

    use super::cell_of;

    #[test]
    fn a_double_is_short_and_never_a_formula() {
        for (number, cell) in [
            (-12.5, "-12.5"),
            (0.0, "0"),
            (1e21, "1e21"),
            (-5e-324, "-5e-324"),
            (f64::NAN, "NaN"),
            (f64::INFINITY, "Infinity"),
            (f64::NEG_INFINITY, "'-Infinity"),
        ] {
            assert_eq!(cell_of(RawBsonRef::Double(number)).unwrap(), cell);
        }
    }
}
