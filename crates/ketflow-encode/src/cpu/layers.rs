//! Quadratic phase layers: a diagonal built by doubling, with Hadamard transforms between.
//!
//! A large state is worked on in place, in tiles that fit the first-level cache. Only the first
//! tile's diagonal is stored: any other tile's is that one times a product state.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use ketflow_runtime::{Result, threads};
use ketflow_tensor::{Buffer, Complex};

use super::batch::Batch;
use super::expand::{self, Expand};
use super::hadamard;
use super::product::{Tables, in_lanes};
use super::transpose::store_states;
use super::vector::{Planar, Planes, Real, lane, times, unity};
use crate::Layers;
use crate::factor::Amplitude;
use crate::plan::slot;

/// Up to here, each lane works on a row of its gain.
const MOST_QUBITS_ACROSS_ROWS: usize = 6;
/// A tile has 2^7 pairs of vectors, or 16 KiB.
const TILE_BITS: usize = 7;
/// A block has 512 KiB, which one thread keeps in its second-level cache.
const BLOCK_BITS: usize = 12;

struct PhaseLayers {
    qubits: usize,
    layers: Layers,
    scale: f64,
}

pub fn run(batch: &Batch, layers: Layers, states: &mut [u8]) -> Result<()> {
    let qubits = batch.plan.qubits;
    expand::run(
        batch,
        &PhaseLayers { qubits, layers, scale: layers.diagonal_scale(qubits) },
        states,
    )
}

impl Expand for PhaseLayers {
    fn scratch_len<T: Real>(&self) -> usize {
        match self.qubits {
            ..=MOST_QUBITS_ACROSS_ROWS => 2 << self.qubits,
            _ => 1 << (self.qubits - T::LANE_BITS).min(TILE_BITS),
        }
    }

    #[inline(always)]
    fn expand<S: Simd, T: Real>(
        &self,
        simd: S,
        units: &[Planes<T>],
        scratch: &mut [Planes<T>],
        states: &mut [T],
    ) -> Result<()> {
        if self.qubits <= MOST_QUBITS_ACROSS_ROWS {
            self.across_rows(simd, units, scratch, states);
            return Ok(());
        }
        for (row, state) in states.chunks_exact_mut(2 << self.qubits).enumerate() {
            let units = RowUnits::<T> { units, row };
            first_tile_diagonal(simd, units, self.scale, scratch);
            self.one_row(simd, units, scratch, bytemuck::cast_slice_mut(state))?;
        }
        Ok(())
    }
}

impl PhaseLayers {
    #[simd]
    fn across_rows<S: Simd, T: Real>(
        &self,
        simd: S,
        units: &[Planes<T>],
        scratch: &mut [Planes<T>],
        states: &mut [T],
    ) {
        let (diagonal, amplitudes) = scratch.split_at_mut(1 << self.qubits);
        Planar::<S, T>::load(simd, &units[0]).scaled(self.scale).store(&mut diagonal[0]);
        for bit in 0..self.qubits {
            let gain = Planar::<S, T>::load(simd, &units[slot(bit, bit)]);
            add_bit(
                simd,
                &mut diagonal[..2 << bit],
                gain,
                #[inline(always)]
                |low| Planar::load(simd, &units[slot(bit, low)]),
            );
        }
        amplitudes.copy_from_slice(diagonal);
        for _ in 1..self.layers.count {
            hadamard::across_vectors::<S, T>(simd, amplitudes.as_flattened_mut(), 2);
            multiply::<S, T>(simd, amplitudes, diagonal);
        }
        if self.layers.closing_hadamard {
            hadamard::across_vectors::<S, T>(simd, amplitudes.as_flattened_mut(), 2);
        }
        store_states(simd, amplitudes, states);
    }

    fn one_row<S: Simd, T: Real>(
        &self,
        simd: S,
        units: RowUnits<T>,
        diagonal: &[Planes<T>],
        state: &mut [Planes<T>],
    ) -> Result<()> {
        for layer in 0..self.layers.count {
            let last = layer + 1 == self.layers.count;
            let step =
                Step { first: layer == 0, last, hadamard: !last || self.layers.closing_hadamard };
            if state.len() == diagonal.len() {
                step.on_tile::<S, T>(simd, diagonal, None, state);
                continue;
            }
            threads::for_each(state.chunks_mut(1 << BLOCK_BITS).enumerate(), |(number, block)| {
                step.on_block(simd, units, diagonal, number, block)
            })?;
            if step.hadamard {
                hadamard::across_blocks::<S, T>(simd, state.as_flattened_mut(), 2 << BLOCK_BITS)?;
            }
        }
        Ok(())
    }
}

/// One row's exp(i angle) for each slot.
#[derive(Clone, Copy)]
struct RowUnits<'a, T: Real> {
    units: &'a [Planes<T>],
    row: usize,
}

impl<T: Real> RowUnits<'_, T> {
    #[inline(always)]
    fn get(self, high: usize, low: usize) -> Complex<T> {
        lane(&self.units[slot(high, low)], self.row)
    }

    /// What setting `bit` multiplies each lane by, given the lane bits below it.
    #[inline(always)]
    fn gain<S: Simd>(self, simd: S, bit: usize) -> Planar<S, T> {
        let mut gain = Planar::splat(simd, self.get(bit, bit));
        for low in 0..bit.min(T::LANE_BITS) {
            gain = gain * in_lanes(simd, low, [unity(), self.get(bit, low)]);
        }
        gain
    }
}

#[simd]
fn first_tile_diagonal<S: Simd, T: Real>(
    simd: S,
    units: RowUnits<T>,
    scale: f64,
    diagonal: &mut [Planes<T>],
) {
    let mut lanes = Planar::<S, T>::splat(simd, lane(&units.units[0], units.row)).scaled(scale);
    for bit in 0..T::LANE_BITS {
        lanes = Planar::by_lane_bit(simd, bit, lanes, lanes * units.gain(simd, bit));
    }
    lanes.store(&mut diagonal[0]);
    for above in 0..diagonal.len().ilog2() as usize {
        let bit = T::LANE_BITS + above;
        add_bit(
            simd,
            &mut diagonal[..2 << above],
            units.gain(simd, bit),
            #[inline(always)]
            |low| Planar::splat(simd, units.get(bit, T::LANE_BITS + low)),
        );
    }
}

/// Fills the second half of a diagonal: the first, times `gain` and the coupling to each set bit.
#[inline(always)]
fn add_bit<S: Simd, T: Real>(
    simd: S,
    diagonal: &mut [Planes<T>],
    gain: Planar<S, T>,
    coupling: impl Fn(usize) -> Planar<S, T>,
) {
    let (kngain, new) = diagonal.split_at_mut(diagonal.len() / 2);
    gain.store(&mut new[0]);
    for low in 0..new.len().ilog2() as usize {
        let coupling = coupling(low);
        let (clear, set) = new[..2 << low].split_at_mut(1 << low);
        for (clear, set) in clear.iter().zip(set) {
            (Planar::load(simd, clear) * coupling).store(set);
        }
    }
    multiply::<S, T>(simd, new, kngain);
}

#[inline(always)]
fn multiply<S: Simd, T: Real>(simd: S, values: &mut [Planes<T>], factors: &[Planes<T>]) {
    for (value, factor) in values.iter_mut().zip(factors) {
        (Planar::<S, T>::load(simd, value) * Planar::load(simd, factor)).store(value);
    }
}

/// One layer: the diagonal, and as much of the transform after it as stays within a block.
#[derive(Clone, Copy)]
struct Step {
    /// The state before it is uniform, and need not be read.
    first: bool,
    /// It leaves ordinary complex numbers rather than planes.
    last: bool,
    hadamard: bool,
}

impl Step {
    #[simd]
    fn on_block<S: Simd, T: Real>(
        self,
        simd: S,
        units: RowUnits<T>,
        diagonal: &[Planes<T>],
        number: usize,
        block: &mut [Planes<T>],
    ) -> Result<()> {
        let tile_qubits = T::LANE_BITS + TILE_BITS;
        let mut scratch = Buffer::of::<Planes<T>>(Tables::<T>::scratch_len(tile_qubits))?;
        let tiles =
            (number << (BLOCK_BITS - TILE_BITS)..).zip(block.chunks_exact_mut(1 << TILE_BITS));
        for (high_bits, tile) in tiles {
            let set = (0..usize::BITS - high_bits.leading_zeros())
                .filter(|bit| high_bits >> bit & 1 == 1);
            let set = set.map(|bit| tile_qubits + bit as usize);
            let mut gain = unity();
            let mut factors = [[unity(); 2]; 4 + TILE_BITS];
            let factors = &mut factors[..tile_qubits];
            for high in set.clone() {
                for low in set.clone().take_while(|&low| low <= high) {
                    gain = times(gain, units.get(high, low));
                }
                for (low, factor) in factors.iter_mut().enumerate() {
                    factor[1] = times(factor[1], units.get(high, low));
                }
            }
            let tables = Tables::new(simd, gain, factors, scratch.as_mut_slice());
            self.on_tile(simd, diagonal, Some(tables), tile);
        }
        if self.hadamard {
            hadamard::across_vectors::<S, T>(simd, block.as_flattened_mut(), 2 << TILE_BITS);
        }
        Ok(())
    }

    #[simd]
    fn on_tile<S: Simd, T: Real>(
        self,
        simd: S,
        diagonal: &[Planes<T>],
        tables: Option<Tables<T>>,
        tile: &mut [Planes<T>],
    ) {
        let diagonal = &diagonal[..tile.len()];
        match tables {
            None => self.apply::<S, T>(
                simd,
                tile,
                #[inline(always)]
                |at| Planar::load(simd, &diagonal[at]),
            ),
            Some(Tables { inner, outer }) => {
                let bits = inner.len().ilog2();
                self.apply::<S, T>(
                    simd,
                    tile,
                    #[inline(always)]
                    |at| {
                        let low = Planar::<S, T>::load(simd, &inner[at & (inner.len() - 1)]);
                        Planar::load(simd, &diagonal[at])
                            * (low * Planar::splat(simd, outer[at >> bits]))
                    },
                )
            }
        }
    }

    #[inline(always)]
    fn apply<S: Simd, T: Real>(
        self,
        simd: S,
        tile: &mut [Planes<T>],
        diagonal: impl Fn(usize) -> Planar<S, T>,
    ) {
        if self.hadamard {
            hadamard::within_tile(
                simd,
                tile,
                !self.last,
                #[inline(always)]
                |at, before| self.times(simd, diagonal(at), before),
            );
        } else {
            for (at, amplitudes) in tile.iter_mut().enumerate() {
                self.times(simd, diagonal(at), amplitudes).interleaved().store(amplitudes);
            }
        }
    }

    #[inline(always)]
    fn times<S: Simd, T: Real>(
        self,
        simd: S,
        diagonal: Planar<S, T>,
        before: &Planes<T>,
    ) -> Planar<S, T> {
        if self.first { diagonal } else { diagonal * Planar::load(simd, before) }
    }
}
