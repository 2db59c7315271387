//! The Walsh-Hadamard transform, without its normalising factor.
//!
//! Bits are always taken from the lowest up, so grouping them into passes never changes a result.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use ketflow_runtime::{Result, threads};

use super::vector::{Planar, Planes, Real};

/// Sixteen runs further apart than this many vectors would evict each other from the cache.
const WIDEST_RADIX_16: usize = 32;
/// The vectors of each run that one task takes.
const STRIP: usize = 1024;

/// Transforms every bit of a tile of at least four planes, and leaves planes or complex numbers.
///
/// For the bits that number the lanes, each round splits off the lowest and puts its sum and
/// difference at the top. That moves the bit that tells real from imaginary down to the lowest
/// place, as in ordinary complex numbers.
///
/// `input` makes each vector from its position and what is stored there, which saves a pass.
#[inline(always)]
pub fn within_tile<S: Simd, T: Real>(
    simd: S,
    tile: &mut [Planes<T>],
    keep_planes: bool,
    input: impl Fn(usize, &Planes<T>) -> Planar<S, T>,
) {
    // Four at once, because one alone would wait on each round's latency.
    for (group, four) in tile.as_chunks_mut::<4>().0.iter_mut().enumerate() {
        let mut vectors = [Planar::<S, T>::real(simd, 0.0); 4];
        for at in 0..4 {
            vectors[at] = input(4 * group + at, &four[at]);
        }
        for _ in 0..T::LANE_BITS {
            for vector in &mut vectors {
                let (even, odd) = vector.re.deinterleave(vector.im);
                *vector = Planar { re: even + odd, im: even - odd };
            }
        }
        for _ in 0..2 {
            let [a, b, c, d] = vectors;
            vectors = [a + b, c + d, a - b, c - d];
        }
        for (mut vector, planes) in vectors.into_iter().zip(four) {
            if keep_planes {
                (vector.re, vector.im) = vector.re.deinterleave(vector.im);
            }
            vector.store(planes);
        }
    }
    across_vectors::<S, T>(simd, tile.as_flattened_mut(), 8);
}

/// Transforms the bits of the vectors' positions from the one worth `stride` up.
#[simd]
pub fn across_vectors<S: Simd, T: Real>(simd: S, vectors: &mut [T::Lanes], mut stride: usize) {
    while stride < vectors.len() {
        stride *= match vectors.len() / stride {
            2 => pass::<S, T, 2>(simd, vectors, stride),
            16 | 128 if stride <= WIDEST_RADIX_16 => pass::<S, T, 16>(simd, vectors, stride),
            4 | 16 => pass::<S, T, 4>(simd, vectors, stride),
            _ => pass::<S, T, 8>(simd, vectors, stride),
        };
    }
}

/// [`across_vectors`] on all threads, for strides beyond the cache.
pub fn across_blocks<S: Simd, T: Real>(
    simd: S,
    vectors: &mut [T::Lanes],
    mut stride: usize,
) -> Result<()> {
    while stride < vectors.len() {
        stride *= match vectors.len() / stride {
            2 => shared_pass::<S, T, 2>(simd, vectors, stride)?,
            4 => shared_pass::<S, T, 4>(simd, vectors, stride)?,
            8 | 32 | 64 | 512 => shared_pass::<S, T, 8>(simd, vectors, stride)?,
            _ => shared_pass::<S, T, 16>(simd, vectors, stride)?,
        };
    }
    Ok(())
}

#[inline(always)]
fn pass<S: Simd, T: Real, const RADIX: usize>(
    simd: S,
    vectors: &mut [T::Lanes],
    stride: usize,
) -> usize {
    for group in vectors.chunks_exact_mut(RADIX * stride) {
        butterflies::<S, T, RADIX>(simd, runs(group, stride));
    }
    RADIX
}

fn shared_pass<S: Simd, T: Real, const RADIX: usize>(
    simd: S,
    vectors: &mut [T::Lanes],
    stride: usize,
) -> Result<usize> {
    let mut strips = Vec::new();
    for group in vectors.chunks_exact_mut(RADIX * stride) {
        let mut runs = runs::<_, RADIX>(group, stride);
        for _ in 0..stride / STRIP {
            strips.push(runs.each_mut().map(|run| run.split_off_mut(..STRIP).unwrap_or_default()));
        }
    }
    threads::for_each(strips.into_iter(), |strip| {
        simd.vectorize(
            #[inline(always)]
            || butterflies::<S, T, RADIX>(simd, strip),
        );
        Ok(())
    })?;
    Ok(RADIX)
}

#[inline(always)]
fn runs<V, const RADIX: usize>(mut group: &mut [V], stride: usize) -> [&mut [V]; RADIX] {
    let mut runs: [&mut [V]; RADIX] = std::array::from_fn(|_| Default::default());
    for run in &mut runs {
        (*run, group) = group.split_at_mut(stride);
    }
    runs
}

#[inline(always)]
fn butterflies<S: Simd, T: Real, const RADIX: usize>(simd: S, runs: [&mut [T::Lanes]; RADIX]) {
    for at in 0..runs[0].len() {
        let mut vectors = [T::Vector::splat(simd, T::default()); RADIX];
        for run in 0..RADIX {
            vectors[run] = T::Vector::from_slice(simd, runs[run][at].as_ref());
        }
        for _ in 0..RADIX.ilog2() {
            let before = vectors;
            for pair in 0..RADIX / 2 {
                vectors[pair] = before[2 * pair] + before[2 * pair + 1];
                vectors[pair + RADIX / 2] = before[2 * pair] - before[2 * pair + 1];
            }
        }
        for run in 0..RADIX {
            vectors[run].store_slice(runs[run][at].as_mut());
        }
    }
}
