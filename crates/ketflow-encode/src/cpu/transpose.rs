//! Between rows in memory and vectors that hold one row in each lane.

use bytemuck::Zeroable;
use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::vector::{Planar, Planes, Real, runs, shuffles_whole_vectors, unrolled, widen};

type Block<S, T> = <<T as Real>::Vector<S> as SimdBase<S>>::Block;

/// Weaves `K` vectors into one sequence: every first lane, then every second lane, and so on.
#[inline(always)]
pub fn weave<S: Simd, V: SimdBase<S>, const K: usize>(mut vectors: [V; K]) -> [V; K] {
    for _ in 0..K.ilog2() {
        let before = vectors;
        for i in 0..K / 2 {
            (vectors[2 * i], vectors[2 * i + 1]) = before[i].interleave(before[i + K / 2]);
        }
    }
    vectors
}

/// The first `count` values of the first `N` rows. `columns` has room for that rounded up to eight.
#[simd]
pub fn load_columns<S: Simd, X: Real, const N: usize>(
    simd: S,
    rows: &[X],
    width: usize,
    count: usize,
    columns: &mut [[f64; N]],
) {
    // Each row is read on into the next, to a whole number of vectors.
    let reach = (N - 1) * width + columns.len();
    if rows.len() < reach {
        let mut padded = vec![X::default(); reach];
        padded[..rows.len()].copy_from_slice(rows);
        return load_columns(simd, &padded, width, count, columns);
    }
    for (tile, columns) in columns.as_chunks_mut::<8>().0.iter_mut().enumerate() {
        // The shuffles for columns that are not there fall away.
        match count - 8 * tile {
            ..=2 => load_tile::<S, X, N, 2>(simd, &rows[8 * tile..], width, columns),
            3..=4 => load_tile::<S, X, N, 4>(simd, &rows[8 * tile..], width, columns),
            _ => load_tile::<S, X, N, 8>(simd, &rows[8 * tile..], width, columns),
        }
    }
}

#[inline(always)]
fn load_tile<S: Simd, X: Real, const N: usize, const USED: usize>(
    simd: S,
    rows: &[X],
    width: usize,
    columns: &mut [[f64; N]; 8],
) {
    for first in (0..N).step_by(8) {
        let rows = &rows[first * width..][..7 * width + 8];
        let mut vectors = [f64x8::splat(simd, 0.0); 8];
        for (row, vector) in vectors.iter_mut().enumerate() {
            *vector = widen(simd, &rows[row * width..][..8].as_chunks().0[0]);
        }
        let vectors = weave(vectors);
        for column in 0..USED {
            vectors[column].store_slice(&mut columns[column][first..][..8]);
        }
    }
}

/// Writes as many of the states in the lanes of `amplitudes` as `states` has room for.
#[simd]
pub fn store_states<S: Simd, T: Real>(simd: S, amplitudes: &[Planes<T>], states: &mut [T]) {
    let columns = amplitudes.as_flattened();
    if states.len() == columns.len() * T::LANES {
        if !shuffles_whole_vectors::<S>() {
            return match T::LANES {
                8 => store_blocks::<S, T, 2>(simd, columns, states),
                _ => store_blocks::<S, T, 4>(simd, columns, states),
            };
        }
        let states = bytemuck::cast_slice_mut(states);
        return match columns.len().min(T::LANES) {
            4 => store_tiles::<S, T, 4>(simd, columns, states),
            8 => store_tiles::<S, T, 8>(simd, columns, states),
            _ => store_tiles::<S, T, 16>(simd, columns, states),
        };
    }
    for (lane, state) in states.chunks_exact_mut(columns.len()).enumerate() {
        for (value, column) in state.iter_mut().zip(columns) {
            *value = column.as_ref()[lane];
        }
    }
}

/// [`store_states`] as straight code, for amplitudes in registers.
#[inline(always)]
pub fn store_few<S: Simd, T: Real, const N: usize>(
    simd: S,
    amplitudes: [Planar<S, T>; N],
    states: &mut [T],
) {
    let mut stored = [Planes::<T>::zeroed(); N];
    let would_spill = N > 4 && !shuffles_whole_vectors::<S>();
    if states.len() < 2 * N * T::LANES || would_spill {
        unrolled(
            N,
            #[inline(always)]
            |at| amplitudes[at].store(&mut stored[at]),
        );
        return store_states(simd, &stored, states);
    }
    let states = bytemuck::cast_slice_mut(states);
    match (2 * N).min(T::LANES) {
        4 => weave_few::<S, T, N, 4>(amplitudes, states),
        8 => weave_few::<S, T, N, 8>(amplitudes, states),
        _ => weave_few::<S, T, N, 16>(amplitudes, states),
    }
}

#[inline(always)]
fn weave_few<S: Simd, T: Real, const N: usize, const K: usize>(
    amplitudes: [Planar<S, T>; N],
    states: &mut [T::Lanes],
) {
    let states = &mut states[..2 * N];
    let tiles = 2 * N / K;
    unrolled(
        tiles,
        #[inline(always)]
        |tile| {
            let mut vectors = [amplitudes[0].re; K];
            for at in 0..K / 2 {
                let Planar { re, im } = amplitudes[tile * K / 2 + at];
                (vectors[2 * at], vectors[2 * at + 1]) = (re, im);
            }
            let vectors = weave(vectors);
            for row in 0..K {
                vectors[row].store_slice(states[row * tiles + tile].as_mut());
            }
        },
    );
}

#[inline(always)]
fn store_tiles<S: Simd, T: Real, const K: usize>(
    simd: S,
    columns: &[T::Lanes],
    states: &mut [T::Lanes],
) {
    let (tiles, _) = columns.as_chunks::<K>();
    let mut rows = runs::<_, K>(states, tiles.len());
    for (number, tile) in tiles.iter().enumerate() {
        let mut vectors = [T::Vector::splat(simd, T::default()); K];
        for (vector, column) in vectors.iter_mut().zip(tile) {
            *vector = T::Vector::from_slice(simd, column.as_ref());
        }
        for (vector, row) in weave(vectors).into_iter().zip(&mut rows) {
            vector.store_slice(row[number].as_mut());
        }
    }
}

/// [`store_tiles`] in blocks of 16 bytes, or `K` values, which need no shuffle across registers.
#[inline(always)]
fn store_blocks<S: Simd, T: Real, const K: usize>(simd: S, columns: &[T::Lanes], states: &mut [T]) {
    let (tiles, _) = columns.as_chunks::<K>();
    let (blocks, _) = states.as_chunks_mut::<K>();
    for (quarter, rows) in blocks.chunks_exact_mut(K * tiles.len()).take(4).enumerate() {
        let mut rows = runs::<_, K>(rows, tiles.len());
        for (number, tile) in tiles.iter().enumerate() {
            let mut vectors = [Block::<S, T>::splat(simd, T::default()); K];
            for (vector, column) in vectors.iter_mut().zip(tile) {
                *vector = SimdBase::from_slice(simd, &column.as_ref()[K * quarter..][..K]);
            }
            for (vector, row) in weave(vectors).into_iter().zip(&mut rows) {
                vector.store_slice(&mut row[number]);
            }
        }
    }
}

/// The inverse of [`store_states`]. Lanes without a state are zero.
#[inline(always)]
pub fn load_states<S: Simd, T: Real>(simd: S, states: &[T], amplitudes: &mut [Planes<T>]) {
    let columns = amplitudes.as_flattened_mut();
    if states.len() == columns.len() * T::LANES && columns.len() >= T::LANES {
        return match T::LANES {
            8 => load_tiles::<S, T, 8>(simd, bytemuck::cast_slice(states), columns),
            _ => load_tiles::<S, T, 16>(simd, bytemuck::cast_slice(states), columns),
        };
    }
    columns.fill(Zeroable::zeroed());
    for (lane, state) in states.chunks_exact(columns.len()).enumerate() {
        for (value, column) in state.iter().zip(&mut *columns) {
            column.as_mut()[lane] = *value;
        }
    }
}

#[simd]
fn load_tiles<S: Simd, T: Real, const K: usize>(
    simd: S,
    states: &[T::Lanes],
    columns: &mut [T::Lanes],
) {
    let (tiles, _) = columns.as_chunks_mut::<K>();
    let count = tiles.len();
    for (number, tile) in tiles.iter_mut().enumerate() {
        let mut vectors = [T::Vector::splat(simd, T::default()); K];
        for (row, vector) in vectors.iter_mut().enumerate() {
            *vector = T::Vector::from_slice(simd, states[row * count + number].as_ref());
        }
        for (vector, column) in weave(vectors).into_iter().zip(tile) {
            vector.store_slice(column.as_mut());
        }
    }
}
