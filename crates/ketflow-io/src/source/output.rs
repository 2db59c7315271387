//! Keeping an output apart from the inputs.

use std::path::{Path, PathBuf};

use ketflow_runtime::{Error, Result};

use super::disk::{Disk, follow_links};

/// Fails if one of the files, folders and globs has `output`, or will once that is written.
pub fn refuse_as_output(inputs: &[PathBuf], output: &Path) -> Result<()> {
    if inputs.is_empty() {
        return Ok(());
    }
    // What cannot be resolved cannot be written, which the writer reports.
    let Ok(target) = follow_links(output) else { return Ok(()) };
    let disk = Disk { new_file: Some(target) };
    for input in inputs {
        let files = match disk.find(input) {
            Err(Error::Interrupted) => return Err(Error::Interrupted),
            files => files.unwrap_or_default(),
        };
        // Comparing opens both files, which would block on a pipe.
        let is_output = |file: &PathBuf| {
            file.is_file() && same_file::is_same_file(file, output).unwrap_or(false)
        };
        let cause = if output.is_file() && files.iter().any(is_output) {
            "is also an input".into()
        } else if files.iter().any(|file| disk.is_new(file)) {
            format!("would be read as part of {} next time; write it elsewhere", input.display())
        } else {
            continue;
        };
        return Err(Error::Argument(format!("the output {} {cause}", output.display())));
    }
    Ok(())
}
