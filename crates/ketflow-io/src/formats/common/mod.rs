//! What several formats are built from.

pub mod archive;
mod array;
pub mod arrow_schema;
mod column_major;
mod sparse;
pub mod text;
pub mod variables;

pub(crate) use array::{Array, Packing, in_memory, raw_array, read_rows, reads_whole, swap_bytes};
pub(crate) use sparse::{sparse_array, sparse_file};
