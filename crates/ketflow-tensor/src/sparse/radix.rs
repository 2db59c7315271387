//! A stable radix sort of keys, which takes each one's value along.
//!
//! Each task first sorts a stretch of the entries into buckets by their highest bits. Then each
//! gathers one bucket from all stretches, and finishes it. So every scatter stays in the cache.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use ketflow_runtime::{Result, interrupt, memory, threads};

use super::TASK_ENTRIES;
use crate::dtype::with_bytes;
use crate::{Buffer, DType, Tensor};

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

/// Writes the keys of the entries from a number on.
type WriteKeys<'a> = &'a (dyn Fn(usize, &mut [u64]) + Sync);

/// The keys, which are below `2^bits.end`, sorted by `bits`, and `values` in the same order.
pub(super) fn sort(
    write_keys: WriteKeys,
    values: &Tensor,
    bits: Range<u32>,
) -> Result<(Tensor, Tensor)> {
    let mut keys = Tensor::for_overwrite(DType::I64, values.shape())?;
    let mut sorted = Tensor::for_overwrite(values.dtype(), values.shape())?;
    with_bytes!(values.dtype(), V => {
        sort_into::<V>(write_keys, values.cast(), bits, keys.cast_mut(), sorted.cast_mut())
    })?;
    Ok((keys, sorted))
}

fn sort_into<V: Pod + Send + Sync>(
    write_keys: WriteKeys,
    values: &[V],
    bits: Range<u32>,
    mut keys: &mut [u64],
    mut sorted: &mut [V],
) -> Result<()> {
    let width = if keys.len() > TASK_ENTRIES { bits_for(keys.len()) - BUCKET_BITS } else { 0 };
    let highest = bits.end - width.min(MOST_BITS).min(bits.len() as u32)..bits.end;
    let mut buffer = Buffer::of::<Entry<V>>(keys.len())?;
    let stretches = buffer.as_mut_slice().chunks_mut(TASK_ENTRIES);
    let tasks = values.chunks(TASK_ENTRIES).zip(stretches).enumerate();
    let stretches = threads::map(tasks, |(task, (values, stretch))| {
        let mut keys = Buffer::of::<u64>(values.len())?;
        let keys = keys.as_mut_slice();
        write_keys(task * TASK_ENTRIES, keys);
        // This brings the stretch into the cache faster than scattered stores would.
        bytemuck::fill_zeroes(stretch);
        let entries = keys.iter().zip(values).map(|(&key, &value)| Entry { key, value });
        let ends =
            scatter([entries].into_iter(), highest.clone(), |slot, entry| stretch[slot] = entry);
        Ok((ends, &*stretch))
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
        let bits = bits.start..highest.start;
        if bits.len() as u32 <= pass_bits(keys.len()) {
            // This brings them into the cache faster than scattered stores would.
            keys.fill(0);
            bytemuck::fill_zeroes(values);
            scatter(parts.iter().map(|part| part.iter().copied()), bits, move |slot, entry| {
                keys[slot] = entry.key;
                values[slot] = entry.value;
            });
            return Ok(());
        }
        memory::require(2 * (keys.len() * size_of::<Entry<V>>()) as u128, "use fewer entries")?;
        let mut entries = parts.concat();
        let mut spare = entries.clone();
        finish(&mut entries, &mut spare, bits)?;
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
    let most = pass_bits(entries.len());
    if bits.len() as u32 <= most {
        pass(entries, bits, spare);
        entries.copy_from_slice(spare);
        return Ok(());
    }
    let lowest = bits.end.saturating_sub(2 * most).max(bits.start);
    let middle = lowest.midpoint(bits.end);
    pass(entries, lowest..middle, spare);
    pass(spare, middle..bits.end, entries);
    if lowest > bits.start {
        let ties = entries.chunk_by_mut(|left, right| left.key >> lowest == right.key >> lowest);
        for tied in ties.filter(|tied| tied.len() > 1) {
            finish(tied, spare, bits.start..lowest)?;
        }
    }
    Ok(())
}

/// The most bits that one pass sorts so many entries by.
fn pass_bits(count: usize) -> u32 {
    MOST_BITS.min(bits_for(count))
}

fn pass<V: Pod>(entries: &[Entry<V>], bits: Range<u32>, sorted: &mut [Entry<V>]) {
    scatter([entries.iter().copied()].into_iter(), bits, |slot, entry| sorted[slot] = entry);
}

/// A counting sort by `bits`, which gives `put` each entry of the parts with its new position.
///
/// Gives where each value of the bits starts, and then the end.
#[inline(always)]
fn scatter<V: Pod>(
    parts: impl Iterator<Item: Iterator<Item = Entry<V>>> + Clone,
    bits: Range<u32>,
    mut put: impl FnMut(usize, Entry<V>),
) -> Vec<usize> {
    if bits.is_empty() {
        let mut count = 0;
        parts.flatten().for_each(|entry| {
            put(count, entry);
            count += 1;
        });
        return vec![0, count];
    }
    let buckets = 1 << bits.len();
    let bucket = |entry: &Entry<V>| (entry.key >> bits.start) as usize & (buckets - 1);
    let mut ends = vec![0; buckets + 1];
    let next = &mut ends[1..];
    for part in parts.clone() {
        for entry in part {
            next[bucket(&entry)] += 1;
        }
    }
    counts_to_starts(next);
    for part in parts {
        for entry in part {
            let slot = next[bucket(&entry)];
            next[bucket(&entry)] = slot + 1;
            put(slot, entry);
        }
    }
    ends
}

/// Replaces each count by the sum of those before it.
pub(super) fn counts_to_starts(counts: &mut [usize]) {
    let mut start = 0;
    for count in counts {
        start += std::mem::replace(count, start);
    }
}
