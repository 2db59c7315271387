//! The fidelities of rows that have been made already, and their gradient.

mod qubits;
mod states;
mod upstream;

use ketflow_runtime::{Error, Result};
use ketflow_tensor::{DType, TensorView};

use self::qubits::ReadyQubits;
use self::states::ReadyStates;
use self::upstream::Upstream;
use super::products::with_scalar;
use crate::cpu::level::in_precision;
use crate::cpu::rows::native;
use crate::gram::Target;
use crate::{Precision, check_upstream};

/// |<a|b>|² for each row a of one matrix and b of another.
///
/// A complex row is a state. A real one is a product state, as the Bloch vectors of its qubits. A row
/// of NaN has the fidelities NaN.
///
/// ```
/// use ketflow_encode::cpu::Fidelities;
/// use ketflow_tensor::TensorView;
///
/// let along_z_and_x = TensorView::from_slice(&[0.0, 0.0, 1.0, 1.0, 0.0, 0.0], &[2, 3])?;
/// let mut matrix = [0.0; 4];
/// Fidelities::new(along_z_and_x, None)?.fill(bytemuck::cast_slice_mut(&mut matrix))?;
/// assert_eq!(matrix, [1.0, 0.5, 0.5, 1.0]);
/// # Ok::<(), ketflow_runtime::Error>(())
/// ```
pub struct Fidelities<'a> {
    x: TensorView<'a>,
    y: Option<TensorView<'a>>,
    precision: Precision,
}

impl<'a> Fidelities<'a> {
    /// Without `y`, the matrix of `x` with itself is exactly symmetric, with a diagonal of ones.
    pub fn new(x: TensorView<'a>, y: Option<TensorView<'a>>) -> Result<Self> {
        let other = y.as_ref().unwrap_or(&x);
        let dtype = x.dtype();
        let have_one_width = match (x.shape(), other.shape()) {
            (&[_, a], &[_, b]) => a == b && a > 0 && (dtype.is_complex() || a % 3 == 0),
            _ => false,
        };
        let precision = match dtype.real() {
            DType::F32 => Some(Precision::Complex64),
            DType::F64 => Some(Precision::Complex128),
            _ => None,
        };
        match precision {
            Some(precision) if have_one_width && other.dtype() == dtype => {
                Ok(Self { x, y, precision })
            }
            _ => Err(Error::Argument(format!(
                "both sides are rows of states or of Bloch vectors, of one type and width, not {dtype} {:?} and {} {:?}",
                x.shape(),
                other.dtype(),
                other.shape()
            ))),
        }
    }

    /// The type of the matrix.
    pub fn dtype(&self) -> DType {
        self.x.dtype().real()
    }

    /// Its rows and columns.
    pub fn shape(&self) -> [usize; 2] {
        [self.x.shape()[0], self.y.as_ref().unwrap_or(&self.x).shape()[0]]
    }

    /// Writes the matrix.
    ///
    /// # Panics
    /// If `out` does not have its size and alignment.
    pub fn fill(&self, out: &mut [u8]) -> Result<()> {
        let _stage = tracing::debug_span!("compare").entered();
        let [rows, columns] = self.shape();
        let row_bytes = columns * self.dtype().size();
        assert_eq!(out.len(), rows * row_bytes);
        if out.is_empty() {
            return Ok(());
        }
        let mut target = Target::new(self.precision, out.chunks_mut(row_bytes), &|_| Ok(()));
        if self.y.is_none() {
            target = target.triangle();
        }
        if self.x.dtype().is_complex() {
            let (element, len) = states::needed_parts(self)?;
            with_scalar!(element, E => ReadyStates::<E>::new(self, len)?.compare(&target))?;
        } else {
            ReadyQubits::new(self)?.compare(&target)?;
        }
        if self.y.is_none() {
            self.restore_nan_on_diagonal(out)?;
        }
        Ok(())
    }

    /// The target has put ones there.
    fn restore_nan_on_diagonal(&self, matrix: &mut [u8]) -> Result<()> {
        let rows = self.x.shape()[0];
        in_precision!(self.precision, T => {
            let values = native::<T>(&self.x, 0..self.x.len())?;
            let diagonal = bytemuck::cast_slice_mut::<u8, T>(matrix).iter_mut().step_by(rows + 1);
            for (entry, row) in diagonal.zip(values.chunks(values.len() / rows)) {
                if row[0].is_nan() {
                    *entry = T::NAN;
                }
            }
        });
        Ok(())
    }

    /// Writes the gradient of a loss by `x`, given the `upstream` one by each fidelity.
    ///
    /// That by a complex number z is dL/d(re z) + i dL/d(im z). For the one by `y`, swap the sides
    /// and transpose `upstream`.
    ///
    /// # Panics
    /// If `out` does not have the size and alignment of `x`.
    pub fn gradient(&self, upstream: &TensorView, out: &mut [u8]) -> Result<()> {
        let _stage = tracing::debug_span!("backward").entered();
        check_upstream((upstream.dtype(), upstream.shape()), self.dtype(), self.shape())?;
        assert_eq!(out.len(), self.x.len() * self.x.dtype().size());
        if upstream.is_empty() {
            return crate::cpu::fill(out);
        }
        let upstream = Upstream::new(upstream.clone(), self.y.is_none())?;
        if self.x.dtype().is_complex() {
            let (element, len) = states::needed_parts(self)?;
            with_scalar!(element, E => {
                ReadyStates::<E>::new(self, len)?.gradient(&upstream, bytemuck::cast_slice_mut(out))
            })
        } else {
            let qubits = ReadyQubits::new(self)?;
            in_precision!(self.precision, T => qubits.gradient::<T>(upstream, bytemuck::cast_slice_mut(out)))
        }
    }
}
