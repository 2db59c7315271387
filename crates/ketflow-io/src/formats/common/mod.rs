//! What several formats are built from.

pub mod archive;
mod array;
mod sparse;
pub mod text;

pub(crate) use array::{Array, Packing, in_memory, raw_array, swap_bytes};
pub(crate) use sparse::{sparse_array, sparse_file};
