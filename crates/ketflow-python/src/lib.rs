//! `ketflow._native`: the only crate that knows Python. Signatures and docstrings are in the package.

mod array;
#[allow(unsafe_code)]
mod arrow;
mod circuit;
#[allow(unsafe_code)]
mod dlpack;
mod encode;
mod errors;
mod expression;
mod fit;
mod frame;
mod input;
mod job;
mod kernel;
mod keywords;
mod labels;
mod loader;
#[allow(unsafe_code)]
mod ndarray;
#[allow(unsafe_code)]
mod numbers;
mod options;
mod progress;
mod readout;
mod recent;
mod saved;
mod sparse;
mod synthesize;
#[allow(unsafe_code)]
mod torch_threads;
mod xla;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;
    use std::path::PathBuf;

    use ketflow::cpu::{self, SimdLevel};
    use ketflow::{DType, Device, Layout, Stored, Tensor, threads};
    use pyo3::prelude::*;
    use pyo3::types::PyDict;

    #[pymodule_export]
    use crate::array::Array;
    #[pymodule_export]
    use crate::arrow::ArrowStream;
    #[pymodule_export]
    use crate::circuit::Circuit;
    #[pymodule_export]
    use crate::encode::{Facts, encode, encode_sparse};
    use crate::errors::{Raise, detached};
    #[pymodule_export]
    use crate::expression::Expression;
    #[pymodule_export]
    use crate::fit::fit;
    #[pymodule_export]
    use crate::frame::Frame;
    use crate::input::Input;
    #[pymodule_export]
    use crate::job::PreparedJob;
    #[pymodule_export]
    use crate::kernel::{
        fidelities, fidelity_gradient, kernel, projected_kernel, simulated_qubits,
    };
    use crate::keywords::parse;
    use crate::labels::LabelList;
    #[pymodule_export]
    use crate::labels::Texts;
    #[pymodule_export]
    use crate::loader::{Epoch, Loader};
    #[pymodule_export]
    use crate::numbers::{nested_numbers, object_numbers};
    #[pymodule_export]
    use crate::options::{Encoding, Options, PlanFacts, defaults};
    #[pymodule_export]
    use crate::readout::{
        Measurement, Shots, backward, bloch, expect, jacobian, measure, probabilities, sample,
    };
    #[pymodule_export]
    use crate::recent::{cached_options, take_options};
    #[pymodule_export]
    use crate::saved::{load_states, save_states};
    #[pymodule_export]
    use crate::sparse::{Sparse, SparseLevels, SparseRows};
    #[pymodule_export]
    use crate::synthesize::{RowCircuit, synthesize};
    #[pymodule_export]
    use crate::torch_threads::TorchThreads;
    #[pymodule_export]
    use crate::xla::{register_xla_job, xla_handlers};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[derive(IntoPyObject)]
    enum Read {
        Dense(Array),
        Sparse(Sparse),
    }

    /// The features and any labels.
    #[pyfunction]
    fn read(
        data: &Bound<'_, PyAny>,
        reading: &Bound<'_, PyDict>,
    ) -> PyResult<(Read, Option<LabelList>)> {
        let input = Input::new(data, reading)?;
        detached(data.py(), || {
            let (stored, labels) = Stored::with_labels(&input.into_dataset()?)?;
            let features = match stored {
                Stored::Dense(tensor) => Read::Dense(tensor.in_numpy()?.into()),
                Stored::Sparse(tensor) => {
                    Read::Sparse(Sparse(tensor.widen(tensor.dtype().in_numpy())?))
                }
            };
            Ok((features, LabelList::new(labels)?))
        })
    }

    #[pyfunction]
    fn write(path: PathBuf, data: &Bound<'_, PyAny>) -> PyResult<()> {
        let options = ketflow::ReadOptions { exact: true, ..Default::default() };
        let input = Input::with_options(data, options, 0)?;
        detached(data.py(), || input.into_dataset()?.write(path))
    }

    /// Fails if the data's files, or those of its labels, include `output`.
    #[pyfunction]
    fn refuse_as_output(
        data: &Bound<'_, PyAny>,
        reading: &Bound<'_, PyDict>,
        output: PathBuf,
    ) -> PyResult<()> {
        let input = Input::new(data, reading)?;
        detached(data.py(), || input.into_dataset()?.refuse_as_output(&output))
    }

    /// For each axis after the layout, the one before that it is.
    #[pyfunction]
    fn layout_axes(text: &str, shape: Vec<usize>) -> PyResult<Vec<usize>> {
        let layout = parse::<Layout>(text)?;
        layout.shape(&shape).map(|_| layout.axes().to_vec()).raise()
    }

    #[pyfunction]
    fn set_num_threads(count: usize) -> PyResult<()> {
        threads::set_count(count).raise()
    }

    #[pyfunction]
    fn get_num_threads() -> PyResult<usize> {
        threads::count().raise()
    }

    #[pyfunction]
    fn devices() -> Vec<String> {
        Device::usable().iter().map(Device::to_string).collect()
    }

    #[pyfunction]
    fn add_wheel_folder(folder: std::path::PathBuf) {
        ketflow::add_wheel_folder(folder);
    }

    #[pyfunction]
    fn empty_cache(py: Python<'_>) -> PyResult<()> {
        detached(py, ketflow::empty_cache)
    }

    /// The assembler's report on every CUDA kernel, compiled for a compute capability such as 90.
    #[pyfunction]
    fn compile_kernels(py: Python<'_>, architecture: i32) -> PyResult<String> {
        detached(py, || ketflow::compile_kernels(architecture))
    }

    /// The instruction sets of this processor, best first.
    #[pyfunction]
    fn simd_levels() -> Vec<&'static str> {
        SimdLevel::ALL
            .iter()
            .filter(|level| level.is_available())
            .map(|level| level.name())
            .collect()
    }

    #[pyfunction]
    fn select_simd_level(name: &str) -> PyResult<()> {
        parse::<SimdLevel>(name)?.select().raise()
    }

    /// Allocates and fills bytes as `encode` does: the floor that benchmarks compare with.
    #[pyfunction]
    fn fill(py: Python<'_>, bytes: usize) -> PyResult<Array> {
        detached(py, || {
            let mut tensor = Tensor::for_overwrite(DType::U8, &[bytes])?;
            cpu::fill(tensor.bytes_mut()).map(|()| tensor.into())
        })
    }

    #[pyfunction]
    fn run_command(py: Python<'_>, args: Vec<OsString>) -> u8 {
        py.detach(|| ketflow_cli::run(args))
    }
}
