//! Writing files so that a failure leaves the old one as it was.

mod abandonable;
mod atomic;
mod convert;
mod npy;
mod npz;
mod parquet;
mod sparse;
mod statistics;
mod write_behind;

use std::path::Path;

pub use atomic::AtomicFile;
use ketflow_runtime::{Error, Result};
pub use npy::{NpyType, NpyWriter};
pub use npz::{NpzWriter, SpooledArray};

/// Which of the `allowed` extensions an output has, in any letter case.
pub fn ending(path: &Path, allowed: &[&'static str]) -> Result<&'static str> {
    let matches =
        |ending: &&str| path.extension().is_some_and(|has| has.eq_ignore_ascii_case(ending));
    allowed.iter().copied().find(matches).ok_or_else(|| {
        Error::Argument(format!(
            "the output {} must end in .{}",
            path.display(),
            allowed.join(" or .")
        ))
    })
}
