//! What the lanes of a state's vectors stand for.

use std::marker::PhantomData;

use fearless_simd::prelude::*;
use fearless_simd::u8x64;
use ketflow_tensor::Complex;

use crate::cpu::vector::{LANES_WITH_BIT, Planar, Planes, Real, lane, shuffles_whole_vectors};
use crate::passes::is_odd;
use crate::{Factor, factor};

/// Some rows of a batch, or a block of one row's state.
#[derive(Clone, Copy)]
pub struct Lanes<'a, T: Real> {
    /// exp(i t) for each angle, with a row in each lane.
    pub units: &'a [Planes<T>],
    /// The number of the first row in the batch, and how many there are.
    pub first: usize,
    pub count: usize,
    /// The lane of `units` with the one row whose lowest bits the state's lanes are.
    pub row: Option<usize>,
    /// The index of the block's first amplitude.
    pub base: u64,
}

impl<T: Real> Lanes<'_, T> {
    /// How many bits of an index are its lane.
    #[inline(always)]
    pub fn bits(self) -> usize {
        if self.row.is_some() { T::LANE_BITS } else { 0 }
    }

    /// For block `number` of a state that is cut into blocks of `len` vectors.
    pub fn in_block(self, number: usize, len: usize) -> Self {
        Self { base: ((number * len) as u64) << self.bits(), ..self }
    }

    #[inline(always)]
    pub fn unit<S: Simd>(self, simd: S, angle: usize) -> Planar<S, T> {
        match self.row {
            Some(row) => Planar::splat(simd, lane(&self.units[angle], row)),
            None => Planar::load(simd, &self.units[angle]),
        }
    }

    /// What a run of gates makes of |0>, or of |1>.
    #[inline(always)]
    pub fn column<S: Simd>(self, simd: S, factors: &[Factor], bit: usize) -> [Planar<S, T>; 2] {
        let mut qubit = [Planar::splat(simd, Complex::new(T::default(), T::default())); 2];
        qubit[bit] = Planar::real(simd, 1.0);
        factor::apply(
            factors,
            qubit,
            #[inline(always)]
            |angle| self.unit(simd, angle),
        )
    }

    /// A bit for each lane of the block's first vector whose index has an odd number of `mask`'s bits.
    #[inline(always)]
    pub fn odd(self, mask: u64) -> u64 {
        let mut lanes = if is_odd(mask & self.base) { u64::MAX } else { 0 };
        for (bit, with_bit) in LANES_WITH_BIT[..self.bits()].iter().enumerate() {
            lanes ^= with_bit * (mask >> bit & 1);
        }
        lanes
    }

    /// `vector`, with the other sign in the [odd](Self::odd) lanes.
    #[inline(always)]
    pub fn signed<S: Simd>(self, simd: S, mask: u64, vector: T::Vector<S>) -> T::Vector<S> {
        <T::Vector<S> as SimdBase<S>>::Mask::from_bitmask(simd, self.odd(mask))
            .select(-vector, vector)
    }
}

/// Adds up the blocks' shares of a number, in order, into the lanes of the rows.
#[inline(always)]
pub fn total<'s, T: Real>(
    lanes: Lanes<T>,
    mut shares: impl Iterator<Item = &'s T::Lanes>,
    out: &mut T::Lanes,
) {
    match lanes.row {
        Some(row) => {
            out.as_mut()[row] =
                T::from_f64(shares.flat_map(AsRef::as_ref).map(|share| share.to_f64()).sum())
        }
        None => *out = *shares.next().expect("such a state is one block"),
    }
}

/// Flipping some bits of the index: of a vector's position, and of the lanes within it.
#[derive(Clone, Copy)]
pub struct Flip<S: Simd, T> {
    pub vectors: usize,
    /// The bits of a byte's position that it flips.
    bytes: usize,
    indices: u8x64<S>,
    real: PhantomData<T>,
}

impl<S: Simd, T: Real> Flip<S, T> {
    /// Otherwise its quarters are moved apart.
    const IS_WHOLE: bool = shuffles_whole_vectors::<S>();

    #[inline(always)]
    pub fn new(simd: S, lanes: Lanes<T>, bits: u64) -> Self {
        let bytes = (bits as usize & ((1 << lanes.bits()) - 1)) * size_of::<T>();
        let positions = u8x64::load_array(simd, std::array::from_fn(|at| at as u8));
        let indices = (positions ^ bytes as u8) & if Self::IS_WHOLE { 63 } else { 15 };
        Self { vectors: (bits >> lanes.bits()) as usize, bytes, indices, real: PhantomData }
    }

    #[inline(always)]
    pub fn lanes(self, vector: Planar<S, T>) -> Planar<S, T> {
        if self.bytes == 0 {
            vector
        } else {
            Planar { re: self.shuffle(vector.re), im: self.shuffle(vector.im) }
        }
    }

    #[inline(always)]
    fn shuffle(self, vector: T::Vector<S>) -> T::Vector<S> {
        if Self::IS_WHOLE {
            return Bytes::from_bytes(vector.to_bytes().swizzle_dyn(self.indices));
        }
        let quarters: [[u8; 16]; 4] = bytemuck::cast(*vector.to_bytes());
        let by = self.bytes / 16 % 4;
        let moved = [quarters[by], quarters[1 ^ by], quarters[2 ^ by], quarters[3 ^ by]];
        let moved = u8x64::load_array(self.indices.simd, bytemuck::cast(moved));
        Bytes::from_bytes(moved.swizzle_dyn_within_blocks(self.indices))
    }
}
