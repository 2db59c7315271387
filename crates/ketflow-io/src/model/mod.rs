//! The types that formats, selection and the data set share.

pub mod columns;
mod decode;
mod faults;
mod format;
mod labels;
mod names;
mod options;
mod reader;
mod records;
pub mod rounding;
mod sparse;
mod texts;
pub(crate) mod values;

pub(crate) use faults::{damaged, shielded, under_key};
pub use format::Format;
pub(crate) use format::Kind;
pub use labels::Labels;
pub use names::{FeatureColumns, Names};
pub use options::{Column, Label, ReadOptions, Separator};
pub(crate) use reader::{BATCH_BYTES, Batches, Container, Mapped, Opened, Reader, single};
pub use reader::{Batch, Entry, Header, Misplaced, Nulls};
pub(crate) use records::{Arrays, Decoder, Group, Records, Scan};
pub use sparse::{Sparse, SparseBatch, SparseHeader, Symmetry, ValueKind};
pub use texts::Texts;
