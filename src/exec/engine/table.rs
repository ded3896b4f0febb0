//! Rows as `{columns, rows}`, which names each top-level field once.

use bson::RawDocument;
use indexmap::IndexSet;

use crate::base::ejson::{JsonMode, to_json, write_value};
use crate::base::error::Result;
use crate::base::lossy;

const FRAME: &str = r#"{"columns":[],"rows":[]}"#;
const NO_VALUE: &str = "null";

/// A table in the making. A later row may add a column, so earlier ones are padded at the end.
#[derive(Default)]
pub(super) struct Table {
    /// In JSON, as the cells are.
    columns: IndexSet<String>,
    rows: Vec<Vec<Option<String>>>,
    /// The bytes of the columns' names and of the cells that have a value, each with its comma.
    text_bytes: usize,
    filled_cells: usize,
}

impl Table {
    /// At least the length of what [`Table::finish`] gives.
    pub fn bytes(&self) -> usize {
        let empty_cells = self.rows.len() * self.columns.len() - self.filled_cells;
        FRAME.len() + self.text_bytes + self.rows.len() * "[],".len() + empty_cells * (NO_VALUE.len() + 1)
    }

    /// Adds `document`, if the table then has less than `max_bytes`.
    pub fn push(&mut self, document: &RawDocument, mode: JsonMode, max_bytes: usize) -> Result<bool> {
        let before = (self.columns.len(), self.text_bytes, self.filled_cells);
        let mut row = Vec::new();
        for field in document.iter_elements() {
            let field = field?;
            let (column, is_new) = self.columns.insert_full(to_json(&field.key().as_str().into(), mode));
            let mut cell = String::new();
            lossy::with_value(&field, |value| write_value(&mut cell, value, mode))?;
            self.text_bytes += cell.len() + 1 + if is_new { self.columns[column].len() + 1 } else { 0 };
            row.resize(row.len().max(column + 1), None);
            self.filled_cells += usize::from(row[column].replace(cell).is_none());
        }
        self.rows.push(row);
        if self.bytes() < max_bytes {
            return Ok(true);
        }
        self.rows.pop();
        self.columns.truncate(before.0);
        (self.text_bytes, self.filled_cells) = (before.1, before.2);
        Ok(false)
    }

    pub fn finish(self) -> String {
        let write_row = |row: &Vec<Option<String>>| {
            let cells = (0..self.columns.len())
                .map(|column| row.get(column).and_then(Option::as_deref).unwrap_or(NO_VALUE));
            format!("[{}]", Vec::from_iter(cells).join(","))
        };
        let rows = Vec::from_iter(self.rows.iter().map(write_row)).join(",");
        format!(r#"{{"columns":[{}],"rows":[{rows}]}}"#, Vec::from_iter(self.columns).join(","))
    }
}
