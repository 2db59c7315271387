//! A read-out as kernels for the caller's own CUDA stream.

use super::{CudaProgram, Direction};
use crate::{Error, Measurement, Readout, Result};

impl Readout<'_> {
    /// One direction of a measurement, for any rows of this shape and type and any weights on a GPU.
    ///
    /// It needs no GPU, and no rows here. Its calls take rows to which any layout has been applied.
    pub fn cuda_program(
        &self,
        measurement: &Measurement,
        direction: Direction,
    ) -> Result<CudaProgram> {
        let task = self.task(measurement)?;
        let shape = self.shape();
        if shape.scaling.is_some() {
            return Err(Error::Argument(
                "a program on a CUDA stream takes no `scale` or `offset`; scale the rows first"
                    .into(),
            ));
        }
        let plan = match (measurement, direction) {
            (Measurement::State, Direction::Forward) => &self.plan_for_states()?,
            _ => &*task.plan,
        };
        Ok(CudaProgram::new(plan, shape.dtype, &task.measurement, direction))
    }
}
