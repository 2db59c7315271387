//! What a backend is given for a measurement.

use std::borrow::Cow;

use crate::{DType, Measurement, Plan, Result};

/// A plan and a measurement that suits it. For some probabilities of a product state, they are only
/// those of the qubits in question.
pub(crate) struct Task<'a> {
    pub plan: Cow<'a, Plan>,
    pub measurement: Cow<'a, Measurement>,
}

impl<'a> Task<'a> {
    pub fn new(plan: &'a Plan, measurement: &'a Measurement) -> Result<Self> {
        let mut task = Self { plan: Cow::Borrowed(plan), measurement: Cow::Borrowed(measurement) };
        if let Measurement::Probabilities(qubits) = measurement
            && (1..plan.qubits).contains(&qubits.len())
        {
            measurement.check_qubits(plan)?;
            if let Some(marginal) = plan.marginal(qubits) {
                let all = Measurement::Probabilities((0..qubits.len()).collect());
                task = Self { plan: Cow::Owned(marginal), measurement: Cow::Owned(all) };
            }
        }
        task.measurement.check(&task.plan).map(|()| task)
    }

    /// Their type and shape.
    pub fn results(&self, rows: usize) -> (DType, [usize; 2]) {
        (self.measurement.dtype(&self.plan), [rows, self.measurement.width(&self.plan)])
    }
}
