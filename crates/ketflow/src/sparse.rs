//! States that store only their non-zero amplitudes.

use ketflow_encode::{Recipe, cpu};
use ketflow_runtime::steps;
use ketflow_tensor::{Csr, Indices};

use crate::rows::Rows;
use crate::{
    Complex64, DType, Data, Device, Encoding, Error, Invalid, Labels, Options, Order, Plan, Result,
    RowInfo, SparseTensor, Tensor, TensorView, threads,
};

const MAX_QUBITS: usize = 62;
/// Dense rows are searched for their non-zeros about this many values at a time.
const SEARCH_VALUES: usize = 1 << 20;

/// A state for each row, as a matrix of `2^qubits` columns in compressed rows.
///
/// `pointers` and `indices` are int32 if everything fits that, and otherwise int64.
#[derive(Debug)]
pub struct SparseStates {
    /// Where each state's entries start, and then their number.
    pub pointers: Tensor,
    /// Each entry's basis index. They rise within a state.
    pub indices: Tensor,
    /// Each entry's complex amplitude.
    pub amplitudes: Tensor,
    /// The number of qubits.
    pub qubits: usize,
    /// None for the encodings whose index is a position.
    pub order: Option<Order>,
    /// The rows' numbers, labels and norms.
    pub rows: RowInfo,
}

/// The sparse state of every row of `data`, for `amplitude` and the two basis encodings.
///
/// For sparse data, time and memory follow the number of rows and entries, up to 62 qubits.
///
/// ```
/// use ketflow::{Encoding, Options, SparseTensor};
///
/// let row = SparseTensor::from_slices(&[7, 1 << 61], &[3.0, 4.0], &[1 << 62])?;
/// let states = ketflow::encode_sparse(&row, &Encoding::default(), &Options::default())?;
/// assert_eq!((states.qubits, states.indices.values()), (62, Some(&[7i64, 1 << 61][..])));
/// # Ok::<(), ketflow::Error>(())
/// ```
pub fn encode_sparse<'a>(
    data: impl Into<Data<'a>>,
    encoding: &Encoding,
    options: &Options,
) -> Result<SparseStates> {
    if options.device != Device::Cpu {
        return Err(Error::Device(
            "sparse states are made on the CPU only; use device=\"cpu\"".into(),
        ));
    }
    let mut rows = Rows::new(data.into(), encoding, options.layout.as_ref())?;
    let plan = encoding.plan(rows.width, rows.dtype, options.qubits, options.order)?;
    if !matches!(plan.recipe, Recipe::OneHot { .. } | Recipe::ScaledCopy { pad: Complex64::ZERO }) {
        return Err(Error::Argument(format!(
            "the states of {encoding} are dense; only amplitude, padded with 0, and the basis encodings give sparse ones"
        )));
    }
    if plan.qubits > MAX_QUBITS {
        return Err(Error::Data(format!(
            "sparse states have up to {MAX_QUBITS} qubits, not {}",
            plan.qubits
        )));
    }
    rows.compress()?;
    let (csr, labels) = match rows.compressed()? {
        Some((csr, labels)) if plan.has_norms() => (csr.clone(), labels),
        _ => gather(&rows, &plan, options.invalid)?,
    };
    let mut norms = Tensor::for_overwrite(DType::F64, &[rows.count])?;
    let (amplitudes, skipped) =
        cpu::encode_sparse(&csr, options.dtype, bytemuck::cast_slice_mut(norms.bytes_mut()))?;
    if let (Some(&row), Invalid::Error) = (skipped.first(), options.invalid) {
        return Err(rows.located(plan.explain_sparse(&csr, row), 0));
    }
    let index_type =
        if plan.qubits < 31 && csr.nnz() <= i32::MAX as usize { DType::I32 } else { DType::I64 };
    let (pointers, indices, amplitudes) = without_rows(&csr, amplitudes, &skipped, index_type)?;
    let info = RowInfo::new(0..rows.count, &skipped, labels, plan.has_norms().then_some(norms));
    Ok(SparseStates {
        pointers,
        indices,
        amplitudes,
        qubits: plan.qubits,
        order: plan.order,
        rows: info,
    })
}

/// Each row's non-zeros or, for a basis encoding, its 1. A row without a valid index stays empty.
fn gather(rows: &Rows, plan: &Plan, invalid: Invalid) -> Result<(Csr, Option<Labels>)> {
    let (mut pieces, mut labels, step) =
        (Vec::new(), rows.no_labels().cloned(), SEARCH_VALUES.div_ceil(plan.width));
    let piece = |first: usize, batch: TensorView| {
        let count = batch.shape()[0];
        if plan.has_norms() {
            return SparseTensor::from_dense(&batch)?.reshape(&[count, plan.width]);
        }
        let indices = cpu::basis_indices(plan, &batch, 0..count)?;
        if let Some(row) =
            indices.iter().position(Option::is_none).filter(|_| invalid == Invalid::Error)
        {
            return Err(rows.located(plan.explain(&batch, row), first));
        }
        let coords: Vec<_> = indices
            .iter()
            .zip(0..)
            .filter_map(|(index, row)| Some([row, (*index)? as i64]))
            .collect();
        SparseTensor::from_slices(
            coords.as_flattened(),
            &vec![1u8; coords.len()],
            &[count, 1 << plan.qubits],
        )
    };
    rows.for_each_batch(|first, batch, more| {
        if let (Some(all), Some(more)) = (&mut labels, more) {
            all.append(more);
        }
        pieces.extend(threads::map(steps(0..batch.shape()[0], step), |run| {
            piece(first + run.start, batch.slice(0, run))
        })?);
        Ok(())
    })?;
    if pieces.is_empty() {
        pieces.push(SparseTensor::from_slices::<u8>(&[], &[], &[0, plan.width])?);
    }
    Ok((Csr::from_tensor(&SparseTensor::concat(&pieces, 0)?)?, labels))
}

/// The pointers, indices and amplitudes of all rows but the `skipped` ones.
fn without_rows(
    csr: &Csr,
    mut amplitudes: Tensor,
    skipped: &[usize],
    index_type: DType,
) -> Result<(Tensor, Tensor, Tensor)> {
    let mut indices = Indices::convert(&csr.columns(), index_type)?.reshape(&[csr.nnz()])?;
    let dropped: Vec<_> = skipped.iter().flat_map(|&row| csr.entries(row..row + 1)).collect();
    indices.remove_rows(&dropped);
    amplitudes.remove_rows(&dropped);
    let (mut pointers, mut gaps) = (vec![0], skipped.iter().peekable());
    for row in (0..csr.shape()[0]).filter(|row| gaps.next_if_eq(&row).is_none()) {
        pointers.push(pointers[pointers.len() - 1] + csr.entries(row..row + 1).len() as i64);
    }
    Ok((
        Indices::convert(&TensorView::from_slice(&pointers, &[pointers.len()])?, index_type)?,
        indices,
        amplitudes,
    ))
}
