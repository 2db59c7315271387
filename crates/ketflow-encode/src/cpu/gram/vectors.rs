//! Dense states: a matrix product for each tile.

use std::ops::Range;

use bytemuck::Pod;
use gemm::Parallelism;
use ketflow_runtime::{Result, steps, threads};
use ketflow_tensor::{Buffer, Complex, Complex64};

use crate::cpu::Cpu;
use crate::gram::{Method, Target, Vectors};
use crate::{Backend, Input, Invalid, Precision, Rows};

/// A long inner product is cut into pieces, which threads share when there are few tiles.
const LEAST_PIECE: usize = 1 << 13;
const MOST_PIECES: usize = 16;

/// The method that holds the states of a block.
pub struct VectorProducts<'a> {
    vectors: &'a Vectors,
    state_bytes: usize,
}

/// The memory is kept from block to block.
#[derive(Default)]
pub struct States {
    rows: usize,
    memory: Option<Buffer>,
}

impl<'a> VectorProducts<'a> {
    /// Fails if no machine could hold one state.
    pub fn new(vectors: &'a Vectors) -> Result<Self> {
        Ok(Self { vectors, state_bytes: vectors.plan.state_bytes()? })
    }

    fn matrix<'s, E: Pod>(&self, states: &'s States, rows: Range<usize>) -> Matrix<'s, E> {
        let bytes = states.memory.as_deref().unwrap_or_default();
        let bytes = &bytes[rows.start * self.state_bytes..rows.end * self.state_bytes];
        let row_stride = self.state_bytes / size_of::<E>();
        let step = row_stride >> self.vectors.plan.qubits;
        Matrix { values: bytemuck::cast_slice(bytes), rows: rows.len(), row_stride, step }
    }

    fn compare_as<E: Scalar>(&self, x: &States, y: &States, target: &Target) -> Result<()> {
        let len = self.vectors.len;
        let piece = len.div_ceil(MOST_PIECES).max(LEAST_PIECE);
        target.for_each_tile(0..x.rows, y.rows, |rows, columns| {
            let (x, y) = (self.matrix::<E>(x, rows.clone()), self.matrix(y, columns.clone()));
            let pieces = threads::map(steps(0..len, piece), |piece| inner_products(&x, &y, piece))?;
            let (first, more) = (pieces[0].as_slice::<E>(), &pieces[1..]);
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
        count as u128 * self.state_bytes as u128
    }

    fn prepare(&self, rows: &Rows, block: &mut States) -> Result<Option<usize>> {
        let plan = &self.vectors.plan;
        block.rows = rows.count();
        let bytes = block.rows * self.state_bytes;
        let memory = match &mut block.memory {
            Some(memory) => memory,
            none => none.insert(Buffer::new(bytes)?),
        };
        let mut norms = vec![0.0; if plan.normalises() { block.rows } else { 0 }];
        let rows = Input::Host(rows.clone());
        Ok(Cpu
            .encode(plan, rows, Invalid::Error, &mut memory[..bytes], &mut norms)?
            .first()
            .copied())
    }

    fn compare(&self, x: &States, y: &States, target: &Target) -> Result<()> {
        match (self.vectors.plan.precision, self.vectors.real) {
            (Precision::Complex64, true) => self.compare_as::<f32>(x, y, target),
            (Precision::Complex128, true) => self.compare_as::<f64>(x, y, target),
            (Precision::Complex64, false) => self.compare_as::<Complex<f32>>(x, y, target),
            (Precision::Complex128, false) => self.compare_as::<Complex<f64>>(x, y, target),
        }
    }
}

/// The four types that `gemm` multiplies.
trait Scalar: Pod + Sync {
    fn widened(self) -> Complex64;
    fn one() -> Self;
}

macro_rules! scalars {
    ($($real:ty),+) => {$(
        impl Scalar for $real {
            fn widened(self) -> Complex64 {
                f64::from(self).into()
            }

            fn one() -> Self {
                1.0
            }
        }

        impl Scalar for Complex<$real> {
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

/// States, or with a `step` of 2 their real parts.
struct Matrix<'a, E> {
    values: &'a [E],
    rows: usize,
    row_stride: usize,
    step: usize,
}

/// Σ conj(x) y over some amplitudes, with a row for each row of `x`.
fn inner_products<E: Scalar>(x: &Matrix<E>, y: &Matrix<E>, over: Range<usize>) -> Result<Buffer> {
    for side in [x, y] {
        assert!(over.end * side.step <= side.row_stride);
        assert_eq!(side.values.len(), side.rows * side.row_stride);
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
            x.values[over.start * x.step..].as_ptr(),
            x.step as isize,
            x.row_stride as isize,
            y.values[over.start * y.step..].as_ptr(),
            y.row_stride as isize,
            y.step as isize,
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
