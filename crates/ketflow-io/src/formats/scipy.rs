//! The members by which `scipy.sparse.save_npz` stores a matrix.

use ketflow_runtime::{Error, Result, excerpt, memory};
use ketflow_tensor::{Indices, SparseTensor, Tensor};

/// `member` reads the array under a key, and `has` says whether there is one.
pub(super) fn read(
    format: &str,
    has: impl Fn(&str) -> bool,
    member: impl Fn(&str) -> Result<Tensor>,
) -> Result<SparseTensor> {
    let indices = |key| Indices::all(&member(key)?.view());
    let shape = indices("shape")?;
    let shape: &[usize] = bytemuck::cast_slice(shape.bytes());
    let data = member("data")?;
    let compressed = |matrix, by_rows| {
        SparseTensor::from_compressed(
            &member("indptr")?.view(),
            &member("indices")?.view(),
            &data.view(),
            matrix,
            by_rows,
        )
    };
    match (format, shape) {
        ("csr", &[len]) => compressed([1, len], true)?.reshape(shape),
        ("csr" | "bsr" | "csc", &[rows, columns]) => compressed([rows, columns], format != "csc"),
        ("coo", _) if has("coords") => {
            SparseTensor::from_coo(&member("coords")?.view(), &data.view(), shape)
        }
        ("coo", _) => {
            let axes = [member("row")?, member("col")?];
            SparseTensor::from_axes(&axes.each_ref().map(Tensor::view), &data.view(), shape)
        }
        ("dia", &[rows, columns]) => diagonals(&indices("offsets")?, data, [rows, columns]),
        _ => {
            let format = excerpt(format);
            Err(Error::format(format!("SciPy has no format {format} of shape {shape:?}")))
        }
    }
}

/// `data[k, j]` belongs at row `j - offsets[k]` and column `j`. What falls outside is padding.
fn diagonals(offsets: &Tensor, data: Tensor, shape: [usize; 2]) -> Result<SparseTensor> {
    let offsets: &[i64] = bytemuck::cast_slice(offsets.bytes());
    let len = match *data.shape() {
        [count, len] if count == offsets.len() => len,
        _ => return Err(Error::format("its diagonals and their offsets differ in number")),
    };
    // Each value's place and position, in vectors that grow by doubling.
    memory::require(data.view().len() as u128 * 48, "save it as csr")?;
    let mut coords = Vec::new();
    let mut kept = Vec::new();
    for (diagonal, &offset) in offsets.iter().enumerate() {
        for column in 0..len.min(shape[1]) {
            let row = (column as i64).saturating_sub(offset);
            if (row as usize) < shape[0] {
                coords.extend([row, column as i64]);
                kept.push(diagonal * len + column);
            }
        }
    }
    let values = data.reshape(&[offsets.len() * len])?.take_rows(&kept)?;
    SparseTensor::new(Tensor::from_slice(&coords, &[kept.len(), 2])?, values, &shape)?
        .without_zeros()
}
