//! Matrix products, by `gemm`.

use std::ops::Range;

use gemm::Parallelism;
use ketflow_runtime::{Result, steps, threads};
use ketflow_tensor::{Buffer, Complex, Complex64, Element};

/// A long inner product is cut into pieces, which threads share when there are few tiles.
const LEAST_PIECE: usize = 1 << 13;
const MOST_PIECES: usize = 16;
/// For a single turned row, `gemm` adds the terms one by one, which in float32 loses digits beyond this.
const LONGEST_SUM: usize = 512;

/// Rows of amplitudes. Its element is a real part alone if they are real.
#[derive(Clone, Copy)]
pub struct Matrix<'a, E> {
    pub values: &'a [E],
    pub rows: usize,
    pub row_stride: usize,
    pub amplitude_stride: usize,
}

impl<'a, E> Matrix<'a, E> {
    pub fn row_major(values: &'a [E], rows: usize, len: usize) -> Self {
        Self { values, rows, row_stride: len, amplitude_stride: 1 }
    }

    /// With a row for each of its first `len` amplitudes.
    pub fn transposed(self, len: usize) -> Self {
        Self {
            values: self.values,
            rows: len,
            row_stride: self.amplitude_stride,
            amplitude_stride: self.row_stride,
        }
    }
}

/// The four types that `gemm` multiplies.
pub trait Scalar: Element {
    fn times(self, factor: Complex64) -> Complex64;
    fn widened(self) -> Complex64;
    fn one() -> Self;

    fn narrowed(value: Complex64) -> Self {
        Self::from_parts((0, value.re, value.im))
    }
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

/// `$body`, with `$scalar` as the [`Scalar`] of a type.
macro_rules! with_scalar {
    ($dtype:expr, $scalar:ident => $body:expr) => {
        match $dtype {
            ketflow_tensor::DType::F32 => {
                type $scalar = f32;
                $body
            }
            ketflow_tensor::DType::F64 => {
                type $scalar = f64;
                $body
            }
            ketflow_tensor::DType::C64 => {
                type $scalar = ketflow_tensor::Complex<f32>;
                $body
            }
            _ => {
                type $scalar = ketflow_tensor::Complex64;
                $body
            }
        }
    };
}
pub(super) use with_scalar;

/// |Σ conj(x) y|² over `len` amplitudes, with a row for each row of `x`.
pub fn fidelities<E: Scalar>(x: &Matrix<E>, y: &Matrix<E>, len: usize) -> Result<Vec<f64>> {
    let sums = inner_products(x, y, len)?;
    Ok(sums.as_slice::<E>().iter().map(|sum| sum.widened().norm_sqr()).collect())
}

/// Σ conj(x) y over `len` amplitudes, with a row for each row of `x`.
pub fn inner_products<E: Scalar>(x: &Matrix<E>, y: &Matrix<E>, len: usize) -> Result<Buffer> {
    let sum_over = |amplitudes| {
        let mut sums = Buffer::of::<E>(x.rows * y.rows)?;
        multiply(x, y, amplitudes, sums.as_mut_slice(), Product { conjugates: true, adds: false });
        Ok(sums)
    };
    let is_one_sum = x.rows.min(y.rows) == 1 && x.row_stride == 1;
    let piece = if is_one_sum { LONGEST_SUM } else { len.div_ceil(MOST_PIECES).max(LEAST_PIECE) };
    if len <= piece {
        return sum_over(0..len);
    }
    let mut pieces = threads::map(steps(0..len, piece), sum_over)?;
    let mut wide = vec![Complex64::ZERO; x.rows * y.rows];
    for piece in &pieces {
        for (sum, part) in wide.iter_mut().zip(piece.as_slice::<E>()) {
            *sum += part.widened();
        }
    }
    let mut sums = pieces.swap_remove(0);
    for (sum, wide) in sums.as_mut_slice().iter_mut().zip(wide) {
        *sum = E::narrowed(wide);
    }
    Ok(sums)
}

pub struct Product {
    /// Whether the first factor is conjugated.
    pub conjugates: bool,
    /// Whether it is added to what the sums hold.
    pub adds: bool,
}

/// Σ x y over some amplitudes, with a row for each row of `x`.
pub fn multiply<E: Scalar>(
    x: &Matrix<E>,
    y: &Matrix<E>,
    over: Range<usize>,
    sums: &mut [E],
    product: Product,
) {
    for side in [x, y] {
        let last = (side.rows - 1) * side.row_stride + (over.end - 1) * side.amplitude_stride;
        assert!(side.rows > 0 && !over.is_empty() && last < side.values.len());
    }
    assert_eq!(sums.len(), x.rows * y.rows);
    // SAFETY: the assertions keep both inputs and the output in bounds.
    unsafe {
        gemm::gemm(
            x.rows,
            y.rows,
            over.len(),
            sums.as_mut_ptr(),
            1,
            y.rows as isize,
            product.adds,
            x.values[over.start * x.amplitude_stride..].as_ptr(),
            x.amplitude_stride as isize,
            x.row_stride as isize,
            y.values[over.start * y.amplitude_stride..].as_ptr(),
            y.row_stride as isize,
            y.amplitude_stride as isize,
            E::one(),
            E::one(),
            false,
            product.conjugates,
            false,
            Parallelism::None,
        );
    }
}
