//! `fit`, from data to the keywords for other data.

use ketflow::{Column, Fitted, Label, Nulls, ReadOptions};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::errors::detached;
use crate::input::Input;
use crate::keywords::read_options;
use crate::options::Options;

#[derive(IntoPyObject)]
enum Key {
    Name(String),
    Position(i64),
    List(Vec<Key>),
}

impl From<Column> for Key {
    fn from(column: Column) -> Self {
        match column {
            Column::Name(name) | Column::NameOnly(name) => Self::Name(name),
            Column::Position(position) => Self::Position(position),
        }
    }
}

/// None stands for a keyword that does not apply.
#[derive(IntoPyObject)]
pub struct Keywords {
    label: Option<Key>,
    columns: Option<Vec<String>>,
    /// No keyword, but a column that `columns` and `label` would mix up with another in an array.
    misplaced: Option<String>,
    features: Option<usize>,
    index_base: Option<usize>,
    scale: Option<Vec<f64>>,
    offset: Option<Vec<f64>>,
}

#[pyfunction]
pub fn fit<'py>(
    data: &Bound<'py, PyAny>,
    range: Option<[f64; 2]>,
    options: &Options,
    reading: &Bound<'py, PyDict>,
) -> PyResult<Keywords> {
    let defaults = ReadOptions { nulls: Nulls::Nan, ..options.reading() };
    let input = Input::with_options(data, read_options(reading, defaults)?, reading.len())?;
    let fit = || input.with_data(|data| ketflow::fit(data, range, &options.beside(None)));
    let Fitted { label, columns, misplaced, features, index_base, scale, offset } =
        detached(data.py(), fit)?;
    let label = match label {
        Some(Label::Column(column)) => Some(column.into()),
        Some(Label::Columns(all)) => Some(Key::List(all.into_iter().map(Key::from).collect())),
        _ => None,
    };
    let misplaced = misplaced.filter(|column| column.all_are_positions).map(|column| column.name);
    Ok(Keywords { label, columns, misplaced, features, index_base, scale, offset })
}
