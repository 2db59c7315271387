//! Choosing the features and the labels among the columns of a matrix.

use std::borrow::Cow;

use ketflow_runtime::{Error, Result, memory};
use ketflow_tensor::{SparseTensor, Tensor};

use super::with_labels;
use crate::formats::common::sparse_array;
use crate::model::columns::{Finder, Selection, with_label_positions};
use crate::model::{Batch, Header, Labels, Mapped, Names, Opened, ReadOptions, Reader, Sparse};

/// `matrix` itself, unless the options name columns.
pub(crate) fn select_columns(matrix: Box<dyn Reader>, options: &ReadOptions) -> Opened {
    let options = &*match matrix.header().shape[..] {
        [rows, count] => with_label_positions(options, [rows, count], &Names::default()),
        _ => Cow::Borrowed(options),
    };
    let drops_columns = !options.exclude.is_empty() || !options.label_columns().is_empty();
    if options.columns.is_none() && !drops_columns {
        return Ok(matrix);
    }
    let Header { dtype, shape, .. } = matrix.header();
    let &[rows, count] = &shape[..] else {
        let cause = format!("only a matrix has columns, and the shape is {shape:?}");
        return Err(Error::format(cause));
    };
    if let Some(sparse) = matrix.sparse()? {
        return select_sparse(sparse.values.to_tensor()?, options);
    }
    memory::require(count as u128 * 8, "the matrix is too wide to select from")?;
    let selection = Selection::new(&Finder::by_position(count), options)?;
    let mut header = Header::new(*dtype, vec![rows, selection.features.len()]);
    let no_labels = vec![Labels::no_numbers(*dtype); selection.labels.len()];
    header.labels = selection.join_labels(no_labels)?;
    let map = move |first, values| narrow(&selection, first, &values);
    Ok(Box::new(Mapped { inner: matrix, header, map, labels: None }))
}

/// `first` is the number of the first row, for messages.
fn narrow(selection: &Selection, first: usize, matrix: &Tensor) -> Result<Batch> {
    let rows = matrix.shape()[0];
    let size = matrix.dtype().size();
    let mut values = Tensor::for_overwrite(matrix.dtype(), &[rows, selection.features.len()])?;
    let runs: Vec<_> = selection.features.chunk_by(|left, right| left + 1 == *right).collect();
    let mut out = values.bytes_mut();
    for row in matrix.bytes().chunks_exact((matrix.shape()[1] * size).max(1)) {
        for run in &runs {
            let cells;
            (cells, out) = out.split_at_mut(run.len() * size);
            cells.copy_from_slice(&row[run[0] * size..][..cells.len()]);
        }
    }
    let mut labels = Vec::new();
    for &column in &selection.labels {
        let column = matrix.view().slice(1, column..column + 1).to_tensor()?;
        let column = Labels::from_view(&column.reshape(&[rows])?.view());
        column.refuse_nan(first)?;
        labels.push(column);
    }
    Ok(Batch { values, labels: selection.join_labels(labels)? })
}

/// Takes no time or memory for a column that the options do not name.
fn select_sparse(matrix: SparseTensor, options: &ReadOptions) -> Opened {
    let rows = matrix.shape()[0];
    let finder = Finder::by_position(matrix.shape()[1]);
    let labels = finder.distinct("label", options.label_columns())?;
    let features = match options.columns {
        Some(_) => matrix.take(1, &Selection::new(&finder, options)?.features)?,
        None => without_columns(&matrix, &finder.left_out(&labels, options)?)?,
    };
    let features = sparse_array(Sparse::Tensor(features));
    if labels.is_empty() {
        return Ok(features);
    }
    // The dense columns, the labels made of them, and the copy that comes with the entries.
    let bytes = 3 * rows as u128 * (labels.len() * matrix.dtype().size()) as u128;
    memory::require(bytes, "a column of labels is dense, so slice it to fewer rows")?;
    let mut labels = matrix.take(1, &labels)?;
    if !options.stacks_labels() {
        labels = labels.reshape(&[rows])?;
    }
    with_labels(features, Labels::from_view(&labels.to_dense()?.view()), "its column")
}

/// `columns` rises.
fn without_columns(matrix: &SparseTensor, columns: &[usize]) -> Result<SparseTensor> {
    let (mut kept, mut coords) = (Vec::new(), Vec::new());
    for (entry, place) in matrix.coords().chunks_exact(2).enumerate() {
        if let Err(before) = columns.binary_search(&(place[1] as usize)) {
            kept.push(entry);
            coords.extend([place[0], place[1] - before as i64]);
        }
    }
    let coords = Tensor::from_slice(&coords, &[kept.len(), 2])?;
    let shape = [matrix.shape()[0], matrix.shape()[1] - columns.len()];
    SparseTensor::new(coords, matrix.values().take_rows(&kept)?, &shape)
}
