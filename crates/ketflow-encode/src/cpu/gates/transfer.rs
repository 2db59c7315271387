//! Between a stored state and rows of results, whose index is a linear map of the stored one.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use ketflow_runtime::{Result, memory, threads};

use super::blocks::{LinearMap, blocks};
use super::lanes::Lanes;
use crate::Axis;
use crate::cpu::transpose::{load_states, store_states};
use crate::cpu::vector::{Planar, Planes, Real, lane, stored as in_memory};
use crate::passes::Subspace;

/// A state is written in chunks of so many amplitudes.
const CHUNK: usize = 1 << LinearMap::LOW_BITS;
/// So many outcomes' sums for each lane stay in the cache.
const MOST_VECTOR_SUMS: usize = 1 << 10;

/// Where stored amplitudes belong in a row of results.
pub struct Indices {
    /// From a stored index to that in the row.
    to_row: LinearMap,
    /// The results in a row.
    len: usize,
    /// Whether a row is the first stored amplitudes, in their order.
    is_in_order: bool,
    /// For a whole state: back, to the vector or to the number that is the real part.
    to_stored: Option<LinearMap>,
}

impl Indices {
    /// For an index whose bits are the parities of these masks.
    pub fn new(masks: impl ExactSizeIterator<Item = u64> + Clone) -> Self {
        let is_in_order = masks.clone().enumerate().all(|(bit, mask)| mask == 1 << bit);
        Self {
            len: 1 << masks.len(),
            is_in_order,
            to_row: LinearMap::of_parities(masks),
            to_stored: None,
        }
    }

    pub fn of_state<T: Real>(frame: &[Axis], lane_bits: usize) -> Self {
        let place = |axis: &Axis| {
            let index = axis.flip as usize;
            if lane_bits == 0 { index } else { 2 * index - index % T::LANES }
        };
        let to_stored = Some(LinearMap::new(frame.iter().map(place).collect()));
        Self { to_stored, ..Self::new(frame.iter().map(|axis| axis.parity)) }
    }

    /// For each lane that is in use, what it adds to the index, counted through all the rows.
    fn of_lanes<T: Real>(&self, lanes: Lanes<T>) -> Vec<usize> {
        match lanes.row {
            Some(_) => (0..T::LANES).map(|lane| self.to_row.get(lane)).collect(),
            None => (0..lanes.count).map(|row| row * self.len).collect(),
        }
    }

    /// Calls `visit` with each amplitude's vector, lane and index, counted through all the rows.
    #[inline(always)]
    fn for_each<T: Real>(
        &self,
        lanes: Lanes<T>,
        vectors: usize,
        mut visit: impl FnMut(usize, usize, usize),
    ) {
        let of_lanes = self.of_lanes(lanes);
        for at in 0..vectors {
            let index = self.to_row.get(at << lanes.bits());
            of_lanes.iter().enumerate().for_each(|(lane, more)| visit(at, lane, index ^ more));
        }
    }

    /// Reads states, whose qubits are the lowest of the stored ones. The others are 0.
    #[simd]
    pub fn load<S: Simd, T: Real>(
        &self,
        simd: S,
        lanes: Lanes<T>,
        states: &[T],
        stored: &mut [Planes<T>],
    ) {
        if self.is_in_order && self.len >= 1 << lanes.bits() {
            let (used, rest) = stored.split_at_mut(self.len >> lanes.bits());
            rest.fill(bytemuck::Zeroable::zeroed());
            if lanes.row.is_none() {
                return load_states(simd, states, used);
            }
            for (vector, amplitudes) in used.iter_mut().zip(bytemuck::cast_slice(states)) {
                Planar::<S, T>::load(simd, amplitudes).deinterleaved().store(vector);
            }
            return;
        }
        stored.fill(bytemuck::Zeroable::zeroed());
        let states = states.as_chunks::<2>().0;
        self.for_each(lanes, self.len.div_ceil(1 << lanes.bits()), |at, lane, index| {
            if lanes.row.is_none() || lane < self.len {
                let [re, im] = &mut stored[at];
                [re.as_mut()[lane], im.as_mut()[lane]] = states[index];
            }
        });
    }

    /// The inverse of [`Self::load`].
    #[simd]
    pub fn unload<S: Simd, T: Real>(
        &self,
        simd: S,
        lanes: Lanes<T>,
        stored: &[Planes<T>],
        states: &mut [T],
    ) {
        if self.is_in_order && lanes.row.is_none() {
            return store_states(simd, &stored[..self.len], states);
        }
        if self.is_in_order && self.len >= T::LANES {
            for (amplitudes, vector) in bytemuck::cast_slice_mut(states).iter_mut().zip(stored) {
                Planar::<S, T>::load(simd, vector).interleaved().store(amplitudes);
            }
            return;
        }
        let states = states.as_chunks_mut::<2>().0;
        self.for_each(lanes, self.len.div_ceil(1 << lanes.bits()), |at, number, index| {
            if lanes.row.is_none() || number < self.len {
                let amplitude = lane::<T>(&stored[at], number);
                states[index] = [amplitude.re, amplitude.im];
            }
        });
    }

    /// [`Self::unload`] for whole states, which is quick in any order.
    #[simd]
    pub fn store<S: Simd, T: Real>(
        &self,
        simd: S,
        lanes: Lanes<T>,
        stored: &[Planes<T>],
        scratch: &mut [Planes<T>],
        states: &mut [T],
    ) -> Result<()> {
        if self.is_in_order {
            self.unload(simd, lanes, stored, states);
            return Ok(());
        }
        let to_stored = self.to_stored.as_ref().expect("these are a whole state's");
        if lanes.row.is_none() {
            for (index, amplitudes) in scratch.iter_mut().enumerate() {
                *amplitudes = stored[to_stored.get(index)];
            }
            store_states(simd, scratch, states);
            return Ok(());
        }
        let numbers: &[T] = bytemuck::cast_slice(stored);
        let write = |(chunk, amplitudes): (usize, &mut [T])| {
            let first = to_stored.get(chunk * CHUNK);
            for (amplitude, low) in amplitudes.as_chunks_mut::<2>().0.iter_mut().zip(&to_stored.low)
            {
                *amplitude = [numbers[first ^ low], numbers[(first ^ low) + T::LANES]];
            }
        };
        if stored.len() == scratch.len() {
            states.chunks_mut(2 * CHUNK).enumerate().for_each(write);
            return Ok(());
        }
        // A task writes the chunks that read the same lines of memory.
        let mut neighbours = Subspace::default();
        (0..LinearMap::LOW_BITS)
            .for_each(|bit| neighbours.insert((self.to_row.get(1 << bit) / CHUNK) as u64));
        neighbours.grow_to(LinearMap::LOW_BITS);
        threads::for_each(blocks(&neighbours, states.chunks_mut(2 * CHUNK)).into_iter(), |block| {
            block.into_iter().for_each(write);
            Ok(())
        })
    }

    /// Sums the squared moduli, in float64.
    #[simd]
    pub fn probabilities<S: Simd, T: Real>(
        &self,
        simd: S,
        lanes: Lanes<T>,
        stored: &[Planes<T>],
        out: &mut [T],
    ) -> Result<()> {
        memory::require(8 * out.len() as u128, "measure fewer qubits")?;
        let of_lanes = self.of_lanes(lanes);
        let mut sums = vec![0.0; out.len()];
        // With few outcomes, whole vectors are summed before their lanes are dealt out.
        let is_few = 2 * self.len <= stored.len() && self.len <= MOST_VECTOR_SUMS;
        let mut by_lane = vec![0.0; if is_few { self.len * T::LANES } else { 0 }];
        for (at, amplitudes) in stored.iter().enumerate() {
            let amplitudes = Planar::<S, T>::load(simd, amplitudes);
            let squares = in_memory::<S, T>(amplitudes.dot(amplitudes));
            let index = self.to_row.get(at << lanes.bits());
            if is_few {
                let sums = &mut by_lane[index * T::LANES..][..T::LANES];
                sums.iter_mut()
                    .zip(squares.as_ref())
                    .for_each(|(sum, square)| *sum += square.to_f64());
            } else {
                of_lanes
                    .iter()
                    .zip(squares.as_ref())
                    .for_each(|(more, square)| sums[index ^ more] += square.to_f64());
            }
        }
        for (index, by_lane) in by_lane.chunks(T::LANES).enumerate() {
            of_lanes.iter().zip(by_lane).for_each(|(more, sum)| sums[index ^ more] += sum);
        }
        out.iter_mut().zip(sums).for_each(|(out, sum)| *out = T::from_f64(sum));
        Ok(())
    }

    /// The gradient by the state, given that by each probability.
    #[simd]
    pub fn seed_probabilities<S: Simd, T: Real>(
        &self,
        simd: S,
        lanes: Lanes<T>,
        stored: &[Planes<T>],
        upstream: &[T],
        gradient: &mut [Planes<T>],
    ) {
        self.for_each(lanes, stored.len(), |at, lane, index| {
            gradient[at][0].as_mut()[lane] = upstream[index]
        });
        for (gradient, amplitudes) in gradient.iter_mut().zip(stored) {
            let upstream = Planar::<S, T>::load(simd, gradient).re;
            let psi = Planar::<S, T>::load(simd, amplitudes);
            Planar::<S, T> {
                re: psi.re * (upstream + upstream),
                im: psi.im * (upstream + upstream),
            }
            .store(gradient);
        }
    }
}
