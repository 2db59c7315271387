//! A stable radix sort of keys, which takes each one's value along.
//!
//! Each task first sorts a stretch of the entries into buckets by their highest bits. Then each
//! gathers one bucket from all stretches, and finishes it. So every scatter stays in the cache.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use ketflow_runtime::{Result, interrupt, memory, threads};

use super::{TASK_ENTRIES, with_bytes};
use crate::{Buffer, Tensor};

/// A bucket has about `2^BUCKET_BITS` entries, if their keys are spread evenly.
const BUCKET_BITS: u32 = 14;
/// More counts than `2^MOST_BITS` would not stay in the first-level cache.
const MOST_BITS: u32 = 11;
/// Fewer entries than this are sorted by comparison.
const FEW_ENTRIES: usize = 48;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Entry<V> {
    key: u64,
    value: V,
}

/// The bits that it takes to tell `count` things apart.
pub(super) fn bits_for(count: usize) -> u32 {
    usize::BITS - count.saturating_sub(1).leading_zeros()
}

/// Sorts `keys`, which are below `2^bits.end`, by `bits`. Gives `values` in their new order.
pub(super) fn sort(keys: &mut [u64], values: &Tensor, bits: Range<u32>) -> Result<Tensor> {
    let mut sorted = Tensor::for_overwrite(values.dtype(), values.shape())?;
    with_bytes!(values.dtype(), V => sort_into::<V>(keys, values.cast(), bits, sorted.cast_mut()))?;
    Ok(sorted)
}

fn sort_into<V: Pod + Send + Sync>(
    mut keys: &mut [u64],
    values: &[V],
    bits: Range<u32>,
    mut sorted: &mut [V],
) -> Result<()> {
    let width = if keys.len() > TASK_ENTRIES { bits_for(keys.len()) - BUCKET_BITS } else { 0 };
    let highest = bits.end - width.min(MOST_BITS).min(bits.len() as u32)..bits.end;
    let mut buffer = Buffer::of::<Entry<V>>(keys.len())?;
    let stretches = buffer.as_mut_slice().chunks_mut(TASK_ENTRIES);
    let tasks = keys.chunks(TASK_ENTRIES).zip(values.chunks(TASK_ENTRIES)).zip(stretches);
    let stretches = threads::map(tasks, |((keys, values), stretch)| {
        // This brings the stretch into the cache faster than scattered stores would.
        bytemuck::fill_zeroes(stretch);
        let entries = keys.iter().zip(values).map(|(&key, &value)| Entry { key, value });
        Ok((scatter(entries, highest.clone(), stretch), &*stretch))
    })?;
    let tasks = (0..1 << highest.len()).map(|bucket| {
        let parts =
            stretches.iter().map(|(ends, stretch)| &stretch[ends[bucket]..ends[bucket + 1]]);
        let parts = Vec::from_iter(parts);
        let len = parts.iter().map(|part| part.len()).sum();
        let keys = keys.split_off_mut(..len).unwrap_or_default();
        (parts, keys, sorted.split_off_mut(..len).unwrap_or_default())
    });
    threads::for_each(tasks, |(parts, keys, values)| {
        memory::require(2 * (keys.len() * size_of::<Entry<V>>()) as u128, "use fewer entries")?;
        let mut entries = parts.concat();
        let mut spare = entries.clone();
        finish(&mut entries, &mut spare, bits.start..highest.start)?;
        for ((key, value), entry) in keys.iter_mut().zip(values).zip(entries) {
            *key = entry.key;
            *value = entry.value;
        }
        Ok(())
    })
}

/// Sorts entries that agree above `bits`: by the highest of those in two passes, and then the ties.
fn finish<V: Pod>(
    entries: &mut [Entry<V>],
    spare: &mut [Entry<V>],
    bits: Range<u32>,
) -> Result<()> {
    if bits.is_empty() {
        return Ok(());
    }
    if entries.len() < FEW_ENTRIES {
        entries.sort_by_key(|entry| entry.key >> bits.start);
        return Ok(());
    }
    interrupt::poll()?;
    let spare = &mut spare[..entries.len()];
    let most = MOST_BITS.min(bits_for(entries.len()));
    if bits.len() as u32 <= most {
        scatter(entries.iter().copied(), bits, spare);
        entries.copy_from_slice(spare);
        return Ok(());
    }
    let lowest = bits.end.saturating_sub(2 * most).max(bits.start);
    let middle = lowest.midpoint(bits.end);
    scatter(entries.iter().copied(), lowest..middle, spare);
    scatter(spare.iter().copied(), middle..bits.end, entries);
    if lowest > bits.start {
        let ties = entries.chunk_by_mut(|left, right| left.key >> lowest == right.key >> lowest);
        for tied in ties.filter(|tied| tied.len() > 1) {
            finish(tied, spare, bits.start..lowest)?;
        }
    }
    Ok(())
}

/// A counting sort by `bits`. Gives where each of their values starts, and then the end.
fn scatter<V: Pod>(
    entries: impl Iterator<Item = Entry<V>> + Clone,
    bits: Range<u32>,
    sorted: &mut [Entry<V>],
) -> Vec<usize> {
    if bits.is_empty() {
        sorted.iter_mut().zip(entries).for_each(|(place, entry)| *place = entry);
        return vec![0, sorted.len()];
    }
    let buckets = 1 << bits.len();
    let bucket = |entry: &Entry<V>| (entry.key >> bits.start) as usize & (buckets - 1);
    let mut ends = vec![0; buckets + 1];
    let next = &mut ends[1..];
    entries.clone().for_each(|entry| next[bucket(&entry)] += 1);
    counts_to_starts(next);
    entries.for_each(|entry| {
        let slot = &mut next[bucket(&entry)];
        sorted[*slot] = entry;
        *slot += 1;
    });
    ends
}

/// Replaces each count by the sum of those before it.
pub(super) fn counts_to_starts(counts: &mut [usize]) {
    let mut start = 0;
    for count in counts {
        start += std::mem::replace(count, start);
    }
}
