//! A pandas frame as its blocks of numbers.

use ketflow::{Dataset, Names, ReadOptions};
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PySlice, PyTuple};

use crate::arrow::{self, Table};
use crate::dlpack::Imported;
use crate::errors::{Raise, detached};
use crate::input::tensor_of;
use crate::keywords::read_options;
use crate::labels::Texts;
use crate::ndarray;

type Borrowed = ketflow::Frame<Imported>;

/// The package fills it in, and it is opened once.
#[pyclass(module = "ketflow._native")]
pub struct Frame(Option<Borrowed>);

#[pymethods]
impl Frame {
    /// `names` is `Texts`, or counts columns that are named by their positions.
    #[new]
    fn new(rows: usize, names: &Bound<'_, PyAny>) -> PyResult<Self> {
        let names = match names.cast::<Texts>() {
            Ok(texts) => Names::Texts(texts.get().0.clone()),
            Err(_) => Names::Positions(names.extract()?),
        };
        let stored_index = names.texts().map(renamed_index).unwrap_or_default();
        let mut frame = Borrowed::new(rows, names);
        frame.stored_index = stored_index;
        frame.nan_is_null = true;
        Ok(Self(Some(frame)))
    }

    /// Borrows those of pandas' blocks that are NumPy's plain numbers, and gives back the others.
    fn add_blocks<'py>(
        &mut self,
        blocks: &Bound<'py, PyTuple>,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let py = blocks.py();
        let frame = self.frame()?;
        let mut others = Vec::new();
        for block in blocks {
            let values = block.getattr(intern!(py, "values"))?;
            let Some(values) = ndarray::exact(&values).and_then(ndarray::import) else {
                others.push(block);
                continue;
            };
            let placement = block.getattr(intern!(py, "_mgr_locs"))?;
            if let Ok(slice) = placement.getattr(intern!(py, "indexer"))?.cast::<PySlice>() {
                let slice = slice.indices(frame.names().len() as isize)?;
                let position = |column| (slice.start + column as isize * slice.step) as usize;
                frame.add_block(values, (0..slice.slicelength).map(position)).raise()?;
            } else {
                let array = placement.getattr(intern!(py, "as_array"))?;
                let positions: Vec<usize> = array.call_method0(intern!(py, "tolist"))?.extract()?;
                frame.add_block(values, positions.into_iter()).raise()?;
            }
        }
        Ok(others)
    }

    /// `values` is an array of 1 x rows.
    fn add_column(&mut self, position: usize, values: &Bound<'_, PyAny>) -> PyResult<()> {
        let values = tensor_of(values)?.into_host(values.py())?;
        self.frame()?.add_block(values, std::iter::once(position)).raise()
    }

    fn name_index(&mut self, names: Vec<String>) -> PyResult<()> {
        self.frame()?.index = names;
        Ok(())
    }

    /// An Arrow stream of the labels' columns, where they are not among the blocks.
    fn add_labels(&mut self, stream: &Bound<'_, PyAny>) -> PyResult<()> {
        if let Some(taken) = arrow::take_stream(stream) {
            self.frame()?.labels = Some(arrow::record_batches(stream.py(), taken)?);
        }
        Ok(())
    }

    /// The names of the columns that hold an index.
    fn stored_index(&mut self) -> PyResult<Vec<String>> {
        Ok(self.frame()?.stored_index.clone())
    }

    /// The positions of its features, and those of its labels.
    fn chosen_columns(&mut self, reading: &Bound<'_, PyDict>) -> PyResult<[Vec<usize>; 2]> {
        let options = read_options(reading, ReadOptions::default())?;
        self.frame()?.chosen_columns(&options).raise()
    }
}

impl Frame {
    fn frame(&mut self) -> PyResult<&mut Borrowed> {
        self.0.as_mut().ok_or_else(already_open)
    }

    pub fn open(&mut self, py: Python<'_>, options: &ReadOptions) -> PyResult<Table> {
        let frame = self.0.take().ok_or_else(already_open)?;
        if options.label.is_none() {
            // It reads no rows, and so is not worth releasing the GIL.
            return open(frame, options).raise();
        }
        detached(py, || open(frame, options))
    }
}

pub fn open(frame: Borrowed, options: &ReadOptions) -> ketflow::Result<Table> {
    let spans = frame.blocks().iter().map(Imported::span).collect();
    Ok(Table { dataset: Dataset::from_frame(frame, options)?, spans })
}

fn already_open() -> PyErr {
    PyValueError::new_err("the frame has been opened already")
}

/// An index that another library has handed on as a column, even if `add_prefix` has renamed it.
fn renamed_index(names: &ketflow::Texts) -> Vec<String> {
    let is_index = |name: &&str| {
        name.ends_with("__")
            && (name.contains("__index_level_") || name.contains("__null_dask_index__"))
    };
    names.iter().filter(is_index).map(String::from).collect()
}
