//! What several formats are built from.

pub mod archive;
mod in_memory;
mod raw_array;
mod sparse;
pub mod text;

pub(crate) use in_memory::InMemory;
pub(crate) use raw_array::{Packing, RawArray, swap_bytes};
pub(crate) use sparse::SparseReader;
