//! Keeping an output apart from the inputs.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use ketflow_runtime::{Error, Result};

use super::disk::{self, Disk};
use super::walk::{Id, Node, Tree};

/// Fails if one of the files, folders and globs has `output`, or will once that is written.
pub fn refuse_as_output(inputs: &[PathBuf], output: &Path) -> Result<()> {
    // What cannot be resolved cannot be written, which the writer reports.
    let Ok(target) = follow_links(output) else { return Ok(()) };
    let disk = DiskWith(target);
    for input in inputs {
        let files = match disk::find(&disk, input) {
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

/// The real path of the file that writing to `path` reaches, which need not exist yet.
pub fn follow_links(path: &Path) -> io::Result<PathBuf> {
    match path.canonicalize() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let path = std::path::absolute(path)?;
            let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
                return Err(error);
            };
            match path.read_link() {
                Ok(target) => follow_links(&folder.join(target)),
                Err(_) => Ok(folder.canonicalize()?.join(name)),
            }
        }
        outcome => outcome,
    }
}

/// The disk as it will be once there is a file at this real path.
struct DiskWith(PathBuf);

impl DiskWith {
    fn is_new(&self, path: &Path) -> bool {
        path.file_name() == self.0.file_name()
            && follow_links(path).is_ok_and(|real| real == self.0)
    }
}

impl Tree for DiskWith {
    fn node(&self, path: &Path) -> Result<Option<Node>> {
        if !self.is_new(path) {
            return Disk.node(path);
        }
        let id = Id::Path(self.0.clone());
        Ok(Some(Node { id, is_file: true, is_folder: false, is_link: false }))
    }

    /// The new name is offered in every folder, and [`Self::node`] finds it in one.
    fn names(&self, folder: &Path) -> Result<Vec<OsString>> {
        let mut names = Disk.names(folder)?;
        names.extend(self.0.file_name().map(OsString::from));
        Ok(names)
    }

    fn peek(&self, folder: &Path) -> Result<Option<Vec<OsString>>> {
        Disk.peek(folder)
    }

    fn resolve(&self, folder: &Path) -> Result<PathBuf> {
        Disk.resolve(folder)
    }
}
