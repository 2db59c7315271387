//! Ranged reads of one object, with read-ahead and retries.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures::TryStreamExt;
use futures::stream::BoxStream;
use ketflow_runtime::{Error, Result, interrupt};
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStoreExt};

use super::client::{Client, RETRIES, ignored_range, status};
use crate::source::per_process::PerProcess;
use crate::source::{Request, Source, Spool, Storage, changed};

/// Each request that continues an earlier one is twice as large, between these sizes.
const FIRST_FETCH: usize = 64 << 10;
const LARGEST_FETCH: usize = 8 << 20;
const CACHE_BYTES: usize = 48 << 20;
const RANGE_NOT_SATISFIABLE: u16 = 416;

/// The latest answers for all of a client's objects, oldest first.
#[derive(Default)]
pub struct Cache(PerProcess<VecDeque<Answer>>);

struct Answer {
    key: Path,
    start: u64,
    bytes: Bytes,
}

impl Cache {
    /// The cached bytes from `at` on, or else how many to fetch there.
    fn find(&self, key: &Path, at: u64) -> Result<Bytes, usize> {
        let mut fetch = FIRST_FETCH;
        for answer in self.0.lock().iter().filter(|answer| answer.key == *key && answer.start <= at)
        {
            let offset = (at - answer.start) as usize;
            if offset < answer.bytes.len() {
                return Ok(answer.bytes.slice(offset..));
            } else if offset == answer.bytes.len() {
                fetch = fetch.max(2 * offset);
            }
        }
        Err(fetch)
    }

    fn keep(&self, key: &Path, start: u64, bytes: Bytes) {
        let mut answers = self.0.lock();
        answers.push_back(Answer { key: key.clone(), start, bytes });
        while answers.iter().map(|answer| answer.bytes.len()).sum::<usize>() > CACHE_BYTES {
            answers.pop_front();
        }
    }
}

struct Object {
    client: Arc<Client>,
    meta: ObjectMeta,
    /// Held during a request, since threads on neighbouring parts mostly want the same bytes.
    fetching: PerProcess<()>,
}

pub fn exists(client: &Client, key: &Path) -> Result<bool> {
    match client.call(async |store| store.head(key).await)? {
        Ok(_) => Ok(true),
        Err(object_store::Error::NotFound { .. }) => Ok(false),
        Err(error) => Err(client.explain(&error)),
    }
}

/// The first bytes tell the size too. A signed URL would not allow asking for that alone.
pub fn open(client: &Arc<Client>, key: &Path, spool: &Spool) -> Result<Source> {
    match fetch(client, key, 0, FIRST_FETCH)? {
        // Without a version, nothing would show that later ranges are those of another file.
        Ok((meta, bytes)) if !has_version(&meta) && meta.size > bytes.len() as u64 => {
            download(client, key, spool)
        }
        Ok((meta, bytes)) => {
            client.cache.keep(key, 0, bytes);
            let range = 0..meta.size;
            let object = Object { client: client.clone(), meta, fetching: PerProcess::default() };
            Ok(Source::new(Arc::new(object), range, spool))
        }
        Err(error) if ignored_range(&error) => download(client, key, spool),
        Err(error) if status(&error) == Some(RANGE_NOT_SATISFIABLE) => spool.add(io::empty()),
        Err(error) => Err(client.explain(&error)),
    }
}

/// The store gives the start of 1970 for a date that the server does not send.
fn has_version(meta: &ObjectMeta) -> bool {
    meta.e_tag.is_some() || meta.last_modified.timestamp() != 0
}

/// The store retries a failed request, but a broken body only if the server sent an ETag.
fn fetch(
    client: &Client,
    key: &Path,
    start: u64,
    len: usize,
) -> Result<object_store::Result<(ObjectMeta, Bytes)>> {
    client.call(async |store| {
        let mut retries = 0..RETRIES;
        loop {
            let options = GetOptions::new().with_range(Some(start..start + len as u64));
            let answer = store.get_opts(key, options).await?;
            let meta = answer.meta.clone();
            match answer.bytes().await {
                Err(_) if retries.next().is_some() => {}
                body => return body.map(|bytes| (meta, bytes)),
            }
        }
    })
}

/// The whole object in one answer, which can only start again if it breaks.
fn download(client: &Client, key: &Path, spool: &Spool) -> Result<Source> {
    let mut retries = 0..RETRIES;
    loop {
        let answer = client
            .call(async |store| store.get(key).await)?
            .map_err(|error| client.explain(&error))?;
        match spool.add(Body { client, stream: answer.into_stream(), piece: Bytes::new() }) {
            Err(Error::Io { file: None, .. }) if retries.next().is_some() => {}
            outcome => return outcome,
        }
    }
}

struct Body<'a> {
    client: &'a Client,
    stream: BoxStream<'static, object_store::Result<Bytes>>,
    piece: Bytes,
}

impl Read for Body<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.piece.is_empty() {
            let next = self.client.call(async |_| self.stream.try_next().await);
            let next = next.and_then(|next| next.map_err(|error| self.client.explain(&error)));
            let Some(piece) = next.map_err(io::Error::other)? else { break };
            self.piece = piece;
        }
        (&mut self.piece).reader().read(out)
    }
}

impl Object {
    /// At least one byte from `at` on.
    fn bytes_from(&self, at: u64, wanted: usize) -> Result<Bytes> {
        let key = &self.meta.location;
        let (_guard, ahead) = loop {
            let guard = self.fetching.try_lock();
            match (self.client.cache.find(key, at), guard) {
                (Ok(bytes), _) => return Ok(bytes),
                (Err(ahead), Some(guard)) => break (guard, ahead),
                (Err(_), None) => std::thread::sleep(Duration::from_millis(1)),
            }
            interrupt::poll()?;
        };
        let len = wanted.max(ahead).min(LARGEST_FETCH).min((self.meta.size - at) as usize);
        let (meta, bytes) =
            fetch(&self.client, key, at, len)?.map_err(|error| match status(&error) {
                Some(RANGE_NOT_SATISFIABLE) => changed(),
                _ => self.client.explain(&error),
            })?;
        if meta != self.meta || bytes.len() != len {
            return Err(changed());
        }
        self.client.cache.keep(key, at, bytes.clone());
        Ok(bytes)
    }
}

impl Storage for Object {
    fn read(&self, requests: &mut dyn Iterator<Item = Request<'_>>) -> Result<()> {
        for (mut at, mut run) in requests {
            while !run.is_empty() {
                let bytes = self.bytes_from(at, run.len())?;
                let len = bytes.len().min(run.len());
                run[..len].copy_from_slice(&bytes[..len]);
                run = &mut run[len..];
                at += len as u64;
            }
        }
        Ok(())
    }

    fn is_remote(&self) -> bool {
        true
    }
}
