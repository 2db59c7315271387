//! CSV, TSV and their relatives, as programs and spreadsheets save them.

mod cell;
mod dialect;
mod heading;
mod labels;
mod plain;
mod records;
mod sample;
mod series;
mod survey;
mod table;
mod vector;

use std::ops::Range;

use ketflow_runtime::{Error, Result};
use ketflow_tensor::{Complex64, DType, Tensor};

pub(super) use self::cell::{Cell, Number};
use self::heading::Heading;
use self::labels::Seen;
pub(crate) use self::labels::{refuse_merging, typed_labels};
use self::plain::Lines;
use self::records::Record;
use self::survey::{Chunk, Types};
use self::table::Table;
use super::common::text::{at_line, shown};
use crate::model::columns::{Selection, describe};
use crate::model::{
    BATCH_BYTES, Batch, Batches, Entry, Header, Labels, Names, Nulls, Opened, ReadOptions, Reader,
    rounding, single,
};
use crate::source::{Source, changed};

const MAX_ROW_BYTES: usize = 64 << 20;
const FILLS_BLANK: &str = "it fills a column that the first rows leave empty; name it in a header";

/// What becomes of a column.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// It has this place among the features.
    Feature(usize),
    /// Its vectors start at this place among the features.
    Vector(usize),
    /// It has this place among the labels.
    Label(usize),
    Ignored,
    /// A nameless column that the first rows leave empty.
    Blank,
}

pub(crate) struct Csv {
    source: Source,
    table: Table,
    roles: Vec<Role>,
    nulls: Nulls,
    exact: bool,
    chunks: Vec<Chunk>,
    /// An empty list of the right type for each column of labels.
    labels: Vec<Labels>,
    /// The kinds of cell in each of those columns.
    seen: Vec<Seen>,
    selection: Selection,
    header: Header,
}

pub(crate) fn open(source: &Source, options: &ReadOptions) -> Opened {
    Ok(Box::new(Csv::open(source, options, BATCH_BYTES)?))
}

pub(crate) fn list(source: &Source, options: &ReadOptions) -> Result<Vec<Entry>> {
    let table = Table::sniff(source, options)?;
    let entry = |column: usize| Entry {
        name: table.heading.names.get(column).cloned().unwrap_or_else(|| column.to_string()),
        holds: if table.starts_with_text(column) { "text" } else { "numbers" }.into(),
    };
    Ok((0..table.heading.columns.len()).map(entry).collect())
}

fn too_long(line: u64) -> Error {
    Error::format(format!("line {line} is over the limit of 64 MiB, or a quote in it never closes"))
}

/// Whether one of them could have been an integer that float64 does not hold.
fn may_be_rounded(features: &[f64]) -> bool {
    features.iter().any(|feature| feature.abs() >= 2f64.powi(53))
}

impl Csv {
    fn open(source: &Source, options: &ReadOptions, chunk_bytes: usize) -> Result<Self> {
        let table = Table::sniff(source, options)?;
        let Heading { index, columns, names, .. } = &table.heading;
        let names = Names::from_iter(names);
        let chunks = survey::chunks(source, &table, chunk_bytes)?;
        let rows = chunks.last().map_or(0, |chunk| chunk.rows.end);
        let is_whole = |column| Ok(table.starts_with_whole_numbers(column));
        let mut selection =
            Selection::of_table([rows, columns.len()], &names, index, options, is_whole)?;
        if table.heading.has_row_names && options.columns.is_none() {
            selection.features.retain(|&column| column > 0);
        }
        let Selection { features, .. } = &selection;
        let mut roles = table.heading.roles.clone();
        let shape_of = |column: usize| &table.shapes[columns[column]][..];
        let width_of = |column: usize| shape_of(column).iter().product::<usize>();
        let mut width = 0;
        for &column in features {
            let is_single = shape_of(column).is_empty();
            roles[columns[column]] =
                if is_single { Role::Feature(width) } else { Role::Vector(width) };
            width += width_of(column);
        }
        for (place, &column) in selection.labels.iter().enumerate() {
            roles[columns[column]] = Role::Label(place);
        }
        let types = Types::of(source, &table, &roles, &chunks)?;
        let mut labels = Vec::new();
        for (seen, &column) in types.labels.iter().zip(&selection.labels) {
            labels.push(seen.no_labels(source, &table, columns[column], &chunks)?);
        }
        let ReadOptions { nulls, mut exact, .. } = *options;
        let mut dtype = types.features;
        if dtype == DType::I64 && nulls == Nulls::Nan && types.missing_features {
            dtype = DType::F64;
            // A null in one row must not round the integers of the others.
            exact = true;
        }
        let shape = match features[..] {
            [only] if !shape_of(only).is_empty() => [&[rows], shape_of(only)].concat(),
            _ => vec![rows, width],
        };
        let mut header = Header::new(dtype, shape);
        header.labels = selection.join_labels(labels.clone())?;
        if names.is_empty() {
            header.margin = columns.first().copied().unwrap_or(0);
        } else {
            selection.name_columns(&mut header, names);
            header.columns.set_widths(features.iter().map(|&column| width_of(column)));
        }
        let has_text = features.iter().any(|&column| table.starts_with_text(column));
        let source = source.clone();
        let seen = types.labels;
        let csv =
            Self { source, table, roles, nulls, exact, chunks, labels, seen, selection, header };
        // A column of text should be reported before anything is planned on the wrong width.
        if has_text {
            csv.batch(&csv.chunks[0])?;
        }
        Ok(csv)
    }

    fn chunk_of(&self, row: usize) -> &Chunk {
        &self.chunks[self.chunks.partition_point(|chunk| chunk.rows.end <= row)]
    }

    fn batch(&self, chunk: &Chunk) -> Result<Batch> {
        match self.header.dtype {
            DType::I64 => self.decode::<i64>(chunk),
            DType::F64 => self.decode::<f64>(chunk),
            _ => self.decode::<Complex64>(chunk),
        }
    }

    fn decode<N: Number>(&self, chunk: &Chunk) -> Result<Batch> {
        let text = self.source.read(chunk.start, chunk.len)?;
        let mut values =
            Tensor::for_overwrite(N::DTYPE, &self.header.batch_shape(chunk.rows.len()))?;
        let mut labels = self.labels.clone();
        let width = self.header.width();
        let first = self.decode_plain::<N>(&text, bytemuck::cast_slice_mut(values.bytes_mut()));
        let mut records = self.table.rows(&text[first.len..], chunk.line + first.rows as u64);
        for row in first.rows..chunk.rows.len() {
            let features =
                &mut bytemuck::cast_slice_mut::<u8, N>(values.bytes_mut())[row * width..][..width];
            let record = records.next().ok_or_else(changed)?;
            self.decode_row(&record, features, &mut labels)
                .map_err(|cause| at_line(record.line, cause))?;
            if self.exact && N::DTYPE == DType::F64 {
                self.refuse_rounding(&record, bytemuck::cast_slice(features))?;
            }
        }
        Ok(Batch { values, labels: self.selection.join_labels(labels)? })
    }

    /// The first lines, if every column is a feature and they need no closer look.
    fn decode_plain<N: Number>(&self, text: &[u8], out: &mut [N]) -> Lines {
        let is_in_place = |(column, role): (usize, &Role)| *role == Role::Feature(column);
        let has_points = self.table.decimal == b'.' || N::DTYPE == DType::I64;
        if !has_points || self.roles.is_empty() || !self.roles.iter().enumerate().all(is_in_place) {
            return Lines::default();
        }
        let lines = plain::decode(text, self.table.separator, self.roles.len(), out);
        let decoded = &out[..lines.rows * self.roles.len()];
        if self.exact && N::DTYPE == DType::F64 && may_be_rounded(bytemuck::cast_slice(decoded)) {
            return Lines::default();
        }
        lines
    }

    /// Fails if one of a row's `features` is not the integer in its cell.
    fn refuse_rounding(&self, record: &Record, features: &[f64]) -> Result<()> {
        if !may_be_rounded(features) {
            return Ok(());
        }
        for (column, (role, cell)) in self.roles.iter().zip(record.cells()).enumerate() {
            let Role::Feature(place) = *role else { continue };
            let text = String::from_utf8_lossy(&cell);
            let digits = text.trim().trim_start_matches(['+', '-', '0']);
            let is_integer = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
            if is_integer && digits != format!("{:.0}", features[place].abs()) {
                let cause = self.describe(column) + " " + &rounding::cause(shown(&cell));
                return Err(at_line(record.line, cause));
            }
        }
        Ok(())
    }

    fn decode_row<N: Number>(
        &self,
        record: &Record,
        features: &mut [N],
        labels: &mut [Labels],
    ) -> Result<(), String> {
        let width = self.roles.len();
        let ragged =
            || format!("it has {} cells, and the table has {width}", record.cells().count());
        let plain = self.table.decimal == b'.' || N::DTYPE == DType::I64;
        let mut cells = record.cells();
        for (column, &role) in self.roles.iter().enumerate() {
            if let Role::Feature(place) = role
                && plain
                && let Some(number) = cells.next_plain(N::prefix)
            {
                features[place] = number;
                continue;
            }
            let cell = cells.next().ok_or_else(ragged)?;
            let outcome = match role {
                Role::Feature(place) => self.feature(&cell).map(|number| features[place] = number),
                Role::Vector(place) => self.vector(&cell, column, &mut features[place..]),
                Role::Label(place) => labels::push(&mut labels[place], &cell, record, &self.table),
                Role::Blank if !cell.is_empty() => return Err(FILLS_BLANK.into()),
                Role::Blank | Role::Ignored => Ok(()),
            };
            if let Err(cause) = outcome {
                let is_short = record.cells().count() < width;
                return Err(if is_short { ragged() } else { self.describe(column) + " " + &cause });
            }
        }
        if cells.all(|extra| extra.is_empty()) { Ok(()) } else { Err(ragged()) }
    }

    fn describe(&self, cell: usize) -> String {
        let Heading { columns, names, .. } = &self.table.heading;
        describe(columns.partition_point(|&column| column < cell), names)
    }

    fn feature<N: Number>(&self, text: &[u8]) -> Result<N, String> {
        self.number(Cell::parse(text, self.table.decimal), text)
    }

    /// Fills the start of `features` from a cell of the column of vectors at `column`.
    fn vector<N: Number>(
        &self,
        text: &[u8],
        column: usize,
        features: &mut [N],
    ) -> Result<(), String> {
        let wanted = &self.table.shapes[column];
        let features = &mut features[..wanted.iter().product()];
        let mut places = features.iter_mut();
        let mut outcome = Ok(());
        let shape = vector::parse(text, &mut |item| {
            if let (Some(place), Ok(())) = (places.next(), &outcome) {
                outcome = self.number(item, text).map(|number| *place = number);
            }
        });
        match shape {
            Some(shape) if shape == *wanted => outcome,
            Some(shape) => Err(format!(
                "has a vector of shape {shape:?}, and its first has {wanted:?}; pad them to one length"
            )),
            None => match Cell::parse_single(text, b'.') {
                null @ (Cell::Empty | Cell::Null) => {
                    self.number(null, text).map(|zero| features.fill(zero))
                }
                _ => Err(format!(
                    "holds {}, which is not a vector of numbers as its first is",
                    shown(text)
                )),
            },
        }
    }

    /// `cell` is what `text` holds, or an item of it.
    fn number<N: Number>(&self, cell: Cell, text: &[u8]) -> Result<N, String> {
        if let Cell::Integer(integer) = cell
            && self.exact
            && N::DTYPE != DType::I64
            && integer as f64 as i128 != i128::from(integer)
        {
            return Err(rounding::cause(shown(text)));
        }
        let cell = match cell {
            Cell::Empty | Cell::Null if self.nulls == Nulls::Nan => Cell::Float(f64::NAN),
            cell => cell,
        };
        if let Some(number) = N::from_cell(cell) {
            return Ok(number);
        }
        match cell {
            Cell::Empty | Cell::Null if self.nulls == Nulls::Zero => Ok(N::default()),
            Cell::Empty | Cell::Null => {
                Err(format!("has no value ({}); {}", shown(text), Nulls::WAY_OUT))
            }
            Cell::Complex(_) => Err(format!(
                "holds {}, and the first rows have no complex number; write theirs as 1+0j too",
                shown(text)
            )),
            Cell::Vector(_) => Err(format!(
                "holds the vector {}, and the first rows have single numbers there",
                shown(text)
            )),
            _ if text.starts_with(b"[") && memchr::memmem::find(text, b"...").is_some() => {
                Err(format!(
                    "holds {}, an array that was shortened to `...` when it was saved; save it as a list, or as Parquet",
                    shown(text)
                ))
            }
            _ if dialect::is_digits_and_marks(text) => Err(format!(
                "holds {}, which is not a number with {:?} as the decimal mark; set `decimal`, save numbers without grouping, or put the column in `exclude`",
                shown(text),
                char::from(self.table.decimal)
            )),
            _ => Err(format!(
                "holds {}, which is not a number; name the column as the `label` or put it in `exclude`, or set `skip_rows` if the table starts further down",
                shown(text)
            )),
        }
    }
}

impl Reader for Csv {
    fn header(&self) -> &Header {
        &self.header
    }

    fn part_end(&self, start: usize) -> usize {
        self.chunk_of(start).rows.end
    }

    fn batches(&self, part: Range<usize>) -> Batches<'_> {
        single(move || self.batch(self.chunk_of(part.start)))
    }

    fn locate(&self, row: usize) -> Option<String> {
        let chunk = self.chunk_of(row);
        let text = self.source.read(chunk.start, chunk.len).ok()?;
        let record = self.table.rows(&text, chunk.line).nth(row - chunk.rows.start)?;
        Some(format!("line {}", record.line))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_of_any_size_give_the_same_rows_and_lines() {
        let text = "name,x\r\n\"a,\n\"\"b\"\"\",1\r\n,\r\n\r\n5\" disk,2.5\r# note\nc,3";
        let source = crate::source::Spool::default().add(text.as_bytes()).unwrap();
        let options = ReadOptions { label: Some("name".into()), ..ReadOptions::default() };
        for bytes in 1..text.len() {
            let csv = Csv::open(&source, &options, bytes).unwrap();
            let mut values = Vec::<f64>::new();
            let mut labels = Labels::Text(Default::default());
            for batch in csv.chunks.iter().map(|chunk| csv.decode::<f64>(chunk).unwrap()) {
                values.extend(batch.values.values::<f64>().unwrap());
                labels.append(batch.labels.unwrap());
            }
            assert_eq!(values, [1.0, 2.5, 3.0]);
            assert_eq!(labels, Labels::Text(["a,\n\"b\"", "5\" disk", "c"].into_iter().collect()));
            assert_eq!(
                [0, 1, 2].map(|row| csv.locate(row).unwrap()),
                ["line 2", "line 6", "line 8"]
            );
        }
    }
}
