//! Picking some of the compressed rows that another library may have changed.

use ketflow_runtime::{Error, Result, memory, threads};

use super::TASK_ENTRIES;
use super::indices::with_indices;
use crate::{DType, Indices, Tensor, TensorView};

/// The pointers, columns and values of `rows`, given those of all. Other rows are not looked at.
///
/// The indices keep their type, unless int32 cannot count the entries.
pub fn take_compressed_rows(arrays: &[TensorView; 3], rows: &[usize]) -> Result<[Tensor; 3]> {
    let [pointers, columns, values] = arrays;
    let (Some(column_bytes), Some(value_bytes)) = (columns.contiguous(), values.contiguous())
    else {
        return Err(Error::Data("the columns and values must have no gaps".into()));
    };
    let stored = columns.len().min(values.len());
    let mut ends = Tensor::for_overwrite(DType::I64, &[rows.len() + 1])?;
    let mut starts = Vec::with_capacity(rows.len());
    let mut nnz = 0usize;
    ends.cast_mut()[0] = nnz;
    with_indices!(pointers, pointers => {
        for (&row, new_end) in rows.iter().zip(&mut ends.cast_mut()[1..]) {
            let Some(&[start, end]) = pointers.get(row..).and_then(<[_]>::first_chunk) else {
                return Err(Error::Argument(format!("there is no row {row}")));
            };
            if start < 0 || start > end || end as usize > stored {
                return Err(Error::Data(format!("the index pointers of row {row} are out of order")));
            }
            starts.push(start as usize);
            nnz = nnz.saturating_add((end - start) as usize);
            *new_end = nnz;
        }
    });
    let index_type = if nnz > i32::MAX as usize { DType::I64 } else { columns.dtype() };
    let entry_bytes = index_type.size() + values.dtype().size();
    memory::require(nnz as u128 * entry_bytes as u128, "take fewer rows")?;
    let mut new_columns = Tensor::for_overwrite(columns.dtype(), &[nnz])?;
    let mut new_values = Tensor::for_overwrite(values.dtype(), &[nnz])?;
    let column_size = columns.dtype().size();
    let value_size = values.dtype().size();
    let tasks = new_columns.bytes_mut().chunks_mut(TASK_ENTRIES * column_size);
    let tasks = tasks.zip(new_values.bytes_mut().chunks_mut(TASK_ENTRIES * value_size));
    threads::for_each(tasks.enumerate(), |(task, (columns, values))| {
        let ends = ends.cast::<usize>();
        let first = task * TASK_ENTRIES;
        let end = nnz.min(first + TASK_ENTRIES);
        let mut row = ends.partition_point(|&start| start <= first) - 1;
        let mut entry = first;
        while entry < end {
            let from = starts[row] + entry - ends[row];
            row += 1;
            // Rows that lie one after another are copied as one.
            while ends[row] < end && starts[row] == from + ends[row] - entry {
                row += 1;
            }
            let len = ends[row].min(end) - entry;
            let copy = |old: &[u8], new: &mut [u8], size: usize| {
                new[(entry - first) * size..][..len * size]
                    .copy_from_slice(&old[from * size..][..len * size]);
            };
            copy(column_bytes, columns, column_size);
            copy(value_bytes, values, value_size);
            entry += len;
        }
        Ok(())
    })?;
    Ok([Indices::convert(&ends.view(), index_type)?, new_columns.widen(index_type)?, new_values])
}
