//! What every format implements.

use std::any::Any;
use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use ketflow_runtime::Result;
use ketflow_tensor::{DType, Tensor};

use super::{FeatureColumns, Labels, SparseBatch};

/// A batch of about this size is still in the cache when it is encoded.
pub(crate) const BATCH_BYTES: usize = 512 << 10;

/// What is known before any row is decoded.
#[derive(Clone, Debug, PartialEq)]
pub struct Header {
    /// The type of the values.
    pub dtype: DType,
    /// The shape of the whole tensor. Axis 0 counts the rows.
    pub shape: Vec<usize>,
    /// The columns that the features come from, if they have names.
    pub columns: FeatureColumns,
    /// The name of the column of labels, if it has one.
    pub label_column: Option<String>,
    /// A feature or label whose name is a whole number, but not its position.
    pub misplaced: Option<Misplaced>,
    /// The empty columns at the left of a text table that has no names to tell columns by.
    pub(crate) margin: usize,
    /// The number of the first feature, in a format that leaves that open.
    pub index_base: Option<usize>,
    /// The width of the stored rows, in such a format.
    pub features: Option<usize>,
    /// The number of stored entries, if the tensor is sparse.
    pub entries: Option<usize>,
    /// An empty list of labels of the right type, if the rows have labels.
    pub labels: Option<Labels>,
    /// All the labels, if they belong to [another axis](super::ReadOptions::label_axis) than 0.
    pub axis_labels: Option<Arc<Labels>>,
}

impl Header {
    pub(crate) fn new(dtype: DType, shape: Vec<usize>) -> Self {
        Self {
            dtype,
            shape,
            columns: FeatureColumns::default(),
            label_column: None,
            misplaced: None,
            margin: 0,
            index_base: None,
            features: None,
            entries: None,
            labels: None,
            axis_labels: None,
        }
    }

    /// The number of rows. A scalar is one.
    pub fn rows(&self) -> usize {
        self.shape.first().copied().unwrap_or(1)
    }

    /// The number of values in a row. A sparse tensor can have more than this can say.
    pub fn width(&self) -> usize {
        self.shape.iter().skip(1).fold(1, |width, &size| width.saturating_mul(size))
    }

    /// The bytes of a row.
    pub fn row_bytes(&self) -> usize {
        self.width().saturating_mul(self.dtype.size())
    }

    /// The bytes of all rows.
    pub(crate) fn bytes(&self) -> u64 {
        (self.rows() * self.row_bytes()) as u64
    }

    pub(crate) fn describe(&self) -> String {
        format!("{} {:?}", self.dtype, self.shape)
    }

    pub(crate) fn column_names(&self) -> Vec<Cow<'_, str>> {
        self.columns.names().collect()
    }

    /// The shape of a batch of `rows` rows.
    pub(crate) fn batch_shape(&self, rows: usize) -> Vec<usize> {
        [rows].into_iter().chain(self.shape.iter().skip(1).copied()).collect()
    }

    /// Where a run of rows from `start` reaches about `bytes`.
    pub(crate) fn run_end(&self, start: usize, bytes: usize) -> usize {
        let rows = bytes.checked_div(self.row_bytes()).unwrap_or(usize::MAX).max(1);
        self.rows().min(start.saturating_add(rows))
    }
}

/// A column named as if it stood elsewhere, such as a first one named "2".
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Misplaced {
    /// Its name.
    pub name: String,
    /// Whether each feature and label has a position in the table as its name. Those names would
    /// then choose other columns, without an error, from the same table as an array.
    pub all_are_positions: bool,
    /// Whether it is a feature, and that is so for the features alone.
    pub features_are_positions: bool,
}

/// Consecutive rows.
#[derive(Debug)]
pub struct Batch {
    /// The features, with the rows along axis 0.
    pub values: Tensor,
    /// One label for each row, if labels were asked for.
    pub labels: Option<Labels>,
}

impl From<Tensor> for Batch {
    fn from(values: Tensor) -> Self {
        Self { values, labels: None }
    }
}

/// A column of a table, or an array in a file that holds several.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Its name or key.
    pub name: String,
    /// Its type, and its shape if it has one.
    pub holds: String,
}

pub(crate) type Opened = Result<Box<dyn Reader>>;

pub(crate) type Batches<'a> = Box<dyn Iterator<Item = Result<Batch>> + Send + 'a>;

/// Rows in parts that decode independently, so that threads can take one each.
pub(crate) trait Reader: Any + Send + Sync {
    fn header(&self) -> &Header;

    /// The reader whose rows it passes on one for one. By default, parts, entries and places are its.
    fn inner(&self) -> Option<&dyn Reader> {
        None
    }

    /// The end of the part that starts at row `start`.
    fn part_end(&self, start: usize) -> usize {
        let Some(inner) = self.inner() else { return self.header().run_end(start, BATCH_BYTES) };
        inner.part_end(start)
    }

    /// The end of the rows from `start` that suit one thread: a part, less than one, or several.
    ///
    /// Stored checkpoints depend on the parts, and not on this.
    fn task_end(&self, start: usize) -> usize {
        self.inner().map_or_else(|| self.part_end(start), |inner| inner.task_end(start))
    }

    /// The rows of one part or task, in order.
    fn batches(&self, part: Range<usize>) -> Batches<'_>;

    /// These rows, if it has a quicker way than a batch for each. Its errors need not name the right row.
    fn take(&self, _rows: &[usize]) -> Result<Option<Batch>> {
        Ok(None)
    }

    /// All rows, if it has a quicker way than to copy each batch into place.
    fn whole(&self) -> Result<Option<Batch>> {
        Ok(None)
    }

    /// Each feature's values, if it has no labels, and they lie in memory just as it would give them.
    fn held_columns(&self) -> Option<Vec<&[u8]>> {
        None
    }

    /// Whether any run of rows within a part can be decoded on its own, at no extra cost.
    fn has_random_access(&self) -> bool {
        self.inner().is_some_and(Reader::has_random_access)
    }

    /// Whether decoding one row is work enough to hand to another thread.
    fn has_costly_rows(&self) -> bool {
        self.inner().is_some_and(Reader::has_costly_rows)
    }

    /// All its entries, if it is sparse.
    fn sparse(&self) -> Result<Option<SparseBatch>> {
        self.inner().map_or(Ok(None), Reader::sparse)
    }

    /// The file that a row is in, if there are several.
    fn file_of(&self, row: usize) -> Option<&str> {
        self.inner()?.file_of(row)
    }

    /// Where in its file a row is, if the row's number does not say it best.
    fn locate(&self, row: usize) -> Option<String> {
        self.inner()?.locate(row)
    }
}

/// Another reader's rows. `map` makes each batch from its first row's number and its values.
pub(crate) struct Mapped<F> {
    pub inner: Box<dyn Reader>,
    pub header: Header,
    pub map: F,
    /// Those of all rows, if `map` only adds them. Otherwise it needs a row's number only for errors.
    ///
    /// A sparse reader's values must pass as they are.
    pub labels: Option<Arc<Labels>>,
}

impl<F: Fn(usize, Tensor) -> Result<Batch> + Send + Sync + 'static> Reader for Mapped<F> {
    fn header(&self) -> &Header {
        &self.header
    }

    fn inner(&self) -> Option<&dyn Reader> {
        Some(&*self.inner)
    }

    fn batches(&self, part: Range<usize>) -> Batches<'_> {
        let mut next = part.start;
        Box::new(self.inner.batches(part).map(move |batch| {
            let values = batch?.values;
            let first = next;
            next += values.shape()[0];
            (self.map)(first, values)
        }))
    }

    fn take(&self, rows: &[usize]) -> Result<Option<Batch>> {
        let Some(Batch { values, .. }) = self.inner.take(rows)? else { return Ok(None) };
        let Some(labels) = &self.labels else { return (self.map)(0, values).map(Some) };
        Ok(Some(Batch { values, labels: Some(labels.pick(rows.iter().copied())) }))
    }

    fn whole(&self) -> Result<Option<Batch>> {
        let Some(labels) = &self.labels else { return Ok(None) };
        Ok(self.inner.whole()?.map(|all| Batch { labels: Some(Labels::clone(labels)), ..all }))
    }

    fn sparse(&self) -> Result<Option<SparseBatch>> {
        let sparse = self.inner.sparse()?;
        Ok(sparse.map(|all| SparseBatch { labels: self.labels.as_deref().cloned(), ..all }))
    }
}

/// A file that holds several arrays under keys.
pub(crate) trait Container {
    fn keys(&self) -> Result<Vec<String>>;

    fn has(&self, key: &str) -> Result<bool> {
        Ok(self.keys()?.iter().any(|known| known == key))
    }

    /// The array under a key that it [has](Self::has).
    fn array(&self, key: &str) -> Opened;

    /// What is under such a key, if it will do as labels but is no array of numbers.
    fn other_labels(&self, _key: &str) -> Result<Option<Labels>> {
        Ok(None)
    }

    /// The type and shape under such a key.
    fn describe(&self, key: &str) -> Result<String> {
        self.array(key).map(|array| array.header().describe())
    }
}

/// The batches of a part that is decoded in one go.
pub(crate) fn single<'a, B: Into<Batch>>(
    decode: impl FnOnce() -> Result<B> + Send + 'a,
) -> Batches<'a> {
    Box::new(std::iter::once_with(|| decode().map(Into::into)))
}

ketflow_runtime::choice! {
    /// What a missing feature means. A missing label is always an error.
    #[derive(Default)]
    Nulls for "nulls" {
        /// Fail, naming the place.
        #[default]
        Error = "error",
        /// Read it as 0.
        Zero = "zero",
        /// Read it as NaN, which makes its row invalid. Integers with a null among them become float64.
        Nan = "nan",
    }
}

impl Nulls {
    /// What a message about a missing feature advises.
    pub(crate) const WAY_OUT: &str = "set `nulls` to \"zero\" to read nulls as 0, or `invalid` to \"skip\" to leave such rows out";
}
