use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use ketflow_runtime::{Error, Result, memory};
use tempfile::NamedTempFile;

use crate::source::follow_links;

/// A file that takes its name only when it is complete. Dropping it earlier removes it.
pub struct AtomicFile {
    draft: NamedTempFile,
    target: PathBuf,
}

impl AtomicFile {
    /// Has `fill` write a draft, and puts that in the place of `path` if it succeeds.
    ///
    /// It returns once the file and its name are on the disk.
    pub fn write(path: &Path, fill: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        let _stage = tracing::debug_span!("write").entered();
        let outcome = Self::create(path).and_then(|file| fill(&file).and_then(|()| file.commit()));
        outcome.map_err(|error| error.in_file(&path.display().to_string()))
    }

    /// Starts a draft beside `path`, or beside the file that `path` links to.
    fn create(path: &Path) -> Result<Self> {
        let old = match path.metadata() {
            Ok(old) if !old.is_file() => {
                let cause = format!("{} exists and is not a plain file", path.display());
                return Err(Error::Argument(cause));
            }
            // Renaming asks only for the folder's permission, so ask for the file's here.
            Ok(_) => Some(File::options().write(true).open(path)?.metadata()?),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(error.into()),
        };
        let target = follow_links(path)?;
        let folder = target.parent().unwrap_or(Path::new("."));
        let create =
            |draft: &Path| File::options().read(true).write(true).create_new(true).open(draft);
        let draft =
            tempfile::Builder::new().prefix(".ketflow-").suffix(".tmp").make_in(folder, create)?;
        if let Some(old) = old {
            copy_access(&old, draft.as_file())?;
        }
        Ok(Self { draft, target })
    }

    /// The draft, to write to.
    pub fn file(&self) -> &File {
        self.draft.as_file()
    }

    /// Fails unless the disk has room for `bytes`, which spares filling it to find out.
    pub fn require_room(&self, bytes: u128) -> Result<()> {
        let disk = fs4::statvfs(self.draft.path())?;
        let free = u128::from(disk.available_space());
        // Some network file systems give no size at all.
        if bytes <= free || disk.total_space() == 0 {
            return Ok(());
        }
        let (bytes, free) = (memory::readable(bytes), memory::readable(free));
        let cause = format!(
            "it needs {bytes}, and the disk has {free} free; use fewer rows or qubits, or complex64"
        );
        Err(io::Error::new(ErrorKind::StorageFull, cause).into())
    }

    /// Sets aside room for the draft's first `bytes`, which are then quicker to write.
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    pub fn reserve(&self, bytes: u128) {
        // More at once could keep Ctrl-C waiting.
        #[cfg(target_os = "linux")]
        if bytes >= 1 << 20 {
            let keep_size = rustix::fs::FallocateFlags::KEEP_SIZE;
            // It is only a hint. A full disk is reported by the writes.
            let _ = rustix::fs::fallocate(self.file(), keep_size, 0, bytes.min(1 << 30) as u64);
        }
    }

    /// A nameless file on the same disk, for what must be written out of order.
    pub fn scratch(&self) -> Result<File> {
        Ok(tempfile::tempfile_in(self.folder())?)
    }

    pub(super) fn folder(&self) -> &Path {
        self.target.parent().unwrap_or(Path::new("."))
    }

    fn commit(self) -> Result<()> {
        self.draft.as_file().sync_all()?;
        ketflow_runtime::interrupt::poll()?;
        let folder = self.folder().to_owned();
        self.draft.persist(&self.target).map_err(|failure| failure.error)?;
        if cfg!(unix) {
            sync_folder(&folder)?;
        }
        Ok(())
    }
}

/// A new name is on the disk only once its folder is.
fn sync_folder(folder: &Path) -> io::Result<()> {
    use ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    match File::open(folder).and_then(|folder| folder.sync_all()) {
        // A folder may be writable but not readable, and some file systems sync only files.
        Err(error) if matches!(error.kind(), PermissionDenied | InvalidInput | Unsupported) => {
            Ok(())
        }
        outcome => outcome,
    }
}

/// Gives the draft the old file's group and permissions, and its owner where that is allowed.
fn copy_access(old: &Metadata, draft: &File) -> io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        let access = |file: &Metadata| (file.uid(), file.gid(), file.mode());
        if access(&draft.metadata()?) == access(old) {
            return Ok(());
        }
        let kept = fchown(draft, Some(old.uid()), Some(old.gid()))
            .or_else(|_| fchown(draft, None, Some(old.gid())));
        let group_matters = (old.mode() >> 3) & 0o7 != old.mode() & 0o7;
        if kept.is_err() && group_matters && draft.metadata()?.gid() != old.gid() {
            let cause = format!(
                "a new file cannot be given its group, {}, so others' access would change; remove it first",
                old.gid()
            );
            return Err(io::Error::new(ErrorKind::PermissionDenied, cause));
        }
    }
    draft.set_permissions(old.permissions())
}
