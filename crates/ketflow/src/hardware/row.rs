//! One row by its entries, so that a sparse one is never made dense.

use ketflow_encode::Rows;
use ketflow_runtime::steps;

use crate::{Complex64, DType, Plan, Result, Start, TensorView, cpu};

/// A dense row is widened this many values at a time.
const WIDENED_VALUES: usize = 1 << 16;

pub struct Row {
    /// By rising position. -0 is among them, since an angle can tell it from 0.
    entries: Vec<(u64, Complex64)>,
    is_complex: bool,
}

/// The state that a row's gates act on.
pub enum RowStart {
    /// It is the same for all rows.
    Shared,
    /// The start's qubits that are 1.
    Ones(Vec<usize>),
    /// The non-zeros among the row's own values, which are not normalised.
    Amplitudes(Vec<(u64, Complex64)>),
}

fn widened(values: &TensorView) -> Result<Vec<Complex64>> {
    Ok(bytemuck::cast_slice(values.to_tensor()?.widen(DType::C128)?.bytes()).to_vec())
}

impl Row {
    pub fn new(row: &Rows) -> Result<Self> {
        let mut entries = Vec::new();
        match row {
            Rows::Sparse(csr, row) => {
                let stored = csr.entries(row.clone());
                let columns = csr.columns_of(stored.clone())?.into_iter().map(|at| at as u64);
                entries.extend(columns.zip(widened(&csr.values().slice(0, stored))?));
            }
            Rows::Dense(view) => {
                let flat = view.to_tensor()?.reshape(&[view.len()])?;
                let is_stored = |value: &Complex64| value.re.to_bits() != 0 || value.im != 0.0;
                for run in steps(0..view.len(), WIDENED_VALUES) {
                    let values = (run.start as u64..).zip(widened(&flat.view().slice(0, run))?);
                    entries.extend(values.filter(|(_, value)| is_stored(value)));
                }
            }
        }
        Ok(Self { entries, is_complex: row.dtype().is_complex() })
    }

    pub fn value(&self, position: usize) -> Complex64 {
        let found = self.entries.binary_search_by_key(&(position as u64), |entry| entry.0);
        found.map_or(Complex64::ZERO, |at| self.entries[at].1)
    }

    pub fn has_valid_angles(&self, plan: &Plan) -> bool {
        plan.has_valid_angles(|column| match (self.is_complex, column % 2) {
            (false, _) => self.value(column).re,
            (true, 0) => self.value(column / 2).re,
            (true, _) => self.value(column / 2).im,
        })
    }

    /// None if it has none. `start` is the plan of the start alone, and `stored` this row as it came.
    pub fn start(&self, start: &Plan, stored: &Rows) -> Result<Option<RowStart>> {
        let non_zeros =
            self.entries.iter().copied().filter(|&(position, value)| {
                position < start.width as u64 && value != Complex64::ZERO
            });
        Ok(match start.start {
            Start::ScaledCopy { .. } => {
                let entries = Vec::from_iter(non_zeros);
                let is_valid = entries.iter().all(|(_, value)| value.is_finite())
                    && entries.len() + padding(start).len() > 0;
                is_valid.then_some(RowStart::Amplitudes(entries))
            }
            Start::OneHot { bits: true } => {
                let ones = non_zeros.map(|(at, value)| (value.re == 1.0).then_some(at as usize));
                ones.collect::<Option<_>>().map(RowStart::Ones)
            }
            Start::OneHot { bits: false } => {
                // From the stored type, since float64 would round a large index.
                let index = stored.with_dense(|row| cpu::basis_indices(start, row, 0..1))?[0];
                let ones = |index: u64| (0..start.qubits).filter(move |bit| index >> bit & 1 == 1);
                index.map(|index| RowStart::Ones(ones(index).collect()))
            }
            _ => Some(RowStart::Shared),
        })
    }
}

/// The entries that an amplitude start adds after the row's own, unless they are zeros.
pub fn padding(start: &Plan) -> impl ExactSizeIterator<Item = (u64, Complex64)> {
    let (positions, value) = match start.start {
        Start::ScaledCopy { pad } if pad != Complex64::ZERO => {
            (start.width..1 << start.qubits, pad)
        }
        _ => (0..0, Complex64::ZERO),
    };
    positions.map(move |position| (position as u64, value))
}
