//! Files on this machine.

use std::fs::{File, Metadata};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use ketflow_runtime::{Error, Result};
use positioned_io::ReadAt;

use super::{Held, Request, Source, Spool, Storage, changed, pipe};

/// Most headers lie within this, and are parsed in many short reads.
const HEAD_BYTES: u64 = 4 << 10;

type Version = (u64, Option<SystemTime>);

/// A file that is opened for each read, so that a data set may have more files than a process
/// has handles. It is never mapped: a mapped file that shrinks kills the process.
struct LocalFile {
    path: PathBuf,
    version: Version,
    /// Its first bytes, or none.
    head: Vec<u8>,
}

/// A small file is read at once, and of a larger one its start, while the spool has room.
pub fn open(path: &Path, spool: &Spool) -> Result<Source> {
    let file = pipe::open(path)?;
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return spool.add(pipe::stream(file));
    }
    let len = metadata.len();
    let kept = [len, HEAD_BYTES.min(len)].into_iter().find(|&len| spool.may_preload(len));
    let mut head = vec![0; kept.unwrap_or(0) as usize];
    let version = version(&metadata);
    if !head.is_empty() {
        unless_changed(&file, version, file.read_exact_at(0, &mut head).map_err(Error::from))?;
    }
    if kept == Some(len) {
        return Ok(Source::new(Arc::new(Held(head)), 0..len, spool));
    }
    let storage = LocalFile { path: std::path::absolute(path)?, version, head };
    Ok(Source::new(Arc::new(storage), 0..len, spool))
}

fn version(metadata: &Metadata) -> Version {
    (metadata.len(), metadata.modified().ok())
}

fn unless_changed(file: &File, known: Version, outcome: Result<()>) -> Result<()> {
    if version(&file.metadata()?) != known { Err(changed()) } else { outcome }
}

impl Storage for LocalFile {
    fn read(&self, requests: &mut dyn Iterator<Item = Request<'_>>) -> Result<()> {
        while let Some((start, run)) = requests.next() {
            if start + run.len() as u64 > self.head.len() as u64 {
                let file = File::open(&self.path)?;
                let outcome = Storage::read(&file, &mut [(start, run)].into_iter().chain(requests));
                return unless_changed(&file, self.version, outcome);
            }
            run.copy_from_slice(&self.head[start as usize..][..run.len()]);
        }
        Ok(())
    }

    fn opened(&self) -> Result<Option<Arc<dyn Storage>>> {
        Ok(Some(Arc::new(OpenFile { file: File::open(&self.path)?, version: self.version })))
    }
}

struct OpenFile {
    file: File,
    version: Version,
}

impl Storage for OpenFile {
    fn read(&self, requests: &mut dyn Iterator<Item = Request<'_>>) -> Result<()> {
        unless_changed(&self.file, self.version, Storage::read(&self.file, requests))
    }
}

impl Storage for File {
    fn read(&self, requests: &mut dyn Iterator<Item = Request<'_>>) -> Result<()> {
        for (start, run) in requests {
            self.read_exact_at(start, run)?;
        }
        Ok(())
    }
}
