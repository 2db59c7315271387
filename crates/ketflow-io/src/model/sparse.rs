use ketflow_runtime::{Error, Result};
use ketflow_tensor::{Csr, DType, SparseTensor};

use super::Labels;

/// Sparse values in either form.
#[derive(Clone)]
pub enum Sparse {
    /// A list of entries.
    Tensor(SparseTensor),
    /// Compressed rows.
    Rows(Csr),
}

impl Sparse {
    /// The type of the values.
    pub fn dtype(&self) -> DType {
        match self {
            Self::Tensor(tensor) => tensor.dtype(),
            Self::Rows(rows) => rows.values().dtype(),
        }
    }

    /// The size of each axis.
    pub fn shape(&self) -> Vec<usize> {
        match self {
            Self::Tensor(tensor) => tensor.shape().to_vec(),
            Self::Rows(rows) => rows.shape().to_vec(),
        }
    }

    /// As a list of entries.
    pub fn to_tensor(&self) -> Result<SparseTensor> {
        match self {
            Self::Tensor(tensor) => Ok(tensor.clone()),
            Self::Rows(rows) => rows.to_tensor(),
        }
    }

    /// As compressed rows, with the axes after the first flattened.
    pub fn to_rows(&self) -> Result<Csr> {
        match self {
            Self::Tensor(tensor) => Csr::from_tensor(tensor),
            Self::Rows(rows) => Ok(rows.clone()),
        }
    }
}

/// All rows of a sparse data set.
pub struct SparseBatch {
    /// The features.
    pub values: Sparse,
    /// One label for each row, if there are labels.
    pub labels: Option<Labels>,
}

ketflow_runtime::choice! {
    /// What a text file says that its values are.
    #[allow(missing_docs)]
    ValueKind for "the field" {
        Real = "real",
        Integer = "integer",
        UnsignedInteger = "unsigned-integer",
        Complex = "complex",
        /// There are no values, and each entry is 1.
        Pattern = "pattern",
    }
}

impl ValueKind {
    /// The type that such values are read as.
    pub fn dtype(self) -> DType {
        match self {
            Self::Real | Self::Pattern => DType::F64,
            Self::Integer => DType::I64,
            Self::UnsignedInteger => DType::U64,
            Self::Complex => DType::C128,
        }
    }
}

ketflow_runtime::choice! {
    /// How the entries that a file leaves out follow from those that it has.
    #[allow(missing_docs)]
    Symmetry for "the symmetry" {
        General = "general",
        Symmetric = "symmetric",
        SkewSymmetric = "skew-symmetric",
        Hermitian = "hermitian",
    }
}

/// What the first lines of a Matrix Market or FROSTT file say.
///
/// ```
/// use ketflow_io::{SparseHeader, Symmetry};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("graph.mtx");
/// std::fs::write(&path, "%%MatrixMarket matrix coordinate pattern symmetric\n9 9 4\n")?;
/// let header = SparseHeader::read(&path)?;
/// assert_eq!((header.entries, header.symmetry), (Some(4), Symmetry::Symmetric));
/// assert!(header.check_shape(&[None, Some(9)]).is_ok());
/// assert!(header.check_shape(&[None, Some(8)]).is_err());
/// # Ok::<(), ketflow_runtime::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SparseHeader {
    /// The size of each axis. A plain `.tns` file tells only how many there are.
    pub sizes: Vec<Option<usize>>,
    /// The stored entries, before any are mirrored. A plain `.tns` file does not tell.
    pub entries: Option<u128>,
    /// What the values are.
    pub values: ValueKind,
    /// Which entries are left out.
    pub symmetry: Symmetry,
}

impl SparseHeader {
    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.sizes.len()
    }

    /// Fails unless the rank and the sizes are as `expected`, in which None allows any size.
    pub fn check_shape(&self, expected: &[Option<usize>]) -> Result<()> {
        let agrees =
            |(size, wanted): (&Option<usize>, &Option<usize>)| wanted.is_none() || size == wanted;
        if self.rank() == expected.len() && self.sizes.iter().zip(expected).all(agrees) {
            return Ok(());
        }
        let shown = |sizes: &[Option<usize>]| {
            let sizes = sizes.iter().map(|size| size.map_or("?".into(), |size| size.to_string()));
            Vec::from_iter(sizes).join(" x ")
        };
        Err(Error::Data(format!("the header says {}, not {}", shown(&self.sizes), shown(expected))))
    }
}
