//! Linear algebra on the bits of an index, where adding is xor.

use super::lanes::is_odd;

/// A linear map of indices.
pub struct LinearMap {
    /// The image of each bit.
    columns: Vec<usize>,
    /// The image of each value of the lowest bits.
    pub low: Vec<usize>,
}

impl LinearMap {
    pub const LOW_BITS: usize = 7;

    pub fn new(columns: Vec<usize>) -> Self {
        let mut low = vec![0];
        for column in columns.iter().take(Self::LOW_BITS) {
            for at in 0..low.len() {
                low.push(low[at] ^ column);
            }
        }
        Self { columns, low }
    }

    /// The map to the index whose bits are the parities of these masks.
    pub fn of_parities(masks: impl Iterator<Item = u64>) -> Self {
        let mut columns = Vec::new();
        for (bit, mask) in masks.enumerate() {
            columns.resize(columns.len().max((u64::BITS - mask.leading_zeros()) as usize), 0);
            for (from, column) in columns.iter_mut().enumerate() {
                *column |= ((mask >> from & 1) as usize) << bit;
            }
        }
        Self::new(columns)
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> usize {
        let mut image = self.low[index & (self.low.len() - 1)];
        let mut high = index >> Self::LOW_BITS;
        while high != 0 {
            image ^=
                self.columns.get(Self::LOW_BITS + high.trailing_zeros() as usize).unwrap_or(&0);
            high &= high - 1;
        }
        image
    }
}

/// A subspace of the numbers of a state's chunks. Each of its cosets is a block.
///
/// No vector of the basis has the highest bit of another, and they rise.
#[derive(Clone, Default)]
pub struct Subspace(Vec<u64>);

impl Subspace {
    pub fn dimension(&self) -> usize {
        self.0.len()
    }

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

    /// Adds the lowest bits, whose chunks are neighbours, until it has this dimension.
    pub fn grow_to(&mut self, dimension: usize) {
        let mut bit = 0;
        while self.dimension() < dimension {
            self.insert(1 << bit);
            bit += 1;
        }
    }

    /// The chunks' numbers for the bits of a position: first within a block, and then of the block.
    fn columns(&self) -> impl Iterator<Item = u64> {
        let pivots = self.0.iter().fold(0, |pivots, basis| pivots | 1u64 << basis.ilog2());
        let others = (0..u64::BITS).map(|bit| 1 << bit).filter(move |bit| pivots & bit == 0);
        self.0.iter().copied().chain(others)
    }

    /// The position within a block of one of its vectors.
    pub fn position(&self, vector: u64) -> u64 {
        self.0.iter().enumerate().map(|(bit, basis)| (vector >> basis.ilog2() & 1) << bit).sum()
    }

    /// The mask that has the same parity on positions as `mask` has on numbers.
    pub fn mask(&self, mask: u64) -> u64 {
        self.columns()
            .enumerate()
            .map(|(bit, column)| u64::from(is_odd(column & mask)) << bit)
            .sum()
    }

    /// Deals the chunks to blocks, each with its number.
    pub fn blocks<C>(&self, chunks: impl Iterator<Item = C>) -> Vec<Vec<(usize, C)>> {
        let mut chunks = Vec::from_iter(chunks.map(Some));
        let number = LinearMap::new(
            self.columns()
                .take(chunks.len().ilog2() as usize)
                .map(|column| column as usize)
                .collect(),
        );
        let blocks = 0..chunks.len() >> self.dimension();
        let mut take = |position| {
            let number = number.get(position);
            (number, chunks[number].take().expect("the blocks are disjoint"))
        };
        blocks
            .map(|block| {
                (block << self.dimension()..(block + 1) << self.dimension())
                    .map(&mut take)
                    .collect()
            })
            .collect()
    }
}
