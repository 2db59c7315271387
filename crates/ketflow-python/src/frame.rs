//! A pandas frame as its blocks of numbers.

use std::ops::Range;
use std::sync::Arc;

use ketflow::{Block, Dataset, ReadOptions};
use pyo3::conversion::FromPyObjectOwned;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

use crate::arrow::{self, Table};
use crate::errors::{Raise, detached};
use crate::input::tensor_of;
use crate::keywords::read_options;

/// The package's `Frame`, which is a tuple of these fields.
pub struct Frame<'py> {
    rows: usize,
    /// A number counts columns that are named by their positions.
    names: NumberOrList<String>,
    index_names: Vec<String>,
    /// Arrays of columns x rows, with the columns' positions, or the first of consecutive ones.
    blocks: Vec<(Bound<'py, PyAny>, NumberOrList<usize>)>,
    /// An Arrow stream of the labels' columns, unless they are among the blocks.
    labels: Option<Bound<'py, PyAny>>,
}

impl<'py> FromPyObject<'_, 'py> for Frame<'py> {
    type Error = PyErr;

    fn extract(tuple: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let (rows, names, index_names, blocks, labels) = tuple.extract()?;
        Ok(Self { rows, names, index_names, blocks, labels })
    }
}

/// A derived enum would build an exception on its way to the list.
enum NumberOrList<T> {
    Number(usize),
    List(Vec<T>),
}

impl<'py, T: FromPyObjectOwned<'py>> FromPyObject<'_, 'py> for NumberOrList<T> {
    type Error = PyErr;

    fn extract(given: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if given.is_instance_of::<PyList>() {
            given.extract().map(Self::List)
        } else {
            given.extract().map(Self::Number)
        }
    }
}

impl Frame<'_> {
    /// With the addresses that it borrows.
    fn import(self) -> PyResult<(ketflow::Frame, Vec<Range<usize>>)> {
        let mut spans = Vec::new();
        let mut blocks = Vec::new();
        for (array, positions) in self.blocks {
            let values = tensor_of(&array)?.into_host(array.py())?;
            let count = ketflow::Lender::view(&values).shape().first().copied().unwrap_or(0);
            let positions = match positions {
                NumberOrList::Number(first) => (first..first + count).collect(),
                NumberOrList::List(positions) => positions,
            };
            spans.push(values.span());
            blocks.push(Block { values: Arc::new(values), positions });
        }
        let mut labels = None;
        if let Some(capsule) = &self.labels
            && let Some(stream) = arrow::take_stream(capsule)
        {
            labels = Some(arrow::record_batches(capsule.py(), stream)?);
        }
        let names = match self.names {
            NumberOrList::Number(count) => {
                (0..count).map(|position| position.to_string()).collect()
            }
            NumberOrList::List(names) => names,
        };
        Ok((
            ketflow::Frame { rows: self.rows, names, index: self.index_names, blocks, labels },
            spans,
        ))
    }

    pub fn open(self, py: Python<'_>, options: &ReadOptions) -> PyResult<Table> {
        let (frame, spans) = self.import()?;
        Ok(Table { dataset: detached(py, || Dataset::from_frame(frame, options))?, spans })
    }
}

/// The positions of a frame's features, and those of its labels.
#[pyfunction]
pub fn chosen_columns(frame: Frame<'_>, reading: &Bound<'_, PyDict>) -> PyResult<[Vec<usize>; 2]> {
    let options = read_options(reading, ReadOptions::default())?;
    frame.import()?.0.chosen_columns(&options).raise()
}
