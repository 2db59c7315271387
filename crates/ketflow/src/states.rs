use std::ops::Range;

use crate::{DType, Labels, Order, Plan, Precision, Result, Tensor, memory};

/// A state for each row, and what is known of those rows.
#[derive(Debug)]
pub struct States {
    /// Complex, of shape `[rows, 2^qubits]`.
    pub amplitudes: Tensor,
    /// The number of qubits.
    pub qubits: usize,
    /// None for the encodings whose index is a position.
    pub order: Option<Order>,
    /// The rows' numbers, labels and norms.
    pub rows: RowInfo,
}

/// What encoding some rows leaves besides their states and norms.
pub(crate) struct Outcome {
    pub skipped: Vec<usize>,
    pub labels: Option<Labels>,
}

impl States {
    /// Allocates the states and norms of a run of rows, and has `fill` make them.
    pub(crate) fn make(
        plan: &Plan,
        precision: Precision,
        rows: Range<usize>,
        way_out: &str,
        fill: impl FnOnce(&mut [u8], &mut [f64]) -> Result<Outcome>,
    ) -> Result<Self> {
        memory::require(rows.len() as u128 * plan.state_bytes(precision)? as u128, way_out)?;
        let mut amplitudes =
            Tensor::for_overwrite(precision.dtype(), &[rows.len(), 1 << plan.qubits])?;
        let mut norms = norms(plan, rows.len())?;
        let Outcome { skipped, labels } = fill(amplitudes.bytes_mut(), floats(&mut norms))?;
        amplitudes.remove_rows(&skipped);
        let rows = RowInfo::new(rows, &skipped, labels, norms);
        Ok(Self { amplitudes, qubits: plan.qubits, order: plan.order, rows })
    }
}

pub(crate) fn norms(plan: &Plan, rows: usize) -> Result<Option<Tensor>> {
    plan.has_norms().then(|| Tensor::for_overwrite(DType::F64, &[rows])).transpose()
}

pub(crate) fn floats(norms: &mut Option<Tensor>) -> &mut [f64] {
    norms.as_mut().and_then(Tensor::values_mut).unwrap_or_default()
}

/// One entry for each state.
#[derive(Debug)]
pub struct RowInfo {
    /// The number of its row in the data.
    pub numbers: RowNumbers,
    /// How many rows between them were skipped.
    pub skipped: usize,
    /// Its label, if labels were asked for.
    pub labels: Option<Labels>,
    /// For amplitude encoding, the float64 2-norm that the padded row was divided by.
    pub norms: Option<Tensor>,
}

/// Numbers of rows, which are listed only when they are not consecutive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RowNumbers {
    /// Every row of a range.
    Run(Range<usize>),
    /// These rows.
    List(Vec<usize>),
}

impl RowNumbers {
    /// How many there are.
    pub fn len(&self) -> usize {
        match self {
            Self::Run(run) => run.len(),
            Self::List(list) => list.len(),
        }
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The numbers, in the type that files and NumPy hold them in.
    pub fn to_vec(&self) -> Vec<i64> {
        match self {
            Self::Run(run) => run.clone().map(|row| row as i64).collect(),
            Self::List(list) => list.iter().map(|&row| row as i64).collect(),
        }
    }
}

impl RowInfo {
    /// Describes the run `rows` without the `skipped` ones, which are counted from its start.
    pub(crate) fn new(
        rows: Range<usize>,
        skipped: &[usize],
        labels: Option<Labels>,
        mut norms: Option<Tensor>,
    ) -> Self {
        if skipped.is_empty() {
            return Self { numbers: RowNumbers::Run(rows), skipped: 0, labels, norms };
        }
        let mut gaps = skipped.iter().peekable();
        let kept: Vec<_> = (0..rows.len()).filter(|row| gaps.next_if_eq(&row).is_none()).collect();
        if let Some(norms) = &mut norms {
            norms.remove_rows(skipped);
        }
        let labels = labels.map(|labels| labels.pick(kept.iter().copied()));
        Self {
            numbers: RowNumbers::List(kept.iter().map(|row| rows.start + row).collect()),
            skipped: skipped.len(),
            labels,
            norms,
        }
    }
}
