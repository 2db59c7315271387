//! Joining tensors, as `tf.sparse.concat` does.

use std::ops::Range;

use bytemuck::Pod;
use ketflow_runtime::{Error, Result, steps, threads};

use super::radix::counts_to_starts;
use super::{SparseTensor, TASK_ENTRIES, check_shape, copy_shifted};
use crate::dtype::with_bytes;
use crate::{DType, Tensor};

/// Each task that interleaves rows searches every matrix, so their number is bounded.
const MOST_TASKS: usize = 256;
/// Matrices with so many entries in an average row are joined a row at a time.
const LONG_ROW: usize = 4;

/// A tensor in the common type, and where it starts on the joined axis.
struct Part {
    tensor: SparseTensor,
    offset: i64,
}

impl SparseTensor {
    /// The tensors one after another along `axis`, in row-major order and their common type.
    ///
    /// Their other sizes must match. A single tensor comes back as it is.
    pub fn concat(tensors: &[Self], axis: usize) -> Result<Self> {
        let Some(first) = tensors.first() else {
            return Err(Error::Argument("there is no tensor to concatenate".into()));
        };
        first.check_axes(&[axis])?;
        if tensors.len() == 1 {
            return Ok(first.clone());
        }
        let mut shape = first.shape.clone();
        let rank = shape.len();
        let dtype = DType::common(&Vec::from_iter(tensors.iter().map(Self::dtype)));
        let mut parts = Vec::new();
        shape[axis] = 0;
        for tensor in tensors {
            if tensor.shape.len() != rank
                || (0..rank).any(|other| other != axis && tensor.shape[other] != shape[other])
            {
                return Err(Error::Data(format!(
                    "the shapes {:?} and {:?} differ beside axis {axis}",
                    first.shape, tensor.shape
                )));
            }
            parts.push(Part { tensor: tensor.widen(dtype)?, offset: shape[axis] as i64 });
            shape[axis] += tensor.shape[axis];
            check_shape(&shape)?;
        }
        let nnz = tensors.iter().map(Self::nnz).sum();
        let mut coords = Tensor::for_overwrite(DType::I64, &[nnz, rank])?;
        let mut values = Tensor::for_overwrite(dtype, &[nnz])?;
        let axes = first.all_axes();
        let are_sorted = tensors.iter().all(|tensor| tensor.order() == Some(&axes[..]));
        let are_distinct = tensors.iter().all(|tensor| tensor.are_distinct);
        // Interleaving takes a count for each row.
        if are_sorted && (rank, axis) == (2, 1) && (1..=nnz).contains(&shape[0]) {
            with_bytes!(dtype, V => interleave::<V>(&parts, coords.cast_mut(), values.cast_mut()))?;
            return Ok(Self { are_distinct, ..Self::unchecked(shape, coords, values, Some(axes)) });
        }
        append(&parts, axis, coords.cast_mut(), values.bytes_mut())?;
        if are_sorted {
            // Entries that agree on the axes before `axis` are in order already.
            let sorted = Self::unchecked(shape, coords, values, None).reorder(&axes[..axis])?;
            return Ok(Self { order: Some(axes), are_distinct, ..sorted });
        }
        Self::new(coords, values, &shape)?.reorder(&axes)
    }
}

/// Writes each part's entries after those of the one before.
fn append(
    parts: &[Part],
    axis: usize,
    mut coords: &mut [i64],
    mut values: &mut [u8],
) -> Result<()> {
    let rank = parts[0].tensor.shape.len();
    let size = parts[0].tensor.dtype().size();
    // So that a small job is one task, however many parts it has.
    let shares = coords.len().div_ceil(TASK_ENTRIES * rank).max(1);
    let mut runs = Vec::new();
    for part in parts {
        for run in steps(0..part.tensor.nnz(), TASK_ENTRIES) {
            let coords = coords.split_off_mut(..run.len() * rank).unwrap_or_default();
            let values = values.split_off_mut(..run.len() * size).unwrap_or_default();
            runs.push((part, run, coords, values));
        }
    }
    let step = (runs.len() / shares).max(1);
    threads::for_each(runs.chunks_mut(step), |runs| {
        let mut shift = vec![0; rank];
        for (Part { tensor, offset }, run, coords, values) in runs {
            shift[axis] = *offset;
            copy_shifted(&tensor.coords()[run.start * rank..run.end * rank], &shift, coords);
            values.copy_from_slice(&tensor.values.bytes()[run.start * size..run.end * size]);
        }
        Ok(())
    })
}

/// Puts sorted matrices side by side.
fn interleave<V: Pod + Send + Sync>(
    parts: &[Part],
    mut places: &mut [[i64; 2]],
    mut values: &mut [V],
) -> Result<()> {
    let rows = parts[0].tensor.shape[0];
    let step = rows.div_ceil(values.len().div_ceil(TASK_ENTRIES).min(MOST_TASKS));
    let mut rest = Vec::from_iter(parts.iter().map(|Part { tensor, offset }| {
        (tensor.coords().as_chunks::<2>().0, tensor.values.cast::<V>(), *offset)
    }));
    let tasks = steps(0..rows, step).map(|rows| {
        let runs = Vec::from_iter(rest.iter_mut().map(|(places, values, offset)| {
            let len = places.partition_point(|place| (place[0] as usize) < rows.end);
            let places = places.split_off(..len).unwrap_or_default();
            (places, values.split_off(..len).unwrap_or_default(), *offset)
        }));
        let len = runs.iter().map(|(places, ..)| places.len()).sum();
        let places = places.split_off_mut(..len).unwrap_or_default();
        (rows, runs, places, values.split_off_mut(..len).unwrap_or_default())
    });
    threads::for_each(tasks, |(rows, runs, places, values)| {
        if values.len() / rows.len() >= LONG_ROW * runs.len() {
            merge_rows(rows, runs, places, values);
        } else {
            sort_into_rows(rows, runs, places, values);
        }
        Ok(())
    })
}

/// A matrix's places and values in some rows, and the column that it starts at.
type Run<'a, V> = (&'a [[i64; 2]], &'a [V], i64);

fn merge_rows<V: Pod>(
    rows: Range<usize>,
    mut runs: Vec<Run<V>>,
    places: &mut [[i64; 2]],
    values: &mut [V],
) {
    let mut slot = 0;
    for row in rows.start as i64..rows.end as i64 {
        for (old_places, old_values, offset) in &mut runs {
            let old = old_places.iter().zip(*old_values);
            let new = places[slot..].iter_mut().zip(&mut values[slot..]);
            let mut len = 0;
            for ((old_place, &old_value), (place, value)) in old.zip(new) {
                if old_place[0] != row {
                    break;
                }
                *place = [row, old_place[1] + *offset];
                *value = old_value;
                len += 1;
            }
            *old_places = &old_places[len..];
            *old_values = &old_values[len..];
            slot += len;
        }
    }
}

/// A counting sort, which has no branch for the end of a row.
fn sort_into_rows<V: Pod>(
    rows: Range<usize>,
    runs: Vec<Run<V>>,
    places: &mut [[i64; 2]],
    values: &mut [V],
) {
    let mut next = vec![0; rows.len()];
    for (old_places, ..) in &runs {
        old_places.iter().for_each(|place| next[place[0] as usize - rows.start] += 1);
    }
    counts_to_starts(&mut next);
    for (old_places, old_values, offset) in runs {
        for (&[row, column], &value) in old_places.iter().zip(old_values) {
            let slot = &mut next[row as usize - rows.start];
            places[*slot] = [row, column + offset];
            values[*slot] = value;
            *slot += 1;
        }
    }
}
