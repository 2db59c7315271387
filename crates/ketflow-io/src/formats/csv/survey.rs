//! The pass before decoding: where the rows are, and which types hold all their cells.

use std::ops::Range;

use ketflow_runtime::{Error, Result, interrupt, threads};
use ketflow_tensor::DType;

use super::cell::Cell;
use super::records::Records;
use super::table::Table;
use super::{MAX_ROW_BYTES, Role, too_long};
use crate::source::Source;
use crate::text::numbers::integer_prefix;

/// Whole rows that can be decoded on their own.
pub struct Chunk {
    pub start: u64,
    pub len: u64,
    pub line: u64,
    pub rows: Range<usize>,
}

/// Cuts the data into chunks of about `bytes`.
pub fn chunks(source: &Source, table: &Table, bytes: usize) -> Result<Vec<Chunk>> {
    let ((mut start, mut line), mut window) = (table.body, bytes);
    let mut chunks: Vec<Chunk> = Vec::new();
    while start < source.len() {
        interrupt::poll()?;
        let text = source.read_at_most(start, window)?;
        let continues = start + (text.len() as u64) < source.len();
        let mut records = Records::new(&text, table.separator, line, continues);
        let first = chunks.last().map_or(0, |chunk| chunk.rows.end);
        let mut rows = first..first;
        for record in records.by_ref() {
            if record.open_quote {
                return Err(Error::format(format!(
                    "line {}: a quote opens and never closes",
                    record.line
                )));
            }
            rows.end += usize::from(table.is_row(&record));
        }
        let len = records.at as u64;
        if len == 0 && window >= MAX_ROW_BYTES {
            return Err(too_long(line));
        }
        if !rows.is_empty() {
            chunks.push(Chunk { start, len, line, rows });
        }
        window = if len == 0 { 2 * window } else { window };
        (start, line) = (start + len, records.line);
    }
    Ok(chunks)
}

/// What the cells seen so far call for.
#[derive(Clone, Copy, Default)]
pub struct Types {
    fractional_features: bool,
    bool_labels: bool,
    integer_labels: bool,
    float_labels: bool,
    text_labels: bool,
}

impl Types {
    /// Looks at every cell that could still change the answer.
    pub fn of(source: &Source, table: &Table, roles: &[Role], chunks: &[Chunk]) -> Result<Self> {
        let fractional_features = table.first_rows.iter().any(|row| {
            row.iter().zip(roles).any(|pair| matches!(pair, (Cell::Float(_), Role::Feature(_))))
        });
        let known = Self { fractional_features, ..Self::default() };
        let undecided = match roles.iter().position(|role| *role == Role::Label) {
            _ if !fractional_features => roles,
            Some(label) => &roles[..=label],
            None => return Ok(known),
        };
        let found = threads::map(chunks.iter(), |chunk| {
            let (text, mut types) = (source.read(chunk.start, chunk.len)?, known);
            for record in table.rows(&text, chunk.line) {
                let mut cells = record.cells();
                for role in undecided {
                    let open = matches!(role, Role::Feature(_)) && !types.fractional_features;
                    if open && cells.next_plain(integer_prefix).is_some() {
                        continue;
                    }
                    match cells.next() {
                        Some(cell) if *role == Role::Label => types.see_label(&cell, table.decimal),
                        Some(cell) if open => {
                            types.fractional_features =
                                matches!(Cell::parse(&cell, table.decimal), Cell::Float(_));
                        }
                        Some(_) => {}
                        None => break,
                    }
                }
            }
            Ok(types)
        })?;
        Ok(found.into_iter().fold(known, |all, one| Self {
            fractional_features: all.fractional_features | one.fractional_features,
            bool_labels: all.bool_labels | one.bool_labels,
            integer_labels: all.integer_labels | one.integer_labels,
            float_labels: all.float_labels | one.float_labels,
            text_labels: all.text_labels | one.text_labels,
        }))
    }

    fn see_label(&mut self, text: &[u8], decimal: u8) {
        match Cell::parse(text, decimal) {
            Cell::Bool(_) => self.bool_labels = true,
            Cell::Integer(_) => self.integer_labels = true,
            // An identifier too long for int64 would be rounded as a float.
            Cell::Float(_) if text.iter().all(u8::is_ascii_digit) => self.text_labels = true,
            Cell::Float(_) => self.float_labels = true,
            Cell::Text => self.text_labels = true,
            Cell::Empty | Cell::Null => {}
        }
    }

    pub fn features(self) -> DType {
        if self.fractional_features { DType::F64 } else { DType::I64 }
    }

    /// None for text.
    pub fn labels(self) -> Option<DType> {
        match self {
            Self { text_labels: true, .. } => None,
            Self { bool_labels: true, .. } => {
                (!self.integer_labels && !self.float_labels).then_some(DType::Bool)
            }
            Self { float_labels: true, .. } => Some(DType::F64),
            _ => Some(DType::I64),
        }
    }
}
