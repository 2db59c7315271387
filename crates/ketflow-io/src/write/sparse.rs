//! Writing sparse tensors as Matrix Market, FROSTT and SciPy's npz.

use std::io::Write;

use ketflow_runtime::{Error, Result, threads};
use ketflow_tensor::{DType, Element, SparseTensor, Tensor, with_element};

use super::write_behind::WriteBehind;
use super::{AtomicFile, NpyType, NpzWriter};
use crate::model::{Labels, ValueKind};

const LINES_PER_TASK: usize = 1 << 14;
const TASKS_AT_ONCE: usize = 16;
const USUAL_LINE_BYTES: usize = 36;

fn value_kind(dtype: DType) -> ValueKind {
    match dtype.kind() {
        'f' => ValueKind::Real,
        'c' => ValueKind::Complex,
        _ if dtype == DType::U64 => ValueKind::UnsignedInteger,
        _ => ValueKind::Integer,
    }
}

fn matrix_shape(shape: &[usize]) -> Result<[usize; 2]> {
    shape.try_into().map_err(|_| {
        Error::Data(format!("Matrix Market holds matrices, not {shape:?}; write .tns or .npz"))
    })
}

/// Text holds booleans as numbers, whose duplicates would add up to more than 1.
fn as_numbers(tensor: &SparseTensor) -> Result<SparseTensor> {
    if tensor.dtype() != DType::Bool {
        return Ok(tensor.clone());
    }
    let summed = tensor.coalesce()?;
    Ok(if summed.nnz() < tensor.nnz() { summed } else { tensor.clone() })
}

pub fn mtx(file: &AtomicFile, tensor: &SparseTensor) -> Result<()> {
    let tensor = as_numbers(tensor)?;
    let [rows, columns] = matrix_shape(tensor.shape())?;
    let kind = value_kind(tensor.dtype());
    let nnz = tensor.nnz();
    let header =
        format!("%%MatrixMarket matrix coordinate {kind} general\n{rows} {columns} {nnz}\n");
    lines(file, &header, tensor.values(), |entry| tensor.place(entry))
}

pub fn dense_mtx(file: &AtomicFile, matrix: &Tensor) -> Result<()> {
    let [rows, columns] = matrix_shape(matrix.shape())?;
    let kind = value_kind(matrix.dtype());
    let header = format!("%%MatrixMarket matrix array {kind} general\n{rows} {columns}\n");
    lines(file, &header, &matrix.permute(&[1, 0])?, |_| &[])
}

/// With MLIR's header, since a plain file loses the shape.
pub fn tns(file: &AtomicFile, tensor: &SparseTensor) -> Result<()> {
    let tensor = as_numbers(tensor)?;
    let exact = match tensor.dtype().kind() {
        'c' => false,
        'f' => true,
        _ => with_element!(tensor.dtype(), E => {
            let values: &[E] = bytemuck::cast_slice(tensor.values().bytes());
            values.iter().all(|value| value.to_f64().abs() < 2f64.powi(53))
        }),
    };
    if !exact || tensor.shape().is_empty() {
        return Err(Error::Data(format!(
            "a .tns file holds float64 values on one axis or more, which would change this {tensor:?}; write .npz"
        )));
    }
    let sizes: Vec<_> = tensor.shape().iter().map(usize::to_string).collect();
    let header = format!(
        "# extended FROSTT format\n{} {}\n{}\n",
        sizes.len(),
        tensor.nnz(),
        sizes.join(" ")
    );
    lines(file, &header, tensor.values(), |entry| tensor.place(entry))
}

/// A line for each value, after its 1-based place. Floats take the fewest digits that give them back.
fn lines<'a>(
    file: &AtomicFile,
    header: &str,
    values: &Tensor,
    place: impl Fn(usize) -> &'a [i64] + Sync,
) -> Result<()> {
    let count = values.view().len();
    let kind = value_kind(values.dtype());
    let parts = |entry: usize| {
        with_element!(values.dtype(), E => {
            bytemuck::cast_slice::<u8, E>(values.bytes())[entry].to_parts()
        })
    };
    let line = |text: &mut String, entry: usize| {
        let mut integer = itoa::Buffer::new();
        let mut float = zmij::Buffer::new();
        for at in place(entry) {
            text.extend([integer.format(at + 1), " "]);
        }
        let (int, re, im) = parts(entry);
        if kind == ValueKind::Complex {
            text.extend([float.format(re), " "]);
        }
        text.push_str(match kind {
            ValueKind::Real => float.format(re),
            ValueKind::Complex => float.format(im),
            ValueKind::UnsignedInteger => integer.format(int as u64),
            _ => integer.format(int),
        });
        text.push('\n');
    };
    let mut out = WriteBehind::new(file.file());
    out.write_all(header.as_bytes())?;
    let mut starts = (0..count).step_by(LINES_PER_TASK).peekable();
    while starts.peek().is_some() {
        let texts = threads::map(starts.by_ref().take(TASKS_AT_ONCE), |start| {
            let entries = start..count.min(start + LINES_PER_TASK);
            let mut text = String::with_capacity(entries.len() * USUAL_LINE_BYTES);
            entries.for_each(|entry| line(&mut text, entry));
            Ok(text)
        })?;
        texts.iter().try_for_each(|text| out.write_all(text.as_bytes()))?;
    }
    Ok(out.flush()?)
}

pub fn npz(file: &AtomicFile, tensor: &SparseTensor, labels: Option<&Labels>) -> Result<()> {
    // SciPy has no 16-bit floats.
    let is_half = matches!(tensor.dtype(), DType::F16 | DType::BF16);
    let tensor = if is_half { &tensor.widen(DType::F32)? } else { tensor };
    let mut npz = NpzWriter::new(file.file(), "")?;
    npz.describe_sparse(b"coo", tensor.shape())?;
    npz.add_tensor("data", tensor.values())?;
    // SciPy itself has int32 indices only for matrices and vectors.
    let coords = tensor.coords_by_axis(tensor.shape().len() <= 2)?;
    if tensor.shape().len() == 2 {
        let (rows, columns) = coords.bytes().split_at(coords.bytes().len() / 2);
        for (key, indices) in [("row", rows), ("col", columns)] {
            npz.start(key, &NpyType::like(coords.dtype(), &[tensor.nnz()]), tensor.nnz())?;
            npz.push(indices)?;
        }
    } else {
        npz.add_tensor("coords", &coords)?;
    }
    if let Some(labels) = labels {
        npz.add_labels("labels", file, labels)?;
    }
    npz.finish()
}

impl NpzWriter<'_> {
    /// Adds the members that tell SciPy a sparse array's `format` and `shape`.
    pub fn describe_sparse(&mut self, format: &[u8; 3], shape: &[usize]) -> Result<()> {
        self.start("format", &NpyType::scalar("|S3"), 0)?;
        self.push(format)?;
        self.start("_is_array", &NpyType::scalar("|b1"), 0)?;
        self.push(&[1])?;
        let sizes: &[i64] = bytemuck::cast_slice(shape);
        self.add_tensor("shape", &Tensor::from_slice(sizes, &[sizes.len()])?)
    }
}
