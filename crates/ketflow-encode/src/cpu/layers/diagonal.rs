//! The diagonal of a quadratic phase, made a group of vectors at a time and never stored.
//!
//! Setting a bit of the index multiplies the value by that bit's gain, and each other bit's gain by
//! its coupling to that bit. A walk down the tree of indices thus takes two products for each entry.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::cpu::vector::{Planar, Planes, Real, lane};
use crate::factor::Amplitude;
use crate::plan::slot;

/// A group of 2^3 pairs of vectors takes half of the registers.
pub const GROUP_BITS: usize = 3;
pub const GROUP_LEN: usize = 1 << GROUP_BITS;
/// The most bits that one walk covers: 512 KiB, which stay in the second-level cache.
pub const BLOCK_BITS: usize = 12;

/// exp(i angle) for each slot, with a row in each lane.
#[derive(Clone, Copy)]
pub struct Units<'a, T: Real> {
    pub slots: &'a [Planes<T>],
    /// The one row whose lowest qubits are to number the lanes. Without it, each lane keeps its row.
    pub row: Option<usize>,
}

impl<T: Real> Units<'_, T> {
    /// The qubits that number the lanes. The bits of a vector's position are those above.
    #[inline(always)]
    pub fn lane_bits(self) -> usize {
        if self.row.is_some() { T::LANE_BITS } else { 0 }
    }

    #[inline(always)]
    fn get<S: Simd>(self, simd: S, slot: usize) -> Planar<S, T> {
        match self.row {
            Some(row) => Planar::splat(simd, lane(&self.slots[slot], row)),
            None => Planar::load(simd, &self.slots[slot]),
        }
    }

    /// That of two bits of a vector's position.
    #[inline(always)]
    fn coupling<S: Simd>(self, simd: S, a: usize, b: usize) -> Planar<S, T> {
        self.get(simd, slot(self.lane_bits() + a.max(b), self.lane_bits() + a.min(b)))
    }

    /// What setting a qubit multiplies each lane by, given the first `below` lane bits.
    #[inline(always)]
    fn gain<S: Simd>(self, simd: S, qubit: usize, below: usize) -> Planar<S, T> {
        let mut gain = self.get(simd, slot(qubit, qubit));
        if self.row.is_some() {
            for low in 0..below {
                gain =
                    Planar::by_lane_bit(simd, low, gain, gain * self.get(simd, slot(qubit, low)));
            }
        }
        gain
    }
}

/// The top of the tree: the first vector of the diagonal, and the gain of each bit.
#[derive(Clone, Copy)]
pub struct Root<'a, T: Real> {
    pub units: Units<'a, T>,
    value: &'a Planes<T>,
    gains: &'a [Planes<T>],
}

impl<'a, T: Real> Root<'a, T> {
    /// `memory` has one more entry than a vector's position has bits.
    #[inline(always)]
    pub fn new<S: Simd>(
        simd: S,
        units: Units<'a, T>,
        scale: f64,
        memory: &'a mut [Planes<T>],
    ) -> Self {
        let mut value = units.get(simd, 0).scaled(scale);
        if units.row.is_some() {
            for bit in 0..T::LANE_BITS {
                value = Planar::by_lane_bit(simd, bit, value, value * units.gain(simd, bit, bit));
            }
        }
        value.store(&mut memory[0]);
        for (qubit, gain) in (units.lane_bits()..).zip(&mut memory[1..]) {
            units.gain(simd, qubit, T::LANE_BITS).store(gain);
        }
        Self { units, value: &memory[0], gains: &memory[1..] }
    }
}

/// Some positions of vectors, in the order of a walk.
#[derive(Clone, Copy)]
pub struct Block {
    /// The lowest of the adjacent bits that tell the members of a group apart.
    pub group_shift: usize,
    /// The other bits that vary.
    pub walked: usize,
    /// The value of the remaining bits.
    pub fixed: usize,
}

impl Block {
    /// One of a state's blocks of 2^`bits` adjacent vectors, in groups of its lowest bits.
    #[inline(always)]
    pub fn low_first(bits: usize, number: usize) -> Self {
        let walked = (1 << bits) - GROUP_LEN;
        Self { group_shift: 0, walked, fixed: number << bits }
    }

    /// The same in groups of its highest bits.
    #[inline(always)]
    pub fn high_first(bits: usize, number: usize) -> Self {
        let group_shift = bits - GROUP_BITS;
        Self { group_shift, walked: (1 << group_shift) - 1, fixed: number << bits }
    }
}

/// A walk over one block.
pub struct Diagonal<'a, T: Real> {
    units: Units<'a, T>,
    /// The group's bits, and then the walked ones.
    bits: [u8; BLOCK_BITS],
    levels: usize,
    /// For each walked bit, the latest node that set it: its value and the gains of the bits below.
    /// The last is the block's root.
    nodes: &'a mut [Planes<T>],
    /// The couplings within a group.
    pairs: &'a [Planes<T>; 3],
    number: usize,
}

/// The workspace for a walk over so many bits.
pub fn scratch_len(bits: usize) -> usize {
    3 + (bits - GROUP_BITS + 1) * (bits + 1)
}

#[inline(always)]
fn set_bits(mut mask: usize) -> impl Iterator<Item = usize> {
    (0..mask.count_ones()).map(move |_| {
        let bit = mask.trailing_zeros();
        mask &= mask - 1;
        bit as usize
    })
}

impl<'a, T: Real> Diagonal<'a, T> {
    #[inline(always)]
    pub fn new<S: Simd>(
        simd: S,
        root: Root<'a, T>,
        block: Block,
        scratch: &'a mut [Planes<T>],
    ) -> Self {
        let units = root.units;
        let levels = block.walked.count_ones() as usize;
        let mut bits = [0; BLOCK_BITS];
        for (at, bit) in bits[..GROUP_BITS].iter_mut().enumerate() {
            *bit = (block.group_shift + at) as u8;
        }
        for (at, bit) in (GROUP_BITS..).zip(set_bits(block.walked)) {
            bits[at] = bit as u8;
        }
        let (pairs, nodes) = scratch.split_first_chunk_mut::<3>().expect("it is long enough");
        for high in 1..GROUP_BITS {
            for low in 0..high {
                let coupling = units.coupling(simd, bits[high].into(), bits[low].into());
                coupling.store(&mut pairs[high + low - 1]);
            }
        }
        let node_len = 1 + GROUP_BITS + levels;
        let top = &mut nodes[levels * node_len..][..node_len];
        top[0] = *root.value;
        for (gain, &bit) in top[1..].iter_mut().zip(&bits) {
            *gain = root.gains[usize::from(bit)];
        }
        if block.fixed != 0 {
            fix(simd, root, block.fixed, &bits, top);
        }
        Self { units, bits, levels, nodes, pairs, number: 0 }
    }

    /// The next group.
    #[inline(always)]
    pub fn next<S: Simd>(&mut self, simd: S) -> [Planar<S, T>; GROUP_LEN] {
        let node = &self.nodes[self.node_of(self.number)..][..1 + GROUP_BITS];
        let mut group = [Planar::load(simd, &node[0]); GROUP_LEN];
        let mut gains = [group[0]; GROUP_BITS];
        for bit in 0..GROUP_BITS {
            gains[bit] = Planar::load(simd, &node[1 + bit]);
        }
        // The node after this one is made now, so that nothing will wait for it.
        self.number += 1;
        if self.number < 1 << self.levels {
            self.descend(simd);
        }
        let pair = |at: usize| Planar::<S, T>::load(simd, &self.pairs[at]);
        group[1] = group[0] * gains[0];
        group[2] = group[0] * gains[1];
        group[3] = group[1] * (gains[1] * pair(0));
        let with_first = gains[2] * pair(1);
        group[4] = group[0] * gains[2];
        group[5] = group[1] * with_first;
        group[6] = group[2] * (gains[2] * pair(2));
        group[7] = group[3] * (with_first * pair(2));
        group
    }

    /// Where the node of a group starts.
    #[inline(always)]
    fn node_of(&self, number: usize) -> usize {
        (number | 1 << self.levels).trailing_zeros() as usize * (1 + GROUP_BITS + self.levels)
    }

    /// Makes the current group's node from the one without its lowest set bit.
    #[inline(always)]
    fn descend<S: Simd>(&mut self, simd: S) {
        let set = GROUP_BITS + self.number.trailing_zeros() as usize;
        let own = self.node_of(self.number);
        let parent = self.node_of(self.number & (self.number - 1));
        let (lower, parent) = self.nodes.split_at_mut(parent);
        let node = &mut lower[own..][..1 + set];
        let parent = &parent[..2 + set];
        (Planar::<S, T>::load(simd, &parent[0]) * Planar::load(simd, &parent[1 + set]))
            .store(&mut node[0]);
        for at in 0..set {
            let coupling = self.units.coupling(simd, self.bits[set].into(), self.bits[at].into());
            (Planar::load(simd, &parent[1 + at]) * coupling).store(&mut node[1 + at]);
        }
    }
}

/// Moves a node of `bits` from the root to where the bits of `fixed` are set.
#[simd]
fn fix<S: Simd, T: Real>(
    simd: S,
    root: Root<T>,
    fixed: usize,
    bits: &[u8],
    node: &mut [Planes<T>],
) {
    for high in set_bits(fixed) {
        let mut gain = Planar::<S, T>::load(simd, &root.gains[high]);
        for low in set_bits(fixed & ((1 << high) - 1)) {
            gain = gain * root.units.coupling(simd, high, low);
        }
        (Planar::load(simd, &node[0]) * gain).store(&mut node[0]);
        for (gain, &bit) in node[1..].iter_mut().zip(bits) {
            (Planar::load(simd, gain) * root.units.coupling(simd, high, bit.into())).store(gain);
        }
    }
}
