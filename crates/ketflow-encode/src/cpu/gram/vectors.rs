//! Dense states: a matrix product for each tile.

use std::ops::Range;

use bytemuck::Pod;
use gemm::Parallelism;
use ketflow_runtime::{Result, steps, threads};
use ketflow_tensor::{Buffer, Complex, Complex64, DType};

use super::states::{Matrix, States, Storage};
use crate::Rows;
use crate::gram::{Method, Target, Vectors};

/// A long inner product is cut into pieces, which threads share when there are few tiles.
const LEAST_PIECE: usize = 1 << 13;
const MOST_PIECES: usize = 16;
/// For a single turned row, `gemm` adds the terms one by one, which in float32 loses digits beyond this.
const LONGEST_SUM: usize = 512;

/// The method that holds the states of a block.
pub struct VectorProducts<'a>(Storage<'a>);

impl<'a> VectorProducts<'a> {
    /// Fails if no machine could hold one state.
    pub fn new(vectors: &'a Vectors, sides: [&Rows; 2]) -> Result<Self> {
        Storage::new(vectors, sides[0].count().min(sides[1].count())).map(Self)
    }

    fn compare_as<E: Scalar>(&self, x: &States, y: &States, target: &Target) -> Result<()> {
        let len = self.0.len();
        target.for_each_tile(0..x.rows, y.rows, |rows, columns| {
            let x = self.0.tile::<E>(x, rows.clone());
            let y = self.0.tile(y, columns.clone());
            let is_one_sum = x.rows.min(y.rows) == 1 && x.row_stride == 1;
            let piece =
                if is_one_sum { LONGEST_SUM } else { len.div_ceil(MOST_PIECES).max(LEAST_PIECE) };
            let pieces = threads::map(steps(0..len, piece), |piece| inner_products(&x, &y, piece))?;
            let first = pieces[0].as_slice::<E>();
            let more = &pieces[1..];
            let fidelities = match more {
                [] => Vec::from_iter(first.iter().map(|sum| sum.widened().norm_sqr())),
                _ => {
                    let mut sums = Vec::from_iter(first.iter().map(|sum| sum.widened()));
                    for piece in more {
                        for (sum, part) in sums.iter_mut().zip(piece.as_slice::<E>()) {
                            *sum += part.widened();
                        }
                    }
                    sums.iter().map(Complex64::norm_sqr).collect()
                }
            };
            target.put(rows, columns, &fidelities, y.rows);
            Ok(())
        })
    }
}

impl Method for VectorProducts<'_> {
    type Block = States;

    fn block_bytes(&self, _: &Rows, count: usize) -> u128 {
        count as u128 * self.0.row_bytes() as u128
    }

    fn prepare(&self, rows: &Rows, block: &mut States) -> Result<Option<usize>> {
        self.0.fill(rows, block)
    }

    fn compare(&self, x: &States, y: &States, target: &Target) -> Result<()> {
        match self.0.element() {
            DType::F32 => self.compare_as::<f32>(x, y, target),
            DType::F64 => self.compare_as::<f64>(x, y, target),
            DType::C64 => self.compare_as::<Complex<f32>>(x, y, target),
            _ => self.compare_as::<Complex64>(x, y, target),
        }
    }
}

/// The four types that `gemm` multiplies.
pub trait Scalar: Pod + Sync {
    fn times(self, factor: Complex64) -> Complex64;
    fn widened(self) -> Complex64;
    fn one() -> Self;
}

macro_rules! scalars {
    ($($real:ty),+) => {$(
        impl Scalar for $real {
            fn times(self, factor: Complex64) -> Complex64 {
                factor * f64::from(self)
            }

            fn widened(self) -> Complex64 {
                f64::from(self).into()
            }

            fn one() -> Self {
                1.0
            }
        }

        impl Scalar for Complex<$real> {
            fn times(self, factor: Complex64) -> Complex64 {
                factor * self.widened()
            }

            fn widened(self) -> Complex64 {
                Complex64::new(self.re.into(), self.im.into())
            }

            fn one() -> Self {
                Self::ONE
            }
        }
    )+};
}
scalars!(f32, f64);

/// Σ conj(x) y over some amplitudes, with a row for each row of `x`.
fn inner_products<E: Scalar>(x: &Matrix<E>, y: &Matrix<E>, over: Range<usize>) -> Result<Buffer> {
    for side in [x, y] {
        let last = (side.rows - 1) * side.row_stride + (over.end - 1) * side.amplitude_stride;
        assert!(last < side.values.len());
    }
    let mut sums = Buffer::of::<E>(x.rows * y.rows)?;
    // SAFETY: the assertions keep both inputs in bounds, and the output has exactly its size.
    unsafe {
        gemm::gemm(
            x.rows,
            y.rows,
            over.len(),
            sums.as_mut_slice::<E>().as_mut_ptr(),
            1,
            y.rows as isize,
            false,
            x.values[over.start * x.amplitude_stride..].as_ptr(),
            x.amplitude_stride as isize,
            x.row_stride as isize,
            y.values[over.start * y.amplitude_stride..].as_ptr(),
            y.row_stride as isize,
            y.amplitude_stride as isize,
            E::zeroed(),
            E::one(),
            false,
            true,
            false,
            Parallelism::None,
        );
    }
    Ok(sums)
}
