//! Lines of 1-based indices and a value, which Matrix Market and FROSTT share.

use ketflow_runtime::{Result, threads};
use ketflow_tensor::{DType, Element, Tensor};

use super::{Fault, Fields, Text};

/// The coordinates and values of every record, each index checked against its size in `shape`.
pub(crate) fn read<V: Element>(
    text: &Text,
    shape: &[usize],
    value: impl Fn(&mut Fields) -> Result<V, Fault> + Sync,
) -> Result<(Tensor, Tensor)> {
    let rank = shape.len();
    let mut coords = Tensor::for_overwrite(DType::I64, &[text.records(), rank])?;
    let mut values = Tensor::for_overwrite(V::DTYPE, &[text.records()])?;
    let mut places: &mut [i64] = bytemuck::cast_slice_mut(coords.bytes_mut());
    let mut numbers: &mut [V] = bytemuck::cast_slice_mut(values.bytes_mut());
    let tasks = text.chunks.iter().map(|chunk| {
        let places = places.split_off_mut(..chunk.records * rank).unwrap_or_default();
        (chunk, places, numbers.split_off_mut(..chunk.records).unwrap_or_default())
    });
    threads::for_each(tasks, |(chunk, places, numbers)| {
        text.parse(chunk, |entry, _, fields| {
            for (at, &size) in places[entry * rank..].iter_mut().zip(shape) {
                *at = fields.index(size)?;
            }
            numbers[entry] = value(fields)?;
            fields.end()
        })
    })?;
    Ok((coords, values))
}
