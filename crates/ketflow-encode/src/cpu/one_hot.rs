//! The one-hot stage: a fill and one store.

use std::ops::Range;

use ketflow_runtime::Result;
use ketflow_tensor::{DType, Element, TensorView, with_element};

use super::batch::Batch;
use super::fill;
use super::rows::native;
use super::vector::Real;
use crate::fault::exact_limit;
use crate::{Plan, Start};

pub fn run<T: Real>(batch: &Batch, states: &mut [T]) -> Result<()> {
    let state_len = batch.state_len();
    let rows = batch.rows_per_task::<T>();
    batch.for_each_task(rows, states.chunks_mut(rows * state_len), |first, states| {
        fill(bytemuck::cast_slice_mut(states))?;
        let rows = first..first + states.len() / state_len;
        let indices = basis_indices(batch.plan, batch.rows, rows.clone())?;
        for ((row, index), state) in rows.zip(indices).zip(states.chunks_mut(state_len)) {
            match index {
                Some(index) => state[2 * index as usize] = T::from_f64(1.0),
                None => batch.reject(row),
            }
        }
        Ok(())
    })
}

/// For a one-hot plan, the index of each row's 1, or None if the row names no valid one.
pub fn basis_indices(
    plan: &Plan,
    view: &TensorView,
    rows: Range<usize>,
) -> Result<Vec<Option<u64>>> {
    let range = rows.start * plan.width..rows.end * plan.width;
    if plan.start != (Start::OneHot { bits: true }) {
        return whole_numbers(view, range, plan.qubits);
    }
    Ok(with_element!(view.dtype(), E => {
        let from_bits = |row: &[E]| {
            row.iter().enumerate().try_fold(0, |index, (qubit, &bit)| {
                whole_number(bit).filter(|bit| *bit < 2).map(|bit| index | bit << plan.bit(qubit))
            })
        };
        native::<E>(view, range)?.chunks_exact(plan.width).map(from_bits).collect()
    }))
}

/// A range of a view's elements, each None unless it is a whole number of up to so many bits.
pub fn whole_numbers(
    view: &TensorView,
    range: Range<usize>,
    bits: usize,
) -> Result<Vec<Option<u64>>> {
    Ok(with_element!(view.dtype(), E => {
        let checked = |&value: &E| whole_number(value).filter(|number| number >> bits == 0);
        native::<E>(view, range)?.iter().map(checked).collect()
    }))
}

/// The value, if it is known to be exactly this whole number. Negative ones are None or huge.
#[inline(always)]
fn whole_number<E: Element>(value: E) -> Option<u64> {
    if matches!(E::DTYPE, DType::I64 | DType::U64) {
        return Some(bytemuck::pod_read_unaligned(bytemuck::bytes_of(&value)));
    }
    let float = value.to_f64();
    let number = float as u64;
    (number as f64 == float && exact_limit(E::DTYPE).is_none_or(|limit| number < limit))
        .then_some(number)
}
