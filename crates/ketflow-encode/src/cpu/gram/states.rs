//! A block of dense states, stored for matrix products.

use std::ops::Range;

use bytemuck::Pod;
use ketflow_runtime::{Result, steps, threads};
use ketflow_tensor::{Buffer, DType};

use super::products::Matrix;
use crate::cpu::Cpu;
use crate::gram::{Target, Vectors};
use crate::{Backend, Input, Invalid, Rows};

/// A larger state is stored as it is made, since turning it would take too much workspace.
const LARGEST_TURNED: usize = 1 << 20;
/// With fewer products for each state, turning it costs more than it saves.
const LEAST_PARTNERS: usize = 32;
/// States are made so many bytes at a time, and turned while they are in the cache.
const RUN_BYTES: usize = 256 << 10;
/// Fewer would not fill the cache lines that they are turned into.
const LEAST_RUN: usize = 4;

/// For a state that meets so many others.
pub fn is_worth_turning(state_bytes: usize, partners: usize) -> bool {
    state_bytes <= LARGEST_TURNED && partners >= LEAST_PARTNERS
}

/// The memory is kept from block to block.
#[derive(Default)]
pub struct States {
    pub rows: usize,
    memory: Option<Buffer>,
}

/// How the states of a block are stored.
///
/// Those of each tile are turned, so that one amplitude of all its rows lies together. `gemm` is up to
/// twice as fast on that, and neither padding nor zero imaginary parts are kept.
pub struct Storage<'a> {
    vectors: &'a Vectors,
    state_bytes: usize,
    is_turned: bool,
    /// Whether real states are read with their zero imaginary parts, so that their terms are adjacent.
    reads_zeros: bool,
}

impl<'a> Storage<'a> {
    /// For states that each meet at least so many others. Fails if no machine could hold one.
    pub fn new(vectors: &'a Vectors, partners: usize) -> Result<Self> {
        let state_bytes = vectors.plan.state_bytes()?;
        let is_turned = is_worth_turning(state_bytes, partners);
        let reads_zeros = vectors.real && partners < LEAST_PARTNERS;
        Ok(Self { vectors, state_bytes, is_turned, reads_zeros })
    }

    pub fn element(&self) -> DType {
        let amplitude = self.vectors.plan.precision.dtype();
        if self.vectors.real { amplitude.real() } else { amplitude }
    }

    /// The terms of an inner product.
    pub fn len(&self) -> usize {
        self.vectors.len << usize::from(self.reads_zeros)
    }

    pub fn row_bytes(&self) -> usize {
        if self.is_turned { self.vectors.len * self.element().size() } else { self.state_bytes }
    }

    pub fn tile<'s, E: Pod>(&self, states: &'s States, rows: Range<usize>) -> Matrix<'s, E> {
        let bytes = states.memory.as_deref().unwrap_or_default();
        let values = bytemuck::cast_slice(
            &bytes[rows.start * self.row_bytes()..rows.end * self.row_bytes()],
        );
        let rows = rows.len();
        if self.is_turned {
            return Matrix { values, rows, row_stride: 1, amplitude_stride: rows };
        }
        let row_stride = self.state_bytes / size_of::<E>();
        Matrix {
            values,
            rows,
            row_stride,
            amplitude_stride: if self.reads_zeros {
                1
            } else {
                row_stride >> self.vectors.plan.qubits
            },
        }
    }

    /// Gives the first row that has no state.
    pub fn fill(&self, rows: &Rows, block: &mut States) -> Result<Option<usize>> {
        block.rows = rows.count();
        let bytes = block.rows * self.row_bytes();
        let memory = match &mut block.memory {
            Some(memory) => &mut memory[..bytes],
            none => none.insert(Buffer::new(bytes)?),
        };
        if !self.is_turned {
            return self.encode(rows, memory);
        }
        let tiles = steps(0..block.rows, Target::TILE)
            .zip(memory.chunks_mut(Target::TILE * self.row_bytes()));
        let invalid = threads::map(tiles, |(range, tile)| {
            let invalid = self.fill_tile(&rows.slice(range.clone()), tile)?;
            Ok(invalid.map(|row| range.start + row))
        })?;
        Ok(invalid.into_iter().flatten().next())
    }

    fn fill_tile(&self, rows: &Rows, tile: &mut [u8]) -> Result<Option<usize>> {
        let run_len = (RUN_BYTES / self.state_bytes).max(LEAST_RUN).min(rows.count());
        let mut made = Buffer::new(run_len * self.state_bytes)?;
        for run in steps(0..rows.count(), run_len) {
            let made = &mut made[..run.len() * self.state_bytes];
            if let Some(invalid) = self.encode(&rows.slice(run.clone()), made)? {
                return Ok(Some(run.start + invalid));
            }
            match self.element().size() {
                4 => self.turn::<4>(made, run, tile),
                8 => self.turn::<8>(made, run, tile),
                _ => self.turn::<16>(made, run, tile),
            }
        }
        Ok(None)
    }

    /// Copies the states of some of a tile's rows into it. An element has `N` bytes.
    fn turn<const N: usize>(&self, made: &[u8], run: Range<usize>, tile: &mut [u8]) {
        let (made, _) = made.as_chunks::<N>();
        let (tile, _) = tile.as_chunks_mut::<N>();
        let rows = tile.len() / self.vectors.len;
        let state_len = self.state_bytes / N;
        let step = state_len >> self.vectors.plan.qubits;
        // Long states share their cache sets, so only a few are read side by side.
        for (few, made) in steps(run, 8).zip(made.chunks(8 * state_len)) {
            for (amplitude, line) in tile.chunks_exact_mut(rows).enumerate() {
                for (row, element) in line[few.clone()].iter_mut().enumerate() {
                    *element = made[row * state_len + amplitude * step];
                }
            }
        }
    }

    fn encode(&self, rows: &Rows, states: &mut [u8]) -> Result<Option<usize>> {
        let plan = &self.vectors.plan;
        let mut norms = vec![0.0; plan.norm_count(rows.count())];
        let invalid =
            Cpu.encode(plan, Input::Host(rows.clone()), Invalid::Error, states, &mut norms)?;
        Ok(invalid.first().copied())
    }
}
