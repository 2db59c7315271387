//! Cutting a state that is too large for a cache into blocks, anew for each pass over it.

use std::ops::Range;

/// Whether an odd number of the bits are set.
#[inline]
pub(crate) fn is_odd(bits: u64) -> bool {
    bits.count_ones() % 2 == 1
}

/// 1 if an odd number of the bits are set, and else 0.
pub fn parity(bits: u64) -> u64 {
    u64::from(is_odd(bits))
}

/// A subspace of a state's indices, where adding is xor. Each of its cosets is a block.
///
/// No vector of the basis has the highest bit of another, and they rise.
#[derive(Clone, Default)]
pub struct Subspace(Vec<u64>);

impl Subspace {
    /// A block has 2 to this power of indices.
    pub fn dimension(&self) -> usize {
        self.0.len()
    }

    /// Makes it hold a vector.
    pub fn insert(&mut self, mut vector: u64) {
        for basis in &self.0 {
            vector ^= basis * (vector >> basis.ilog2() & 1);
        }
        if let Some(pivot) = vector.checked_ilog2() {
            self.0.iter_mut().for_each(|basis| *basis ^= vector * (*basis >> pivot & 1));
            self.0.push(vector);
            self.0.sort_unstable();
        }
    }

    /// Adds the lowest bits, whose indices are neighbours, until it has this dimension.
    pub fn grow_to(&mut self, dimension: usize) {
        let mut bit = 0;
        while self.dimension() < dimension {
            self.insert(1 << bit);
            bit += 1;
        }
    }

    /// The indices for the bits of a position: first within a block, and then of the block.
    pub fn columns(&self) -> impl Iterator<Item = u64> {
        let pivots = self.0.iter().fold(0, |pivots, basis| pivots | 1u64 << basis.ilog2());
        let others = (0..u64::BITS).map(|bit| 1 << bit).filter(move |bit| pivots & bit == 0);
        self.0.iter().copied().chain(others)
    }

    /// The position within a block of one of its vectors.
    pub fn position(&self, vector: u64) -> u64 {
        self.0.iter().enumerate().map(|(bit, basis)| (vector >> basis.ilog2() & 1) << bit).sum()
    }

    /// The mask that has the same parity on positions as `mask` has on indices.
    pub fn mask(&self, mask: u64) -> u64 {
        self.columns().enumerate().map(|(bit, column)| parity(column & mask) << bit).sum()
    }
}

/// Puts as many steps as it can into each pass, given the bits that each step flips.
///
/// A pass's blocks hold all that its steps mix. They have 2^dimension indices, or more if one step needs
/// that, and runs of 2^run_bits neighbours, or shorter ones if its first step leaves no room.
pub fn split(
    flips: &[Vec<u64>],
    dimension: usize,
    run_bits: usize,
) -> Vec<(Subspace, Range<usize>)> {
    let with = |mut subspace: Subspace, flips: &[u64]| {
        flips.iter().for_each(|&flip| subspace.insert(flip));
        subspace
    };
    let mut passes = Vec::new();
    let mut start = 0;
    while let Some(first) = flips.get(start) {
        let mut subspace = with(Subspace::default(), first);
        for bit in 0..run_bits {
            if subspace.dimension() < dimension {
                subspace.insert(1 << bit);
            }
        }
        let mut end = start + 1;
        while let Some(next) = flips.get(end)
            && let larger = with(subspace.clone(), next)
            && larger.dimension() <= dimension
        {
            subspace = larger;
            end += 1;
        }
        subspace.grow_to(dimension);
        passes.push((subspace, start..end));
        start = end;
    }
    passes
}
