use std::ops::Range;

use ketflow_runtime::{Error, Result, memory};
use ketflow_tensor::{Buffer, DType, Tensor, TensorView};

use super::Texts;
use super::rounding::first_rounded;
use super::values::first_nan;

/// A label for each row, in the type that the file gave it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Labels {
    /// A number for each row, or an array of them.
    Numbers {
        /// Their type.
        dtype: DType,
        /// Axis 0 counts the rows.
        shape: Vec<usize>,
        /// The values in row-major, native order.
        bytes: Vec<u8>,
    },
    /// A string for each row.
    Text(Texts),
}

impl Labels {
    /// Copies a view of rank 1 or more.
    pub fn from_view(view: &TensorView) -> Self {
        let mut bytes = vec![0; view.len() * view.dtype().size()];
        view.gather(0, &mut bytes);
        Self::Numbers { dtype: view.dtype(), shape: view.shape().to_vec(), bytes }
    }

    pub(crate) fn from_tensor(tensor: &Tensor) -> Result<Self> {
        if tensor.shape().is_empty() {
            return Err(Error::format("it is a single number, not a label for each row"));
        }
        memory::require(tensor.bytes().len() as u128, "use smaller labels")?;
        Ok(Self::from_view(&tensor.view()))
    }

    /// Fails unless `count` strings with `bytes` in all fit. Each has a handle and a heap block.
    pub(crate) fn require_room_for_text(count: usize, bytes: u128) -> Result<()> {
        memory::require(count as u128 * 80 + bytes, "use numbers as labels").map(drop)
    }

    /// The least memory that a row's label takes.
    pub(crate) fn row_bytes(&self) -> usize {
        match self {
            Self::Numbers { dtype, shape, .. } => {
                shape[1..].iter().product::<usize>() * dtype.size()
            }
            Self::Text(_) => size_of::<String>(),
        }
    }

    /// The type of the numbers. None for text.
    pub fn dtype(&self) -> Option<DType> {
        match self {
            Self::Numbers { dtype, .. } => Some(*dtype),
            Self::Text(_) => None,
        }
    }

    /// Converts numbers to a type that is common to theirs and others', unless that rounds one.
    pub(crate) fn widen(&mut self, wide: DType) -> Result<()> {
        if self.dtype() == Some(wide) {
            return Ok(());
        }
        let Some(numbers) = self.to_tensor()? else { return Ok(()) };
        if let Some((_, label)) = first_rounded(numbers.dtype(), numbers.bytes(), wide) {
            return Err(Error::format(format!(
                "the label {label} would be rounded to join others as {wide}; store all labels in one type"
            )));
        }
        *self = Self::from_view(&numbers.widen(wide)?.view());
        Ok(())
    }

    /// The labels in some columns: those of the only one, or if `stack`, all side by side.
    pub(crate) fn of_columns(mut columns: Vec<Self>, stack: bool) -> Result<Option<Self>> {
        if !stack || matches!(columns[..], [] | [Self::Text(_)]) {
            return Ok(columns.pop());
        }
        let Some(types) = columns.iter().map(Self::dtype).collect::<Option<Vec<_>>>() else {
            return Err(Error::format(
                "several labels a row must all be numbers; give a column of text as the only `label`",
            ));
        };
        let dtype = DType::common(&types).in_numpy();
        let rows = columns[0].len();
        if columns.iter().any(|column| column.len() != rows) {
            return Err(Error::format("the arrays of labels differ in length"));
        }
        columns.iter_mut().try_for_each(|column| column.widen(dtype))?;
        let row_bytes: usize = columns.iter().map(Self::row_bytes).sum();
        let mut joined = Vec::with_capacity(rows * row_bytes);
        for row in 0..rows {
            for column in &columns {
                if let Self::Numbers { bytes, .. } = column {
                    let size = column.row_bytes();
                    joined.extend_from_slice(&bytes[row * size..][..size]);
                }
            }
        }
        let shape = vec![rows, row_bytes / dtype.size()];
        Ok(Some(Self::Numbers { dtype, shape, bytes: joined }))
    }

    /// Fails if a label is NaN, which stands for a missing one. `first` numbers the first row.
    pub(crate) fn refuse_nan(&self, first: usize) -> Result<()> {
        let Self::Numbers { dtype, bytes, .. } = self else { return Ok(()) };
        let Some(value) = first_nan(*dtype, bytes) else { return Ok(()) };
        let row = first + value * dtype.size() / self.row_bytes();
        Err(Error::format(format!("row {row} has no label (NaN); fill it in or remove the row")))
    }

    pub(crate) fn no_numbers(dtype: DType) -> Self {
        Self::Numbers { dtype, shape: vec![0], bytes: Vec::new() }
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        match self {
            Self::Numbers { shape, .. } => shape[0],
            Self::Text(texts) => texts.len(),
        }
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The labels as a tensor of a NumPy type, unless they are text.
    pub fn to_tensor(&self) -> Result<Option<Tensor>> {
        let Self::Numbers { dtype, shape, bytes } = self else { return Ok(None) };
        let mut buffer = Buffer::new(bytes.len())?;
        buffer.copy_from_slice(bytes);
        Tensor::new(*dtype, shape, buffer)?.in_numpy().map(Some)
    }

    /// The labels of some rows.
    pub fn slice(&self, rows: Range<usize>) -> Self {
        match self {
            Self::Text(texts) => Self::Text(texts.slice(rows)),
            Self::Numbers { dtype, shape, bytes } => {
                let size = self.row_bytes();
                Self::Numbers {
                    dtype: *dtype,
                    shape: [&[rows.len()], &shape[1..]].concat(),
                    bytes: bytes[rows.start * size..rows.end * size].to_vec(),
                }
            }
        }
    }

    /// The labels of these rows, in this order.
    pub fn pick(&self, rows: impl Iterator<Item = usize>) -> Self {
        match self {
            Self::Text(texts) => Self::Text(rows.map(|row| &texts[row]).collect()),
            Self::Numbers { dtype, shape, bytes } => {
                let size = self.row_bytes();
                let mut shape = [&[0], &shape[1..]].concat();
                let mut picked = Vec::new();
                for row in rows {
                    picked.extend_from_slice(&bytes[row * size..][..size]);
                    shape[0] += 1;
                }
                Self::Numbers { dtype: *dtype, shape, bytes: picked }
            }
        }
    }

    /// Adds labels at the end.
    ///
    /// # Panics
    /// If they are of another type.
    pub fn append(&mut self, more: Self) {
        assert_eq!(self.slice(0..0), more.slice(0..0));
        let added = more.len();
        match (self, more) {
            (Self::Numbers { shape, bytes, .. }, Self::Numbers { bytes: more, .. }) => {
                shape[0] += added;
                bytes.extend(more);
            }
            (Self::Text(texts), Self::Text(more)) => texts.append(&more),
            _ => unreachable!("the types are equal"),
        }
    }
}
