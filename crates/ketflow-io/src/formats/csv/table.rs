//! A text table's conventions and columns, as its first lines show them.

use ketflow_runtime::{Error, Result, memory};

use super::cell::Cell;
use super::heading::Heading;
use super::records::{Record, Records};
use super::sample::Sample;
use super::{MAX_ROW_BYTES, dialect, heading, too_long, vector};
use crate::formats::common::text::without_bom;
use crate::model::{ReadOptions, values};
use crate::source::Source;

const SAMPLE_BYTES: usize = 64 << 10;
/// The sample grows until it has this many lines, unless they are very long.
const SAMPLE_LINES: usize = 32;
const LONG_SAMPLE_BYTES: usize = 1 << 20;

pub struct Table {
    pub separator: u8,
    pub decimal: u8,
    pub heading: Heading,
    /// The offset at which the data starts.
    pub start: u64,
    /// The line at which the data starts.
    pub line: u64,
    /// The cells of the first rows of data.
    pub first_rows: Vec<Vec<Cell>>,
    /// For each cell of a row, the shape of the first vector in its column. Empty if there is none.
    pub shapes: Vec<Vec<usize>>,
}

impl Table {
    pub fn sniff(source: &Source, options: &ReadOptions) -> Result<Self> {
        let decimal = match options.decimal {
            Some(mark @ ('.' | ',')) => Some(mark as u8),
            Some(other) => {
                return Err(Error::Argument(format!("decimal is '.' or ',', not {other:?}")));
            }
            None => None,
        };
        let (text, start) = first_lines(source, options.skip_rows)?;
        let mut sample = &text[start..];
        let mut line = options.skip_rows as u64 + 1;
        memory::require(parsed_bytes(sample), "save rows this long as npy or Parquet")?;
        let mut separator = options.separator.map(|separator| separator.0);
        // Excel reads, and some programs write, a first line that states the separator.
        if let [b's', b'e', b'p', b'=', stated, b'\r' | b'\n', ..] = *sample {
            separator.get_or_insert(stated);
            sample = &sample[if sample[5..].starts_with(b"\r\n") { 7 } else { 6 }..];
            line += 1;
        }
        let separator = separator.unwrap_or_else(|| match dialect::separator(sample) {
            b',' if decimal == Some(b',') && !sample.contains(&b'"') => b';',
            found => found,
        });
        let mut all = Records::new(sample, separator, line, text.len() < source.len() as usize);
        let records: Vec<_> = all.by_ref().filter(|record| !record.is_empty()).collect();
        if records.is_empty() {
            return Err(Error::format(format!(
                "there is no row from line {line} on, or a quote there never closes"
            )));
        }
        let decimal = match decimal {
            Some(mark) => mark,
            None => dialect::decimal(&records, separator)?,
        };
        let heading = heading::find(&Sample::new(&records, decimal), options)?;
        let data = &records[heading.records..];
        let (at, line) = data.first().map_or((all.at, all.line), |first| (first.start, first.line));
        let start = (text.len() - sample.len() + at) as u64;
        let shapes = vec![Vec::new(); heading.roles.len()];
        let mut table =
            Self { separator, decimal, heading, start, line, first_rows: Vec::new(), shapes };
        for record in data {
            let row: Vec<_> = record.cells().map(|cell| Cell::parse(&cell, decimal)).collect();
            // Decoding refuses a short row, and many would be searched once for every column.
            if table.is_row(record) && row.len() >= table.width() {
                table.measure_vectors(record, &row);
                table.first_rows.push(row);
            }
        }
        Ok(table)
    }

    fn measure_vectors(&mut self, record: &Record, row: &[Cell]) {
        if !row.iter().any(|cell| matches!(cell, Cell::Vector(_))) {
            return;
        }
        for (text, shape) in record.cells().zip(&mut self.shapes) {
            if shape.is_empty() {
                *shape = vector::parse(&text, &mut |_| {}).unwrap_or_default();
            }
        }
    }

    /// The cells of a row, without the empty ones at its end.
    pub fn width(&self) -> usize {
        self.heading.roles.len()
    }

    /// Whether a record below the header is data, rather than empty or a comment.
    ///
    /// A line with a row's cells stays a row, since its label may start as a comment does.
    #[inline]
    pub fn is_row(&self, record: &Record) -> bool {
        let comment = (record.text == b"#" || record.text.starts_with(b"# "))
            && (self.separator == b' ' || record.cells().count() < self.width().max(2));
        !comment && !record.is_empty()
    }

    /// The rows in `text`, which starts at `line`.
    pub fn rows<'a>(&'a self, text: &'a [u8], line: u64) -> impl Iterator<Item = Record<'a>> {
        Records::new(text, self.separator, line, false).filter(|record| self.is_row(record))
    }

    pub fn starts_with_whole_numbers(&self, column: usize) -> bool {
        let is_whole = |cell| match cell {
            Cell::Float(float) => values::is_whole(float),
            other => matches!(other, Cell::Integer(_) | Cell::Empty | Cell::Null),
        };
        !self.first_rows.is_empty() && self.first_cells(column).all(is_whole)
    }

    pub fn starts_with_text(&self, column: usize) -> bool {
        self.first_cells(column).any(|cell| cell == Cell::Text)
    }

    fn first_cells(&self, column: usize) -> impl Iterator<Item = Cell> {
        self.first_rows.iter().map(move |row| row[self.heading.columns[column]])
    }
}

/// About the most that a sample's cells and lines take while the conventions are worked out.
fn parsed_bytes(sample: &[u8]) -> u128 {
    let bytes = |byte: &u8| match byte {
        b'\n' | b'\r' => 512,
        b'.' | b'-' | b'+' | b'"' => 0,
        _ => 128 * u64::from(!byte.is_ascii_alphanumeric() && byte.is_ascii()),
    };
    sample.iter().map(bytes).sum::<u64>().into()
}

/// The first whole lines, and the offset after the byte order mark and the lines to skip.
fn first_lines(source: &Source, skip: usize) -> Result<(Vec<u8>, usize)> {
    let mut len = SAMPLE_BYTES;
    loop {
        let text = source.read_at_most(0, len)?;
        if memchr::memchr(0, &text).is_some() {
            return Err(Error::format(
                "it is not UTF-8 text, but binary or UTF-16; save it as \"CSV UTF-8\", or set `format`",
            ));
        }
        let continues = text.len() < source.len() as usize;
        let mark = text.len() - without_bom(&text).len();
        let mut ends = memchr::memchr2_iter(b'\n', b'\r', &text)
            .filter(|&end| !text[end..].starts_with(b"\r\n"));
        let start =
            if skip == 0 { mark } else { ends.nth(skip - 1).map_or(text.len(), |end| end + 1) };
        let mut lines = Records::new(&text[start..], b',', skip as u64 + 1, continues);
        let count = lines.by_ref().filter(|line| !line.is_empty()).count();
        if !continues || count >= SAMPLE_LINES || (count >= 4 && len >= LONG_SAMPLE_BYTES) {
            return Ok((text[..start + lines.at].to_vec(), start));
        }
        if len >= 4 * MAX_ROW_BYTES {
            return Err(too_long(lines.line));
        }
        len *= 4;
    }
}
