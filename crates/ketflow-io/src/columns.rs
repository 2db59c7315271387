//! Choosing the features and the label among columns.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use ketflow_runtime::{Error, Result, excerpt, listing, memory};
use ketflow_tensor::{SparseTensor, Tensor};

use crate::labelled::Labelled;
use crate::reader::{Batch, Batches, Header, Reader};
use crate::sparse::SparseReader;
use crate::{Column, Labels, ReadOptions, Sparse};

/// Positions of columns.
pub(crate) struct Selection {
    pub features: Vec<usize>,
    pub label: Option<usize>,
}

impl Selection {
    /// Applies `columns` and `label` to `count` columns, which have `names` unless that is empty.
    pub fn new(count: usize, names: &[String], options: &ReadOptions) -> Result<Self> {
        let (listed, label) = Self::named(count, names, options)?;
        let others = || (0..count).filter(|&column| Some(column) != label).collect();
        Ok(Self { features: listed.unwrap_or_else(others), label })
    }

    /// For a table that was loaded from a CSV file with pandas' index. Positions still count it.
    pub fn without_index(mut self, names: &[String]) -> Result<Self> {
        let index = names.iter().take_while(|name| is_reread_index(name)).count();
        if self.features.last().is_some_and(|last| *last >= index) {
            self.features.retain(|column| *column >= index);
        }
        match self.features[..] {
            [0, _, ..] if names[0].is_empty() => Err(Error::format(
                "its first column has no name, as a saved index has none; drop or name it, or list the features in `columns`",
            )),
            _ => Ok(self),
        }
    }

    /// The features, if `columns` lists them, and the label.
    fn named(
        count: usize,
        names: &[String],
        options: &ReadOptions,
    ) -> Result<(Option<Vec<usize>>, Option<usize>)> {
        let mut by_name = HashMap::new();
        for (position, name) in names.iter().enumerate() {
            by_name.entry(name.as_str()).and_modify(|only| *only = None).or_insert(Some(position));
        }
        let find = |column: &Column| match column {
            Column::Position(position) => {
                match (at_position(*position, count), by_name.get(&*position.to_string())) {
                    (Ok(at), Some(&named)) if named != Some(at) => Err(Error::format(format!(
                        "{position} is both a position and the name of another column; give the name of the one that is meant, as text"
                    ))),
                    (Err(_), Some(&Some(named))) => Ok(named),
                    (at, _) => at,
                }
            }
            Column::Name(name) => match (by_name.get(name.as_str()), name.parse()) {
                (Some(only), _) => only.ok_or_else(|| repeated(name)),
                (None, Ok(position)) => at_position(position, count),
                (None, Err(_)) => loosely_named(name, names),
            },
        };
        let label = options.label_column().map(find).transpose()?;
        let Some(columns) = &options.columns else { return Ok((None, label)) };
        let mut features = columns.iter().map(find).collect::<Result<Vec<_>>>()?;
        features.retain(|&column| Some(column) != label);
        let mut seen = HashSet::new();
        if let Some(twice) = features.iter().find(|&&column| !seen.insert(column)) {
            return Err(Error::Argument(format!(
                "`columns` has {} twice",
                describe(*twice, names)
            )));
        }
        Ok((Some(features), label))
    }
}

/// Whether this is pandas' name for an index that it has saved to CSV and read again.
pub(crate) fn is_reread_index(name: &str) -> bool {
    name == "Unnamed: 0" || name.starts_with("Unnamed: 0.")
}

/// Takes no time or memory for a column that the options do not name.
fn select_sparse(matrix: SparseTensor, options: &ReadOptions) -> Result<Box<dyn Reader>> {
    let (rows, count) = (matrix.shape()[0], matrix.shape()[1]);
    let (listed, label) = Selection::named(count, &[], options)?;
    let features = match (listed, label) {
        (Some(columns), _) => matrix.take(1, &columns)?,
        (None, Some(label)) => {
            let sides = [
                matrix.slice(&[0, 0], &[rows, label])?,
                matrix.slice(&[0, label + 1], &[rows, count - label - 1])?,
            ];
            SparseTensor::concat(&sides, 1)?
        }
        (None, None) => matrix.clone(),
    };
    let features = SparseReader::open(Sparse::Tensor(features));
    let Some(column) = label else { return Ok(features) };
    // The dense column, the labels made of it, and the copy that comes with the entries.
    let bytes = 3 * rows as u128 * matrix.dtype().size() as u128;
    memory::require(bytes, "a column of labels is dense, so slice it to fewer rows")?;
    let labels = matrix.take(1, &[column])?.reshape(&[rows])?.to_dense()?;
    Labelled::wrap(features, Labels::from_view(&labels.view()), "its column")
}

/// A column as a message names it.
pub(crate) fn describe(position: usize, names: &[String]) -> String {
    match names.get(position).filter(|name| !name.is_empty()) {
        Some(name) => format!("column {}", excerpt(name)),
        None => format!("column {position}"),
    }
}

fn at_position(position: i64, count: usize) -> Result<usize> {
    let from_start = if position < 0 { position + count as i64 } else { position };
    usize::try_from(from_start).ok().filter(|at| *at < count).ok_or_else(|| {
        Error::format(format!("there is no column {position}: there are {count}, counted from 0"))
    })
}

/// The one column whose name differs from `name` in letter case alone.
fn loosely_named(name: &str, names: &[String]) -> Result<usize> {
    let wanted = name.to_lowercase();
    let mut matches = (0..names.len()).filter(|&at| names[at].to_lowercase() == wanted);
    let known = match (matches.next(), matches.next()) {
        (Some(only), None) => return Ok(only),
        (Some(_), Some(_)) => return Err(repeated(name)),
        _ if names.is_empty() => "the columns have no names, so give a position".into(),
        _ => format!("there are {}", listing(names)),
    };
    Err(Error::format(format!("there is no column {}; {known}", excerpt(name))))
}

fn repeated(name: &str) -> Error {
    Error::format(format!("several columns are named {}; give a position", excerpt(name)))
}

/// Some columns of a matrix.
pub(crate) struct MatrixColumns {
    matrix: Box<dyn Reader>,
    selection: Selection,
    header: Header,
}

impl MatrixColumns {
    /// `matrix` itself, unless the options name columns.
    pub fn select(matrix: Box<dyn Reader>, options: &ReadOptions) -> Result<Box<dyn Reader>> {
        if options.columns.is_none() && options.label_column().is_none() {
            return Ok(matrix);
        }
        let Header { dtype, shape, .. } = matrix.header();
        let &[rows, count] = &shape[..] else {
            return Err(Error::format(format!(
                "only a matrix has columns, and the shape is {shape:?}"
            )));
        };
        if let Some(sparse) = matrix.sparse()? {
            return select_sparse(sparse.values.to_tensor()?, options);
        }
        memory::require(count as u128 * 8, "the matrix is too wide to select from")?;
        let selection = Selection::new(count, &[], options)?;
        let mut header = Header::new(*dtype, vec![rows, selection.features.len()]);
        header.labels = selection.label.map(|_| Labels::no_numbers(*dtype));
        Ok(Box::new(Self { matrix, selection, header }))
    }

    fn narrow(&self, matrix: &Tensor) -> Result<Batch> {
        let (rows, size) = (matrix.shape()[0], self.header.dtype.size());
        let mut values = Tensor::for_overwrite(self.header.dtype, &self.header.batch_shape(rows))?;
        let runs: Vec<_> =
            self.selection.features.chunk_by(|left, right| left + 1 == *right).collect();
        let mut out = values.bytes_mut();
        for row in matrix.bytes().chunks_exact((matrix.shape()[1] * size).max(1)) {
            for run in &runs {
                let cells;
                (cells, out) = out.split_at_mut(run.len() * size);
                cells.copy_from_slice(&row[run[0] * size..][..cells.len()]);
            }
        }
        let labels = self.selection.label.map(|column| {
            let column = matrix.view().slice(1, column..column + 1).to_tensor()?;
            column.reshape(&[rows]).map(|column| Labels::from_view(&column.view()))
        });
        Ok(Batch { values, labels: labels.transpose()? })
    }
}

impl Reader for MatrixColumns {
    fn header(&self) -> &Header {
        &self.header
    }

    fn part_end(&self, start: usize) -> usize {
        self.matrix.part_end(start)
    }

    fn has_random_access(&self) -> bool {
        self.matrix.has_random_access()
    }

    fn batches(&self, part: Range<usize>) -> Batches<'_> {
        Box::new(self.matrix.batches(part).map(|batch| self.narrow(&batch?.values)))
    }
}
