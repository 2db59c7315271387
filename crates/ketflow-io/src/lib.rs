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
//! assert_eq!(table.labels, Some(Labels::Text(["setosa"].into_iter().collect())));
//! # Ok::<(), ketflow_runtime::Error>(())
//! ```

// The layers, from the bottom: source, model, formats, select, dataset, write.
mod dataset;
mod formats;
mod model;
mod select;
mod source;
pub mod write;

pub use arrow_schema::SchemaRef;
pub use dataset::{Dataset, Files, Gathered, NpzFile, RowCursor, Spilled};
pub use model::{
    Batch, Column, Entry, FeatureColumns, Format, Header, Label, Labels, Misplaced, Names, Nulls,
    ReadOptions, Separator, Sparse, SparseBatch, SparseHeader, Symmetry, Texts, ValueKind,
};
pub use select::Frame;
pub use source::Locations;
