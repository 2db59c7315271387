//! Shuffling that takes next to no memory and can start anywhere.
//!
//! Stored checkpoints depend on every value that this file gives.

use std::ops::Range;

const ROUNDS: u64 = 8;

/// Folds a value into a key, with the finaliser of SplitMix64.
pub fn mix(key: u64, value: u64) -> u64 {
    let bits = (key.rotate_left(29) ^ value).wrapping_add(0x9E37_79B9_7F4A_7C15);
    let bits = (bits ^ bits >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let bits = (bits ^ bits >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    bits ^ bits >> 31
}

/// The item at `position` in the permutation of `0..len` that `key` picks.
///
/// A Feistel network permutes a power of four, and is applied again until it lands below `len`.
pub fn permuted(key: u64, len: usize, position: usize) -> usize {
    let half = half_bits(len);
    let step = |item| network(half, item, |round, low| scramble(key, round, low));
    let mut item = step(position);
    while item >= len {
        item = step(item);
    }
    item
}

/// A permutation that is asked for many of its items.
pub struct Permutation {
    key: u64,
    len: usize,
    /// What each round makes of every half. Empty if that is too much to keep.
    table: Vec<u16>,
}

impl Permutation {
    pub fn new(key: u64, len: usize) -> Self {
        let half = half_bits(len);
        let halves = if half <= u16::BITS { 1 << half } else { 0 };
        let of_round = |round| (0..halves).map(move |low| scramble(key, round, low) as u16);
        Self { key, len, table: (0..ROUNDS).flat_map(of_round).collect() }
    }

    /// [`permuted`] for each position. No step waits for the one before, so the processor overlaps them.
    pub fn items(&self, positions: Range<usize>) -> Vec<usize> {
        let &Self { key, len, ref table } = self;
        if table.is_empty() {
            return positions.map(|position| permuted(key, len, position)).collect();
        }
        let half = half_bits(len);
        let look_up = |round: u64, low: u64| table[(round << half | low) as usize].into();
        let mut items: Vec<_> = positions.collect();
        let mut open: Vec<_> = (0..items.len()).collect();
        while !open.is_empty() {
            let mut left = 0;
            for turn in 0..open.len() {
                let at = open[turn];
                items[at] = network(half, items[at], look_up);
                open[left] = at;
                left += usize::from(items[at] >= len);
            }
            open.truncate(left);
        }
        items
    }
}

fn half_bits(len: usize) -> u32 {
    // Narrower halves would favour some orders.
    (usize::BITS - len.leading_zeros()).div_ceil(2).max(3)
}

fn scramble(key: u64, round: u64, low: u64) -> u64 {
    mix(key, round << 32 | low)
}

fn network(half: u32, item: usize, scramble: impl Fn(u64, u64) -> u64) -> usize {
    let mask = (1 << half) - 1;
    let item = item as u64;
    let (high, low) = (0..ROUNDS).fold((item >> half, item & mask), |(high, low), round| {
        (low, high ^ scramble(round, low) & mask)
    });
    (high << half | low) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_changes_no_item() {
        for len in [1, 64, 1000, 550_000, (1 << 32) - 1, 1 << 32] {
            let positions = len / 2..len.min(len / 2 + 100);
            let direct = positions.clone().map(|position| permuted(7, len, position));
            assert!(direct.eq(Permutation::new(7, len).items(positions)));
        }
    }
}
