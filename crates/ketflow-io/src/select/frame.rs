//! A data frame whose columns are blocks of plain numbers in memory, as pandas keeps them.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use ketflow_runtime::{Error, Result, excerpt, steps};
use ketflow_tensor::{DType, Element, Lender, Tensor, TensorView, with_element};

use super::table::{HAS_NULL, SAMPLE_ROWS, Table, batch_bytes};
use super::with_labels;
use crate::model::columns::Selection;
use crate::model::values::{are_whole, first_nan};
use crate::model::{
    BATCH_BYTES, Batches, Header, Label, Labels, Nulls, Opened, ReadOptions, Reader, Records,
    rounding,
};

/// With fewer rows, a batch would use only a part of each cache line that it reads.
const LEAST_BATCH_ROWS: usize = 64;
/// With more, lone columns are stacked and then transposed, since wide rows share their cache sets.
const MOST_SCATTERED_COLUMNS: usize = 16;
/// Borrowing the blocks of so many lone columns costs half as much as a batch, so a task has several.
const STACKED_BATCHES: usize = 4;

/// Columns of one type.
pub struct Block {
    /// Columns x rows.
    pub values: Arc<dyn Lender>,
    /// The position of each in the frame.
    pub positions: Vec<usize>,
}

/// A table in memory, which is read under the rules for tables. NaN is its null.
pub struct Frame {
    /// The number of rows.
    pub rows: usize,
    /// The name of each column.
    pub names: Vec<String>,
    /// The names of its index, which is no column.
    pub index: Vec<String>,
    /// They hold every feature.
    pub blocks: Vec<Block>,
    /// The columns of labels, in the order of `label`, unless the blocks hold them.
    pub labels: Option<(arrow_schema::SchemaRef, Vec<RecordBatch>)>,
}

/// Features that are neighbours in a block too.
struct Run {
    values: Arc<dyn Lender>,
    columns: Range<usize>,
}

impl Run {
    /// Rows x columns.
    fn view(&self, rows: Range<usize>) -> Result<TensorView<'_>> {
        self.values.view().slice(0, self.columns.clone()).slice(1, rows).permute(&[1, 0])
    }
}

impl Frame {
    /// The positions of the features, and those of the labels. It needs no blocks.
    pub fn chosen_columns(&self, options: &ReadOptions) -> Result<[Vec<usize>; 2]> {
        let options = options.with_label_file(|name| Ok(self.has_column(name)))?;
        let selection = self.select(&options, |_| Ok(false));
        let Selection { features, labels, .. } = selection.map_err(|e| e.in_file("the table"))?;
        Ok([features, labels])
    }

    pub(crate) fn has_column(&self, name: &str) -> bool {
        self.names.iter().chain(&self.index).any(|known| known.eq_ignore_ascii_case(name))
    }

    fn select(
        &self,
        options: &ReadOptions,
        is_whole: impl Fn(usize) -> Result<bool>,
    ) -> Result<Selection> {
        let size = [self.rows, self.names.len()];
        Selection::of_table(size, &self.names, &self.index, options, is_whole)
    }

    /// For each column that a block holds, that block and its place there.
    fn places(&self) -> Result<Vec<Option<(usize, usize)>>> {
        let mut places = vec![None; self.names.len()];
        for (number, Block { values, positions }) in self.blocks.iter().enumerate() {
            if values.view().shape() != [positions.len(), self.rows]
                || positions.iter().any(|&position| position >= places.len())
            {
                return Err(Error::format("a block does not have the shape of its columns"));
            }
            for (column, &position) in positions.iter().enumerate() {
                places[position] = Some((number, column));
            }
        }
        Ok(places)
    }

    pub(crate) fn open(mut self, options: &ReadOptions) -> Opened {
        options.refuse_image_options()?;
        let places = self.places()?;
        let label_table = self.labels.take();
        let runs = |positions: &[usize]| -> Result<Vec<Run>> {
            let places = positions.iter().map(|&position| places[position]);
            let places: Option<Vec<_>> = places.collect();
            let places = places.ok_or_else(|| Error::format("a column is in no block"))?;
            let runs = places.chunk_by(|&(block, column), &next| next == (block, column + 1));
            let run = |run: &[(usize, usize)]| {
                let (block, first) = run[0];
                Run { values: self.blocks[block].values.clone(), columns: first..first + run.len() }
            };
            Ok(runs.map(run).collect())
        };
        let is_whole = |position| {
            let first = runs(&[position])?[0].view(0..self.rows.min(SAMPLE_ROWS))?.to_tensor()?;
            Ok(self.rows > 0 && are_whole(first.dtype(), first.bytes()))
        };
        let selection = self.select(options, is_whole)?;
        let labels = match label_table {
            Some((schema, batches)) => {
                read_labels(Records::in_memory(schema, batches)?, &selection)?
            }
            None => {
                let mut columns = Vec::new();
                for &position in &selection.labels {
                    let values = runs(&[position])?[0].view(0..self.rows)?.to_tensor()?;
                    if let Some(row) = first_nan(values.dtype(), values.bytes()) {
                        return Err(null(row, &self.names[position], "every row needs a label"));
                    }
                    columns.push(Labels::from_tensor(&values.reshape(&[self.rows])?)?);
                }
                selection.join_labels(columns)?
            }
        };
        let runs = runs(&selection.features)?;
        let types: Vec<_> = runs.iter().map(|run| run.values.view().dtype()).collect();
        let mut header =
            Header::new(DType::common(&types), vec![self.rows, selection.features.len()]);
        header.label_column = selection.label_name(&self.names);
        header.misplaced = selection.misplaced(&self.names);
        let take_name = |&position: &usize| (std::mem::take(&mut self.names[position]), 1);
        header.columns = selection.features.iter().map(take_name).collect();
        let part_bytes = batch_bytes(selection.features.len() + selection.labels.len());
        let ReadOptions { nulls, exact, .. } = *options;
        let features = Box::new(Features { runs, header, part_bytes, nulls, exact });
        match labels {
            Some(labels) => with_labels(features, labels, "its column"),
            None => Ok(features),
        }
    }
}

/// The labels in a table that holds nothing else.
fn read_labels(records: Records, selection: &Selection) -> Result<Option<Labels>> {
    let names = records.schema.fields().iter().map(|field| field.name().as_str().into());
    let mut columns: Vec<_> = names.collect();
    let label = if selection.stacks_labels {
        Some(Label::Columns(columns))
    } else {
        columns.pop().map(Label::Column)
    };
    let options = ReadOptions { label, ..ReadOptions::default() };
    Ok(Table::open(records, &options)?.read("")?.labels)
}

fn null(row: usize, column: &str, way_out: &str) -> Error {
    Error::format(format!("row {row}: column {} {HAS_NULL}; {way_out}", excerpt(column)))
}

struct Features {
    runs: Vec<Run>,
    header: Header,
    /// As in an Arrow table, since a loader may shuffle by parts.
    part_bytes: usize,
    nulls: Nulls,
    exact: bool,
}

impl Features {
    fn batch_rows(&self) -> usize {
        self.header.run_end(0, BATCH_BYTES).max(LEAST_BATCH_ROWS)
    }

    fn stacks(&self) -> bool {
        self.runs.len() == self.header.width() && self.runs.len() > MOST_SCATTERED_COLUMNS
    }

    /// `blocks` has the block of each run.
    fn gather(&self, blocks: &[TensorView], rows: Range<usize>) -> Result<Tensor> {
        let dtype = self.header.dtype;
        let width = self.header.width();
        let mut values = Tensor::for_overwrite(dtype, &self.header.batch_shape(rows.len()))?;
        let stacks = self.stacks();
        let start_step = if stacks { rows.len() } else { 1 };
        let mut at = 0;
        for (run, block) in self.runs.iter().zip(blocks) {
            let stored = block.dtype();
            let count = run.columns.len();
            let out = &mut values.bytes_mut()[at * start_step * dtype.size()..];
            if count == width && stored == dtype {
                run.view(rows.clone())?.gather(0, out);
                break;
            }
            if count > 1 && stored == dtype {
                run.view(rows.clone())?.copy_rows_to(out, width)?;
                at += count;
                continue;
            }
            let copy;
            let bytes = match block.contiguous() {
                Some(all) if count == 1 => {
                    let first = run.columns.start * self.header.rows() + rows.start;
                    &all[first * stored.size()..][..rows.len() * stored.size()]
                }
                _ => {
                    copy = run.view(rows.clone())?.to_tensor()?;
                    copy.bytes()
                }
            };
            if self.exact
                && let Some((item, value)) = rounding::first_rounded(stored, bytes, dtype)
            {
                let row = rows.start + item / count;
                let name = excerpt(&self.header.columns[at + item % count].0);
                let cause = rounding::cause(value);
                return Err(Error::format(format!("row {row}: column {name} {cause}")));
            }
            if stacks {
                stored.widen_runs(bytes, dtype, out, rows.len(), rows.len());
            } else {
                stored.widen_runs(bytes, dtype, out, count, width);
            }
            at += count;
        }
        if stacks {
            values = values.reshape(&[width, rows.len()])?.view().permute(&[1, 0])?.to_tensor()?;
        }
        self.replace_nulls(rows.start, values)
    }

    /// `first` is the number of the first row.
    fn replace_nulls(&self, first: usize, mut values: Tensor) -> Result<Tensor> {
        if self.nulls == Nulls::Nan {
            return Ok(values);
        }
        let Some(item) = first_nan(values.dtype(), values.bytes()) else { return Ok(values) };
        if self.nulls == Nulls::Error {
            let width = self.header.width();
            return Err(null(
                first + item / width,
                &self.header.columns[item % width].0,
                Nulls::WAY_OUT,
            ));
        }
        with_element!(values.dtype(), T => {
            for value in bytemuck::cast_slice_mut::<u8, T>(values.bytes_mut()) {
                let (_, re, im) = value.to_parts();
                if re.is_nan() || im.is_nan() {
                    *value = bytemuck::Zeroable::zeroed();
                }
            }
        });
        Ok(values)
    }
}

impl Reader for Features {
    fn header(&self) -> &Header {
        &self.header
    }

    fn part_end(&self, start: usize) -> usize {
        self.header.run_end(start, self.part_bytes)
    }

    fn task_end(&self, start: usize) -> usize {
        let batches = if self.stacks() { STACKED_BATCHES } else { 1 };
        self.header.rows().min(start.saturating_add(batches * self.batch_rows()))
    }

    fn held_columns(&self) -> Option<Vec<&[u8]>> {
        let dtype = self.header.dtype;
        let column_bytes = self.header.rows() * dtype.size();
        let mut columns = Vec::new();
        for Run { values, columns: places } in &self.runs {
            let block = values.view().slice(0, places.clone());
            let bytes = block.contiguous().filter(|bytes| !bytes.is_empty())?;
            if block.dtype() != dtype || first_nan(dtype, bytes).is_some() {
                return None;
            }
            columns.extend(bytes.chunks(column_bytes));
        }
        Some(columns)
    }

    fn batches(&self, part: Range<usize>) -> Batches<'_> {
        let blocks: Vec<_> = self.runs.iter().map(|run| run.values.view()).collect();
        let batches = steps(part, self.batch_rows());
        Box::new(batches.map(move |rows| Ok(self.gather(&blocks, rows)?.into())))
    }
}
