//! `fit`, from data to the keywords for other data.

use ketflow::{Column, Fitted, Label, Misplaced, Nulls, ReadOptions};
use pyo3::exceptions::PyValueError;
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
    if let (Some(misplaced), Some(columns)) = (misplaced, &columns) {
        refuse_other_positions(&misplaced, columns, matches!(input, Input::Files(..)))?;
    }
    Ok(Keywords { label, columns, features, index_base, scale, offset })
}

/// Data without names takes a name such as "2" for a position, which must be that column's.
fn refuse_other_positions(
    misplaced: &Misplaced,
    features: &[String],
    is_file: bool,
) -> PyResult<()> {
    let Misplaced { name, all_are_positions, features_are_positions } = misplaced;
    // A file is not easily renamed. So its features may be shifted by a label that no array can name.
    let is_shifted_file = is_file && features.is_sorted_by_key(|name| name.parse::<i64>().ok());
    if *all_are_positions || (*features_are_positions && !is_shifted_file) {
        return Err(PyValueError::new_err(format!(
            "the column named {name} is not at position {name}, so these keywords would mix up the features of an array; fit the table's .to_numpy() to go by position, or rename the columns, as with .add_prefix(\"x\"), to go by name"
        )));
    }
    Ok(())
}
