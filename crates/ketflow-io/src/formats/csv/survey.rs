//! The pass before decoding: where the rows are, and which types hold all their cells.

use std::ops::Range;

use ketflow_runtime::{Error, Result, threads};
use ketflow_tensor::DType;

use super::cell::{Cell, wider};
use super::labels::Seen;
use super::plain::{self, Lines};
use super::records::Records;
use super::table::Table;
use super::{MAX_ROW_BYTES, Role, too_long};
use crate::formats::common::text::numbers::integer_prefix;
use crate::source::Source;

/// So many windows are scanned side by side.
const WINDOWS_AT_ONCE: usize = 256;
/// The end of a window that is first searched for a line end.
const LEAST_TAIL: usize = 4 << 10;

/// Whole rows that can be decoded on their own.
pub struct Chunk {
    pub start: u64,
    pub len: u64,
    pub line: u64,
    pub rows: Range<usize>,
}

/// The whole records in a window of text.
#[derive(Clone, Copy)]
struct Scan {
    len: u64,
    lines: u64,
    rows: usize,
    /// The line, counted from 0, on which a quote opens and never closes.
    open_quote: Option<u64>,
}

impl Scan {
    fn of(source: &Source, table: &Table, start: u64, window: usize) -> Result<Self> {
        let text = source.read_at_most(start, window)?;
        let continues = start + (text.len() as u64) < source.len();
        let Lines { mut rows, len } = plain::count(&text, table.separator);
        let mut records = Records::new(&text[len..], table.separator, rows as u64, continues);
        let mut open_quote = None;
        for record in records.by_ref() {
            if record.open_quote {
                open_quote = Some(record.line);
            }
            rows += usize::from(table.is_row(&record));
        }
        Ok(Self { len: (len + records.at) as u64, lines: records.line, rows, open_quote })
    }
}

/// Where the next chunks start, unless a quoted cell holds the last line end of a window.
fn likely_starts(source: &Source, first: u64, window: usize) -> Result<Vec<u64>> {
    let mut starts = vec![first];
    let mut end = first + window as u64;
    let mut tail = LEAST_TAIL.min(window);
    while starts.len() < WINDOWS_AT_ONCE && end < source.len() && !source.is_remote() {
        let tail_start = end - tail as u64;
        match memchr::memrchr(b'\n', &source.read(tail_start, tail as u64)?) {
            Some(found) => {
                let start = tail_start + found as u64 + 1;
                starts.push(start);
                end = start + window as u64;
            }
            None if 4 * tail <= window => tail *= 4,
            None => break,
        }
    }
    Ok(starts)
}

/// Cuts the data into chunks of about `window` bytes.
pub fn chunks(source: &Source, table: &Table, mut window: usize) -> Result<Vec<Chunk>> {
    let Table { mut start, mut line, .. } = *table;
    let mut chunks: Vec<Chunk> = Vec::new();
    let mut may_guess = true;
    while start < source.len() {
        let starts = if may_guess { likely_starts(source, start, window)? } else { vec![start] };
        let scans = threads::map(starts.iter(), |&start| Scan::of(source, table, start, window))?;
        for (guess, scan) in starts.into_iter().zip(scans) {
            if guess != start {
                may_guess = false;
                break;
            }
            if let Some(opened) = scan.open_quote {
                let line = line + opened;
                return Err(Error::format(format!("line {line}: a quote opens and never closes")));
            }
            if scan.len == 0 && window >= MAX_ROW_BYTES {
                return Err(too_long(line));
            } else if scan.len == 0 {
                window *= 2;
                break;
            }
            if scan.rows > 0 {
                let first = chunks.last().map_or(0, |chunk| chunk.rows.end);
                chunks.push(Chunk { start, len: scan.len, line, rows: first..first + scan.rows });
            }
            start += scan.len;
            line += scan.lines;
        }
    }
    Ok(chunks)
}

/// What the cells seen so far call for.
#[derive(Clone)]
pub struct Types {
    pub features: DType,
    /// Whether a feature is missing. It is known only if none is fractional.
    pub missing_features: bool,
    /// For each column of labels.
    pub labels: Vec<Seen>,
}

impl Types {
    /// Looks at every cell that could still change the answer.
    pub fn of(source: &Source, table: &Table, roles: &[Role], chunks: &[Chunk]) -> Result<Self> {
        let is_feature = |role: &Role| matches!(role, Role::Feature(_) | Role::Vector(_));
        let first_cells = table.first_rows.iter().flat_map(|row| row.iter().zip(roles));
        let first_features = first_cells.filter(|(_, role)| is_feature(role));
        let features = first_features.map(|(cell, _)| cell.dtype()).fold(DType::I64, wider);
        let is_label = |role: &Role| matches!(role, Role::Label(_));
        let labels = roles.iter().filter(|role| is_label(role)).map(|_| Seen::default()).collect();
        let mut all = Self { features, missing_features: false, labels };
        let undecided = match roles.iter().rposition(is_label) {
            _ if features == DType::I64 => roles,
            Some(last) => &roles[..=last],
            None => return Ok(all),
        };
        let found = threads::map(chunks.iter(), |chunk| {
            let text = source.read(chunk.start, chunk.len)?;
            let mut types = all.clone();
            for record in table.rows(&text, chunk.line) {
                let mut cells = record.cells();
                for role in undecided {
                    let open = is_feature(role) && types.features == DType::I64;
                    if open && cells.next_plain(integer_prefix).is_some() {
                        continue;
                    }
                    let Some(cell) = cells.next() else { break };
                    if let Role::Label(place) = role {
                        types.labels[*place].see(&cell, table.decimal);
                    } else if open {
                        let cell = Cell::parse(&cell, table.decimal);
                        // Only the first rows make it complex, since this pass ends at a fraction.
                        if cell.dtype() != DType::I64 {
                            types.features = DType::F64;
                        }
                        types.missing_features |= matches!(cell, Cell::Empty | Cell::Null);
                    }
                }
            }
            Ok(types)
        })?;
        for types in found {
            all.features = wider(all.features, types.features);
            all.missing_features |= types.missing_features;
            for (seen, more) in all.labels.iter_mut().zip(types.labels) {
                seen.merge(more);
            }
        }
        Ok(all)
    }
}
