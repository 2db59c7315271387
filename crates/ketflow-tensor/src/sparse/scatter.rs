//! Storing unsorted entries in a dense tensor, without sorting any but the duplicates.

use bytemuck::Pod;
use ketflow_runtime::{Result, interrupt, steps};

use super::group::sum;
use super::radix::{self, bits_for};
use super::ranks::with_rank;
use super::select::{MASK_ENTRIES, for_each_bit, mask};
use super::{SparseTensor, TASK_ENTRIES, flat_index};
use crate::dtype::with_bytes;
use crate::{Element, Tensor, with_element};

/// The entries that found their element taken.
#[derive(Default)]
struct Duplicates {
    offsets: Vec<u64>,
    entries: Vec<u64>,
}

impl SparseTensor {
    /// Stores the sums of the entries among the elements from number `first` on, which are all 0.
    pub(super) fn scatter(&self, first: usize, elements: &mut [u8]) -> Result<()> {
        let duplicates = with_bytes!(self.dtype(), V => {
            self.store_first::<V>(first, bytemuck::cast_slice_mut(elements))
        })?;
        if duplicates.entries.is_empty() {
            return Ok(());
        }
        let entries = Tensor::from_slice(&duplicates.entries, &[duplicates.entries.len()])?;
        let bits = 0..bits_for(elements.len() / self.dtype().size());
        let write_keys = |first: usize, keys: &mut [u64]| {
            keys.copy_from_slice(&duplicates.offsets[first..][..keys.len()]);
        };
        let (offsets, entries) = radix::sort(&write_keys, &entries, bits)?;
        with_element!(self.dtype(), E => {
            self.add::<E>(offsets.cast(), entries.cast(), bytemuck::cast_slice_mut(elements))
        })
    }

    /// Stores the first value at each place that is not 0.
    fn store_first<V: Pod + Default + Eq>(
        &self,
        first: usize,
        elements: &mut [V],
    ) -> Result<Duplicates> {
        let values = self.values.cast::<V>();
        let mut duplicates = Duplicates::default();
        let mut offsets = [0; MASK_ENTRIES];
        for block in steps(0..self.nnz(), MASK_ENTRIES) {
            if block.start % TASK_ENTRIES == 0 {
                interrupt::poll()?;
            }
            let offsets = &mut offsets[..block.len()];
            for_each_bit(self.locate(block.start, first, elements.len(), offsets), |bit| {
                let element = &mut elements[offsets[bit]];
                if *element == V::default() {
                    *element = values[block.start + bit];
                } else {
                    duplicates.offsets.push(offsets[bit] as u64);
                    duplicates.entries.push((block.start + bit) as u64);
                }
            });
        }
        Ok(duplicates)
    }

    /// Writes where the entries from `entry` on lie among `count` elements from number `first` on.
    ///
    /// Gives the mask of those that do.
    fn locate(&self, entry: usize, first: usize, count: usize, offsets: &mut [usize]) -> u64 {
        let shape = &self.shape[..];
        let rank = shape.len();
        let coords = &self.coords()[entry * rank..];
        with_rank!(rank => {
            for (offset, place) in offsets.iter_mut().zip(coords.chunks_exact(rank)) {
                *offset = flat_index(place, shape).wrapping_sub(first);
            }
            mask(offsets.iter().map(|&offset| offset < count))
        })
    }

    /// Adds entries to the elements at their offsets, which are sorted.
    fn add<E: Element>(
        &self,
        offsets: &[usize],
        mut entries: &[usize],
        elements: &mut [E],
    ) -> Result<()> {
        let values = self.values.cast::<E>();
        let mut terms = Vec::new();
        for offsets in offsets.chunk_by(usize::eq) {
            let entries = entries.split_off(..offsets.len()).unwrap_or_default();
            let element = &mut elements[offsets[0]];
            terms.clear();
            terms.push(*element);
            terms.extend(entries.iter().map(|&entry| values[entry]));
            *element = sum(&terms).ok_or_else(|| self.overflow(entries[0]))?;
        }
        Ok(())
    }
}
