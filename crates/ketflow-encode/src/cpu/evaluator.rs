//! From rows to exp(i angle), with a row in each lane.

use std::ops::Range;

use fearless_simd::Simd;
use fearless_simd_macros::simd;
use ketflow_runtime::Result;
use ketflow_tensor::Buffer;

use super::batch::Batch;
use super::rows::{Values, fits_f32, floats};
use super::transpose::load_columns;
use super::vector::{Column, GROUP, Planes, Real, Wide};
use crate::Plan;
use crate::angles::Scope;

/// A long tile spreads the cost of interpreting a node over this many rows. A short one is a group.
const LONG_TILE: usize = 64;
/// The nodes of a long tile stay in the first-level cache.
const MOST_NODES_IN_LONG_TILE: usize = 96;

enum Features<'a> {
    Narrow(Values<'a, f32>),
    Wide(Values<'a, f64>),
}

/// Runs the angle program on one task's rows, a tile at a time.
pub struct Evaluator<'a, T> {
    batch: &'a Batch<'a>,
    rows: Range<usize>,
    features: Features<'a>,
    /// The values of the nodes for a tile, and then the units for each of its vectors.
    memory: Buffer,
    tile_len: usize,
    /// The rows of the task that the tile holds.
    tile: Range<usize>,
    /// Whether the angles that all rows share are invalid.
    is_invalid: bool,
    precision: std::marker::PhantomData<T>,
}

impl<'a, T: Real> Evaluator<'a, T> {
    pub fn new(batch: &'a Batch<'a>, rows: Range<usize>) -> Result<Self> {
        let is_long =
            rows.len() >= LONG_TILE && batch.plan.angles.node_count() <= MOST_NODES_IN_LONG_TILE;
        Self::with_tiles_of(if is_long { LONG_TILE } else { GROUP }, batch, rows)
    }

    /// One whose [values](Self::values) can be read.
    pub fn by_group(batch: &'a Batch<'a>, rows: Range<usize>) -> Result<Self> {
        Self::with_tiles_of(GROUP, batch, rows)
    }

    /// The value of each node for the group of the latest [units](Self::units).
    pub fn values(&self) -> &[Column] {
        assert_eq!(self.tile_len, GROUP);
        &self.memory.as_slice()[..self.batch.plan.angles.node_count()]
    }

    fn with_tiles_of(tile_len: usize, batch: &'a Batch<'a>, rows: Range<usize>) -> Result<Self> {
        let angles = &batch.plan.angles;
        let width = batch.plan.width;
        let range =
            if angles.columns().is_empty() { 0..0 } else { rows.start * width..rows.end * width };
        let features = if fits_f32(batch.rows.dtype()) {
            Features::Narrow(floats(batch.rows, range)?)
        } else {
            Features::Wide(floats(batch.rows, range)?)
        };
        let row_bytes =
            angles.node_count() * size_of::<f64>() + angles.outputs().len() * 2 * size_of::<T>();
        let memory = Buffer::new(tile_len * row_bytes)?;
        Ok(Self {
            batch,
            rows,
            features,
            memory,
            tile_len,
            tile: 0..0,
            is_invalid: false,
            precision: Default::default(),
        })
    }

    /// exp(i t) for each angle t, for the vector of rows from `first` on, counted within the task.
    ///
    /// `first` is a multiple of the lanes, and starts at 0. Invalid rows are rejected on the way.
    #[inline(always)]
    pub fn units<S: Simd>(&mut self, simd: S, first: usize) -> &[Planes<T>] {
        if !self.tile.contains(&first) {
            if self.tile_len == LONG_TILE {
                self.advance::<S, LONG_TILE>(simd, first);
            } else {
                self.advance::<S, GROUP>(simd, first);
            }
        }
        let angles = &self.batch.plan.angles;
        let units = &self.memory[self.tile_len * angles.node_count() * size_of::<f64>()..];
        let count = angles.outputs().len();
        &bytemuck::cast_slice(units)[(first - self.tile.start) / T::LANES * count..][..count]
    }

    #[simd]
    fn advance<S: Simd, const N: usize>(&mut self, simd: S, first: usize) {
        let Plan { angles, weights, width, .. } = self.batch.plan;
        self.tile = first..self.rows.len().min(first + N);
        let (values, units) = self.memory.split_at_mut(angles.node_count() * size_of::<[f64; N]>());
        let values: &mut [[f64; N]] = bytemuck::cast_slice_mut(values);
        if first == 0 {
            self.is_invalid = angles.evaluate(Scope::Shared, weights, values) != 0;
        }
        let features = &mut values[..angles.feature_count()];
        let stride = if self.batch.rows.dtype().is_complex() { 2 * width } else { *width };
        let at = first * stride + angles.columns().start;
        let count = angles.columns().len();
        match &self.features {
            _ if count == 0 => {}
            Features::Narrow(rows) => load_columns(simd, &rows[at..], stride, count, features),
            Features::Wide(rows) => load_columns(simd, &rows[at..], stride, count, features),
        }
        let invalid =
            angles.evaluate(Scope::Row, weights, values) | if self.is_invalid { !0 } else { 0 };
        if invalid != 0 {
            for row in (0..self.tile.len()).filter(|row| invalid >> row & 1 == 1) {
                self.batch.reject(self.rows.start + first + row);
            }
        }
        let units: &mut [Planes<T>] = bytemuck::cast_slice_mut(units);
        let count = angles.outputs().len();
        // A single row need not pay for the second half of its group.
        let vectors = if N == GROUP { self.tile.len().div_ceil(T::LANES) } else { N / T::LANES };
        for (angle, &node) in angles.outputs().iter().enumerate() {
            if first == 0 || angles.scope(node) == Scope::Row {
                let (groups, _) = values[node].as_chunks();
                for vector in 0..vectors {
                    let group = Wide::widen(simd, &groups[vector / T::PARTS]);
                    T::unit(group, vector % T::PARTS).store(&mut units[vector * count + angle]);
                }
            }
        }
    }
}
