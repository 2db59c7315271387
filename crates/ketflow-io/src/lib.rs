//! Reading tensors from files a batch of rows at a time, and writing them atomically.
//!
//! ```
//! use ketflow_io::{Dataset, Labels, ReadOptions};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("flowers.csv");
//! std::fs::write(&path, "length;width;kind\n5,1;3,5;setosa\n")?;
//! let options = ReadOptions { label: Some("kind".into()), ..ReadOptions::default() };
//! let table = Dataset::open(&path, &options)?.read()?;
//! assert_eq!(table.values.values(), Some(&[5.1, 3.5][..]));
//! assert_eq!(table.labels, Some(Labels::Text(vec!["setosa".into()])));
//! # Ok::<(), ketflow_runtime::Error>(())
//! ```

mod columns;
mod container;
mod dataset;
mod files;
mod formats;
mod in_memory;
mod joined;
mod labelled;
mod labels;
mod npz_file;
mod options;
mod pick;
mod raw_array;
mod reader;
mod rounding;
mod source;
mod sparse;
mod table;
mod text;
pub mod write;

pub use dataset::Dataset;
pub use files::Files;
pub use formats::Format;
pub use labels::Labels;
pub use npz_file::NpzFile;
pub use options::{Column, Label, Nulls, ReadOptions, Separator};
pub use pick::{Gathered, RowCursor};
pub use reader::{Batch, Entry, Header};
pub use source::Locations;
pub use sparse::{Sparse, SparseBatch, SparseHeader, Symmetry, ValueKind};
