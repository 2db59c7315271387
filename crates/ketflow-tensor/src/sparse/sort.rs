//! Sorting entries by their places, which are packed into keys for that.

use ketflow_runtime::{Result, threads};

use super::radix::{self, bits_for};
use super::ranks::with_rank;
use super::{SparseTensor, TASK_ENTRIES};
use crate::{DType, Tensor};

/// A key is an int64 that is not negative.
const KEY_BITS: u32 = 63;

/// Some bits of one axis' coordinate.
#[derive(Clone, Copy)]
struct Digit {
    axis: usize,
    shift: u32,
    bits: u32,
}

/// What a key holds of one axis' coordinate: `(coordinate >> shift & mask) << position`.
#[derive(Clone, Copy, Default)]
struct Field {
    shift: u32,
    mask: i64,
    position: u32,
}

/// The field of each axis, in keys of digits from different axes, the first lowest.
fn fields(digits: &[Digit], rank: usize) -> Vec<Field> {
    let mut fields = vec![Field::default(); rank];
    let mut position = 0;
    for &Digit { axis, shift, bits } in digits {
        fields[axis] = Field { shift, mask: !(-1 << bits), position };
        position += bits;
    }
    fields
}

fn total_bits(digits: &[Digit]) -> u32 {
    digits.iter().map(|digit| digit.bits).sum()
}

/// Sorted entries whose places are still packed, with a digit for each axis.
pub(super) struct Packed {
    pub keys: Tensor,
    pub values: Tensor,
    digits: Vec<Digit>,
}

impl Packed {
    /// How many of a key's lowest bits are the coordinate on the fastest axis.
    pub fn fastest_bits(&self) -> u32 {
        self.digits[0].bits
    }

    /// The entries, given the tensor that they came from and the axes that they were sorted by.
    pub fn into_tensor(self, unsorted: &SparseTensor, axes: &[usize]) -> Result<SparseTensor> {
        let coords = coords_of(self.keys.cast(), &self.digits)?;
        Ok(unsorted.derived(unsorted.shape.clone(), coords, self.values, Some(axes.to_vec())))
    }
}

impl SparseTensor {
    /// The entries sorted by `axes`, the slowest first. Those that tie keep their order.
    pub fn reorder(&self, axes: &[usize]) -> Result<Self> {
        self.check_axes(axes)?;
        if self.order().is_some_and(|order| order.starts_with(axes)) {
            return Ok(self.clone());
        }
        if let Some(packed) = self.sort_packed(axes)? {
            return packed.into_tensor(self, axes);
        }
        Ok(Self { order: Some(axes.to_vec()), ..self.sort_in_rounds(self.unsorted(axes))? })
    }

    /// None if the entries need no sorting, or a place does not fit a key.
    pub(super) fn sort_packed(&self, axes: &[usize]) -> Result<Option<Packed>> {
        let unsorted = self.unsorted(axes);
        let others = (0..self.shape.len()).filter(|axis| !axes.contains(axis));
        let whole = |axis| Digit { axis, shift: 0, bits: bits_for(self.shape[axis]) };
        let digits = Vec::from_iter(axes.iter().copied().chain(others).rev().map(whole));
        if unsorted.is_empty() || total_bits(&digits) > KEY_BITS {
            return Ok(None);
        }
        let bits = total_bits(&digits[..digits.len() - unsorted.len()])..total_bits(&digits);
        let (keys, values) = radix::sort(&self.key_writer(&digits), &self.values, bits)?;
        Ok(Some(Packed { keys, values, digits }))
    }

    /// Places that do not fit a key are sorted in several rounds, from their lowest bits up.
    fn sort_in_rounds(&self, axes: &[usize]) -> Result<Self> {
        let mut sorted = self.clone();
        for digits in self.rounds(axes) {
            let mut positions = Tensor::for_overwrite(DType::I64, &[self.nnz()])?;
            positions.cast_mut::<usize>().iter_mut().zip(0..).for_each(|(at, entry)| *at = entry);
            let bits = 0..total_bits(&digits);
            let (_, entries) = radix::sort(&sorted.key_writer(&digits), &positions, bits)?;
            sorted = sorted.pick(entries.cast())?;
        }
        Ok(sorted)
    }

    /// The first few of `axes`: entries that agree on those are in order already.
    fn unsorted<'a>(&self, axes: &'a [usize]) -> &'a [usize] {
        let is_enough = |count: &usize| {
            let (first, rest) = axes.split_at(*count);
            let known =
                self.order().unwrap_or_default().iter().filter(|axis| !first.contains(axis));
            known.take(rest.len()).eq(rest)
        };
        &axes[..(0..axes.len()).find(is_enough).unwrap_or(axes.len())]
    }

    /// Writes the keys of the entries from a number on.
    fn key_writer(&self, digits: &[Digit]) -> impl Fn(usize, &mut [u64]) + Sync {
        let rank = self.shape.len();
        let fields = fields(digits, rank);
        move |first, keys| {
            let places = &self.coords()[first * rank..];
            with_rank!(rank => {
                let fields = &fields[..rank];
                for (key, place) in keys.iter_mut().zip(places.chunks_exact(rank)) {
                    *key = place.iter().zip(fields).fold(0, |key, (at, field)| {
                        key | ((at >> field.shift & field.mask) << field.position) as u64
                    });
                }
            });
        }
    }

    /// The coordinates on `axes` cut into keys, each with its lowest digit first.
    fn rounds(&self, axes: &[usize]) -> Vec<Vec<Digit>> {
        let mut rounds: Vec<Vec<Digit>> = Vec::new();
        let mut used = 0;
        for &axis in axes.iter().rev() {
            let end = bits_for(self.shape[axis]);
            let mut shift = 0;
            while shift < end {
                if used % KEY_BITS == 0 {
                    rounds.push(Vec::new());
                }
                let bits = (KEY_BITS - used % KEY_BITS).min(end - shift);
                rounds[(used / KEY_BITS) as usize].push(Digit { axis, shift, bits });
                shift += bits;
                used += bits;
            }
        }
        rounds
    }
}

/// The places that `keys` stand for, given a digit for each axis.
fn coords_of(keys: &[i64], digits: &[Digit]) -> Result<Tensor> {
    let rank = digits.len();
    let mut coords = Tensor::for_overwrite(DType::I64, &[keys.len(), rank])?;
    let fields = fields(digits, rank);
    let places = coords.cast_mut::<i64>().chunks_mut(TASK_ENTRIES * rank);
    threads::for_each(keys.chunks(TASK_ENTRIES).zip(places), |(keys, places)| {
        with_rank!(rank => {
            let fields = &fields[..rank];
            for (key, place) in keys.iter().zip(places.chunks_exact_mut(rank)) {
                for (at, field) in place.iter_mut().zip(fields) {
                    *at = key >> field.position & field.mask;
                }
            }
        });
        Ok(())
    })?;
    Ok(coords)
}
