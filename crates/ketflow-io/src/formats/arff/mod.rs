//! ARFF, the format of Weka and OpenML: a header that declares the columns, then a line for each row.

mod attributes;
mod columns;
mod tokens;

use std::ops::Range;
use std::sync::Arc;

use ketflow_runtime::{Result, memory, threads};
use ketflow_tensor::{DType, SparseTensor, Tensor};

pub(super) use self::attributes::recognise;
use self::attributes::{Attributes, SYNTAX, Type};
use self::columns::{Columns, Row};
use super::common::sparse_file;
use super::common::text::{CHUNK_BYTES, Fields, Syntax, Text, with_line_feeds};
use crate::model::columns::Selection;
use crate::model::{
    Batch, Batches, Entry, Header, Labels, Mapped, Names, Nulls, Opened, ReadOptions, Reader,
    single, values,
};
use crate::source::Source;

/// An entry's coordinates and value, in a chunk's growing list and then in the matrix.
const ENTRY_BYTES: u128 = 72;
const LABEL_BYTES: u128 = 160;

struct Arff {
    text: Text,
    /// The number of the row after each chunk.
    ends: Vec<usize>,
    columns: Columns,
    selection: Selection,
    header: Header,
}

pub(crate) fn list(source: &Source) -> Result<Vec<Entry>> {
    let Attributes { names, types, .. } = Attributes::read(&with_line_feeds(source)?)?;
    let entry = |(name, kind): (String, Type)| Entry { name, holds: kind.describe() };
    Ok(names.into_iter().zip(types).map(entry).collect())
}

pub(crate) fn open(source: &Source, options: &ReadOptions) -> Opened {
    let source = &with_line_feeds(source)?;
    let attributes = Arc::new(Attributes::read(source)?);
    let names = &attributes.names;
    let is_sparse = attributes.first_row.trim_ascii_start().starts_with(b"{");
    let count_values = |line: &[u8]| 1 + line.iter().filter(|byte| b", \t".contains(byte)).count();
    let syntax =
        if is_sparse { Syntax { count_items: Some(count_values), ..SYNTAX } } else { SYNTAX };
    let mut text = Text::survey(source, syntax, attributes.start, CHUNK_BYTES)?;
    text.chunks.retain(|chunk| chunk.records > 0);
    let mut rows = 0;
    let mut ends = Vec::new();
    for chunk in &text.chunks {
        rows += chunk.records;
        ends.push(rows);
    }
    let is_whole = |column| starts_with_whole_numbers(&text, &attributes, column);
    let names = Names::from_iter(names);
    let selection = Selection::of_table([rows, names.len()], &names, &[], options, is_whole)?;
    let columns = Columns::new(&attributes, &selection.features, &selection.labels, options.nulls)?;
    let mut header = Header {
        labels: selection.join_labels(columns.no_labels())?,
        ..Header::new(DType::F64, vec![rows, selection.features.len()])
    };
    selection.name_columns(&mut header, names);
    let arff = Arff { text, ends, columns, selection, header };
    if is_sparse { arff.into_sparse() } else { Ok(Box::new(arff)) }
}

fn starts_with_whole_numbers(
    text: &Text,
    attributes: &Arc<Attributes>,
    column: usize,
) -> Result<bool> {
    let Some(chunk) = text.chunks.first() else { return Ok(false) };
    let columns = Columns::new(attributes, &[column], &[], Nulls::Zero)?;
    let mut is_whole = true;
    let mut row =
        Row { feature: |_, number| is_whole &= values::is_whole(number), labels: &mut [] };
    text.parse(chunk, |_, _, fields| columns.decode(fields.line(), &mut row))?;
    Ok(is_whole)
}

impl Arff {
    fn chunk_of(&self, row: usize) -> usize {
        self.ends.partition_point(|&end| end <= row)
    }

    fn first_row(&self, chunk: usize) -> usize {
        self.ends[chunk] - self.text.chunks[chunk].records
    }

    /// Gives `feature` each one's row within the chunk, place and number, and then gives the labels.
    fn decode(
        &self,
        chunk: usize,
        mut feature: impl FnMut(usize, usize, f64),
    ) -> Result<Option<Labels>> {
        let mut labels = self.columns.no_labels();
        self.text.parse(&self.text.chunks[chunk], |row, _, fields| {
            let feature = |place, number| feature(row, place, number);
            self.columns.decode(fields.line(), &mut Row { feature, labels: &mut labels })
        })?;
        self.selection.join_labels(labels)
    }

    fn batch(&self, chunk: usize) -> Result<Batch> {
        let shape = self.header.batch_shape(self.text.chunks[chunk].records);
        let width = self.header.width();
        memory::require(shape[0] as u128 * width as u128 * 8, "make its first row sparse too")?;
        let mut values = Tensor::for_overwrite(DType::F64, &shape)?;
        let numbers: &mut [f64] = bytemuck::cast_slice_mut(values.bytes_mut());
        numbers.fill(0.0);
        let labels =
            self.decode(chunk, |row, place, number| numbers[row * width + place] = number)?;
        Ok(Batch { values, labels })
    }

    fn into_sparse(self) -> Opened {
        let rows = self.header.rows() as u128;
        let stated: usize = self.text.chunks.iter().map(|chunk| chunk.items).sum();
        let most = stated as u128 + rows * self.columns.implied.len() as u128;
        memory::require(most * ENTRY_BYTES + rows * LABEL_BYTES, "read fewer rows at a time")?;
        let pieces = threads::map(0..self.ends.len(), |chunk| {
            let first = self.first_row(chunk);
            let mut coords = Vec::new();
            let mut values = Vec::new();
            let labels = self.decode(chunk, |row, place, number| {
                if number != 0.0 {
                    coords.extend([(first + row) as i64, place as i64]);
                    values.push(number);
                }
            })?;
            Ok((coords, values, labels))
        })?;
        let count = pieces.iter().map(|(_, values, _)| values.len()).sum();
        let mut coords = Tensor::for_overwrite(DType::I64, &[count, 2])?;
        let mut values = Tensor::for_overwrite(DType::F64, &[count])?;
        let mut labels = self.header.labels.clone();
        let mut at = 0;
        for (places, numbers, more) in pieces {
            bytemuck::cast_slice_mut(coords.bytes_mut())[2 * at..][..places.len()]
                .copy_from_slice(&places);
            bytemuck::cast_slice_mut(values.bytes_mut())[at..][..numbers.len()]
                .copy_from_slice(&numbers);
            at += numbers.len();
            if let (Some(labels), Some(more)) = (&mut labels, more) {
                labels.append(more);
            }
        }
        let inner = sparse_file(SparseTensor::new(coords, values, &self.header.shape))?;
        let header = Header { entries: Some(count), ..self.header };
        let labels = labels.map(Arc::new);
        let all = labels.clone();
        let map = move |first, values: Tensor| {
            let labels = all.as_ref().map(|all| all.slice(first..first + values.shape()[0]));
            Ok(Batch { values, labels })
        };
        Ok(Box::new(Mapped { inner, header, map, labels }))
    }
}

impl Reader for Arff {
    fn header(&self) -> &Header {
        &self.header
    }

    fn part_end(&self, start: usize) -> usize {
        self.ends[self.chunk_of(start)]
    }

    fn batches(&self, part: Range<usize>) -> Batches<'_> {
        single(move || self.batch(self.chunk_of(part.start)))
    }

    fn locate(&self, row: usize) -> Option<String> {
        let chunk = self.chunk_of(row);
        let mut lines = Vec::new();
        let note = |_, line, _: &mut Fields| {
            lines.push(line);
            Ok(())
        };
        self.text.parse(&self.text.chunks[chunk], note).ok()?;
        Some(format!("line {}", lines[row - self.first_row(chunk)]))
    }
}
