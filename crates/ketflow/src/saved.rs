//! The `.npz` layout of states: its members, its versions, and reading it back.

use std::path::Path;

use ketflow_io::NpzFile;
use ketflow_io::write::{AtomicFile, NpyType, NpzWriter, ending};
use ketflow_tensor::Indices;

use crate::{
    DType, Encoding, Error, Order, Plan, Result, RowInfo, RowNumbers, SparseStates, Tensor,
    TensorView, interrupt,
};

/// The zip file's comment is this and the version. Version 2 added `order` and `encoding`.
const COMMENT: &str = "ketflow states, version ";
const VERSION: u32 = 2;

/// What holds for all states of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    /// The number of qubits.
    pub qubits: usize,
    /// None where the index is a position, and in files of version 1.
    pub order: Option<Order>,
    /// The encoding as text. None in files of version 1.
    pub encoding: Option<String>,
}

impl Description {
    pub(crate) fn of(plan: &Plan, encoding: &Encoding) -> Self {
        Self { qubits: plan.qubits, order: plan.order, encoding: Some(encoding.to_string()) }
    }
}

/// The arrays that hold some states.
#[derive(Debug)]
pub enum Amplitudes<T> {
    /// A row for each.
    Dense(T),
    /// The pointers, indices and values of compressed rows.
    Sparse([T; 3]),
}

/// The contents of a `.npz` of states.
#[derive(Debug)]
pub struct SavedStates {
    /// Bit for bit as they were written.
    pub amplitudes: Amplitudes<Tensor>,
    /// Their qubits, order and encoding.
    pub description: Description,
    /// The rows' numbers, labels and norms.
    pub rows: RowInfo,
}

pub(crate) fn start_npz<'a>(
    file: &'a AtomicFile,
    description: &Description,
) -> Result<NpzWriter<'a>> {
    let mut npz = NpzWriter::new(file.file(), &format!("{COMMENT}{VERSION}"))?;
    if let Some(order) = description.order {
        npz.add_text("order", order.name())?;
    }
    if let Some(encoding) = &description.encoding {
        npz.add_text("encoding", encoding)?;
    }
    Ok(npz)
}

/// Writes states that are in memory to a `.npz`, which is replaced only once it is complete.
///
/// `scipy.sparse.load_npz` opens one of sparse states.
pub fn save_states(
    path: impl AsRef<Path>,
    amplitudes: &Amplitudes<TensorView>,
    description: &Description,
    rows: &RowInfo,
) -> Result<()> {
    let count = rows.numbers.len();
    ending(path.as_ref(), &["npz"])?;
    AtomicFile::write(path.as_ref(), |file| {
        if let Amplitudes::Dense(states) = amplitudes {
            file.reserve((states.len() * states.dtype().size()) as u128);
        }
        let mut npz = start_npz(file, description)?;
        match amplitudes {
            Amplitudes::Dense(states) => add(&mut npz, "states", states)?,
            Amplitudes::Sparse(parts) => {
                npz.describe_sparse(b"csr", &[count, 1 << description.qubits])?;
                for (key, part) in ["indptr", "indices", "data"].into_iter().zip(parts) {
                    add(&mut npz, key, part)?;
                }
            }
        }
        add(&mut npz, "rows", &TensorView::from_slice(&rows.numbers.to_vec(), &[count])?)?;
        if let Some(labels) = &rows.labels {
            npz.add_labels("labels", file, labels)?;
        }
        if let Some(norms) = &rows.norms {
            npz.add_tensor("norms", norms)?;
        }
        npz.finish()
    })
}

fn add(npz: &mut NpzWriter, key: &str, array: &TensorView) -> Result<()> {
    let Some(bytes) = array.contiguous() else { return npz.add_tensor(key, &array.to_tensor()?) };
    npz.start(key, &NpyType::like(array.dtype(), array.shape()), array.shape()[0])?;
    bytes.chunks(16 << 20).try_for_each(|bytes| interrupt::poll().and_then(|()| npz.push(bytes)))
}

impl SparseStates {
    /// Writes them as [`save_states`] does.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let parts = [&self.pointers, &self.indices, &self.amplitudes].map(Tensor::view);
        let description = Description {
            qubits: self.qubits,
            order: self.order,
            encoding: Some(self.encoding.to_string()),
        };
        save_states(path, &Amplitudes::Sparse(parts), &description, &self.rows)
    }
}

impl SavedStates {
    /// Opens a `.npz` that ketflow has written states to, in any version up to this one.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::read(&NpzFile::open(path)?)
            .map_err(|error| error.in_file(&path.display().to_string()))
    }

    fn read(file: &NpzFile) -> Result<Self> {
        match file.comment().strip_prefix(COMMENT).map(str::parse) {
            Some(Ok(1..=VERSION)) => {}
            Some(_) => {
                return Err(Error::format("its states are from a later ketflow; update this one"));
            }
            None => {
                return Err(Error::format(
                    "ketflow has not written states to it; use `read` for its arrays",
                ));
            }
        }
        let (amplitudes, shape) = if file.has("states") { dense(file) } else { sparse(file) }?;
        let numbers = numbers(&file.tensor("rows")?)?;
        let labels = if file.has("labels") { Some(file.labels("labels")?) } else { None };
        let norms = if file.has("norms") { Some(file.tensor("norms")?) } else { None };
        let count = numbers.len();
        if !matches!(shape[..], [rows, size] if rows == count && size.is_power_of_two())
            || labels.as_ref().is_some_and(|labels| labels.len() != count)
            || norms.as_ref().is_some_and(|norms| norms.shape() != [count])
        {
            return Err(damaged());
        }
        let text = |key| if file.has(key) { file.text(key).map(Some) } else { Ok(None) };
        let description = Description {
            qubits: shape[1].ilog2() as usize,
            order: text("order")?.map(|order| order.parse().map_err(Error::format)).transpose()?,
            encoding: text("encoding")?,
        };
        let rows = RowInfo { numbers: RowNumbers::List(numbers), skipped: 0, labels, norms };
        Ok(Self { amplitudes, description, rows })
    }
}

fn damaged() -> Error {
    Error::format("damaged: its arrays do not make states")
}

fn numbers(tensor: &Tensor) -> Result<Vec<usize>> {
    if !matches!(tensor.dtype(), DType::I32 | DType::I64) || tensor.shape().len() != 1 {
        return Err(damaged());
    }
    Ok(bytemuck::cast_slice(Indices::all(&tensor.view())?.bytes()).to_vec())
}

fn complex(tensor: Tensor) -> Result<Tensor> {
    if tensor.dtype().is_complex() { Ok(tensor) } else { Err(damaged()) }
}

/// The amplitudes and their shape.
fn dense(file: &NpzFile) -> Result<(Amplitudes<Tensor>, Vec<usize>)> {
    let states = complex(file.tensor("states")?)?;
    let shape = states.shape().to_vec();
    Ok((Amplitudes::Dense(states), shape))
}

fn sparse(file: &NpzFile) -> Result<(Amplitudes<Tensor>, Vec<usize>)> {
    let parts = [file.tensor("indptr")?, file.tensor("indices")?, complex(file.tensor("data")?)?];
    let shape = numbers(&file.tensor("shape")?)?;
    let pointers = numbers(&parts[0])?;
    let indices = numbers(&parts[1])?;
    // torch and SciPy are handed these arrays unchecked.
    let &[rows, size] = &shape[..] else { return Err(damaged()) };
    let is_valid = pointers.len().checked_sub(1) == Some(rows)
        && pointers.is_sorted()
        && [pointers[0], pointers[rows]] == [0, indices.len()]
        && parts[2].shape() == [indices.len()]
        && indices.iter().all(|&index| index < size);
    if !is_valid {
        return Err(damaged());
    }
    // They also need one type for both kinds of index, which holds the shape.
    let [pointers, indices, values] = parts;
    let is_suitable = pointers.dtype() == indices.dtype() && rows.max(size) <= i32::MAX as usize;
    let index_type = if is_suitable { indices.dtype() } else { DType::I64 };
    let parts = [pointers.widen(index_type)?, indices.widen(index_type)?, values];
    Ok((Amplitudes::Sparse(parts), shape))
}
