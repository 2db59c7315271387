//! Keeping an output apart from the inputs.

use std::path::{Path, PathBuf};

use ketflow_runtime::{Error, Result};

pub fn refuse_as_output(inputs: &[PathBuf], output: &Path) -> Result<()> {
    // Comparing opens both files, which would block on a pipe.
    let same =
        |file: &PathBuf| file.is_file() && same_file::is_same_file(file, output).unwrap_or(false);
    if output.is_file() && inputs.iter().any(same) {
        return Err(Error::Argument(format!("the output {} is also an input", output.display())));
    }
    Ok(())
}
