//! A table whose columns are plain numbers in memory: pandas' blocks, or Arrow's own buffers.

mod rows;

use arrow_array::RecordBatch;
use ketflow_runtime::{Error, Result, excerpt};
use ketflow_tensor::{DType, Lender, Tensor};

use self::rows::{Features, Run};
use super::table::{HAS_NULL, SAMPLE_ROWS, Table, batch_bytes};
use super::with_labels;
use crate::model::columns::{Selection, is_stored_index, pandas_index};
use crate::model::values::{are_whole, first_nan};
use crate::model::{Header, Label, Labels, Names, Nulls, Opened, ReadOptions, Records};

/// A table in memory, which is read under the rules for tables. `B` is a block of columns x rows.
pub struct Frame<B> {
    rows: usize,
    names: Names,
    /// They hold every feature.
    blocks: Vec<B>,
    /// Where each column is, if a block holds it.
    places: Vec<Option<Place>>,
    /// The names of its index, which is no column.
    pub index: Vec<String>,
    /// The columns that hold an index, beside those whose names say so.
    pub stored_index: Vec<String>,
    /// The columns of labels, in the order of `label`, unless the blocks hold them.
    pub labels: Option<(arrow_schema::SchemaRef, Vec<RecordBatch>)>,
    /// Whether NaN is its null, as in pandas. Otherwise it has no nulls.
    pub nan_is_null: bool,
}

#[derive(Clone, Copy)]
struct Place {
    block: usize,
    column: usize,
}

impl<B: Lender> Frame<B> {
    /// One that has no blocks yet.
    pub fn new(rows: usize, names: Names) -> Self {
        Self {
            rows,
            places: vec![None; names.len()],
            names,
            blocks: Vec::new(),
            index: Vec::new(),
            stored_index: Vec::new(),
            labels: None,
            nan_is_null: false,
        }
    }

    /// Adds columns of one type, which have these `positions` in the frame.
    pub fn add_block(
        &mut self,
        values: B,
        positions: impl ExactSizeIterator<Item = usize>,
    ) -> Result<()> {
        let misfit = || Error::format("a block does not have the shape of its columns");
        if values.view().shape() != [positions.len(), self.rows] {
            return Err(misfit());
        }
        let block = self.blocks.len();
        self.blocks.push(values);
        for (column, position) in positions.enumerate() {
            *self.places.get_mut(position).ok_or_else(misfit)? = Some(Place { block, column });
        }
        Ok(())
    }

    /// Takes the index, which columns may hold, from the JSON that pandas gives an Arrow table.
    pub fn set_pandas_metadata(&mut self, json: &str) {
        self.index = pandas_index(json);
        self.stored_index = self.index.clone();
    }

    /// The names of all its columns.
    pub fn names(&self) -> &Names {
        &self.names
    }

    /// Its blocks, in the order they were added.
    pub fn blocks(&self) -> &[B] {
        &self.blocks
    }

    /// The positions of the features, and those of the labels. It needs no blocks.
    pub fn chosen_columns(&self, options: &ReadOptions) -> Result<[Vec<usize>; 2]> {
        let options = options.with_label_file(|name| Ok(self.has_column(name)))?;
        let selection = self.select(&options, |_| Ok(false));
        let Selection { features, labels, .. } = selection.map_err(|e| e.in_file("the table"))?;
        Ok([features, labels])
    }

    pub(crate) fn has_column(&self, name: &str) -> bool {
        self.names.iter().any(|known| known.eq_ignore_ascii_case(name))
            || self.index.iter().any(|known| known.eq_ignore_ascii_case(name))
    }

    /// The options do not count a stored index among the columns, but the result does.
    fn select(
        &self,
        options: &ReadOptions,
        is_whole: impl Fn(usize) -> Result<bool>,
    ) -> Result<Selection> {
        let is_index = |name: &str| {
            is_stored_index(name) || self.stored_index.iter().any(|listed| listed == name)
        };
        let Some(all) = self.names.texts().filter(|all| all.iter().any(is_index)) else {
            let size = [self.rows, self.names.len()];
            return Selection::of_table(size, &self.names, &self.index, options, is_whole);
        };
        let shown = Vec::from_iter((0..all.len()).filter(|&position| !is_index(&all[position])));
        let names = Names::from_iter(shown.iter().map(|&position| &all[position]));
        let mut index = self.index.clone();
        index.extend(all.iter().filter(|name| is_index(name)).map(String::from));
        let size = [self.rows, shown.len()];
        let selection =
            Selection::of_table(size, &names, &index, options, |column| is_whole(shown[column]))?;
        Ok(selection.renumbered(&shown))
    }

    fn place(&self, position: usize) -> Result<Place> {
        self.places[position].ok_or_else(|| Error::format("a column is in no block"))
    }

    /// A copy of a column's first `rows` values.
    fn column(&self, position: usize, rows: usize) -> Result<Tensor> {
        let Place { block, column } = self.place(position)?;
        let values = self.blocks[block].view().slice(0, column..column + 1).slice(1, 0..rows);
        values.to_tensor()?.reshape(&[rows])
    }

    fn runs(&self, positions: &[usize]) -> Result<Vec<Run>> {
        let mut runs: Vec<Run> = Vec::new();
        for &position in positions {
            let Place { block, column } = self.place(position)?;
            match runs.last_mut() {
                Some(run) if run.block == block && run.columns.end == column => {
                    run.columns.end += 1;
                }
                _ => runs.push(Run { block, columns: column..column + 1 }),
            }
        }
        Ok(runs)
    }

    fn labels_in_blocks(&self, selection: &Selection) -> Result<Option<Labels>> {
        let mut columns = Vec::new();
        for &position in &selection.labels {
            let values = self.column(position, self.rows)?;
            if self.nan_is_null
                && let Some(row) = first_nan(values.dtype(), values.bytes())
            {
                return Err(null(row, &self.names.get(position), "every row needs a label"));
            }
            columns.push(Labels::from_tensor(&values)?);
        }
        selection.join_labels(columns)
    }

    pub(crate) fn open(mut self, options: &ReadOptions) -> Opened {
        options.refuse_image_options()?;
        let selection = self.select(options, |position| {
            let first = self.column(position, self.rows.min(SAMPLE_ROWS))?;
            Ok(self.rows > 0 && are_whole(first.dtype(), first.bytes()))
        })?;
        let labels = match self.labels.take() {
            Some((schema, batches)) => {
                read_labels(Records::in_memory(schema, batches)?, &selection)?
            }
            None => self.labels_in_blocks(&selection)?,
        };
        let runs = self.runs(&selection.features)?;
        let mut types =
            Vec::from_iter(runs.iter().map(|run| self.blocks[run.block].view().dtype()));
        types.dedup();
        let mut header =
            Header::new(DType::common(&types), vec![self.rows, selection.features.len()]);
        selection.name_columns(&mut header, self.names);
        let features = Box::new(Features {
            blocks: self.blocks,
            runs,
            header,
            part_bytes: batch_bytes(selection.features.len() + selection.labels.len()),
            nulls: if self.nan_is_null { options.nulls } else { Nulls::Nan },
            exact: options.exact,
        });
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
