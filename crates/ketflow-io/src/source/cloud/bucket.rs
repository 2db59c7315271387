//! A bucket's keys, seen as folders and files.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use ketflow_runtime::{Error, Result};
use object_store::ObjectMeta;
use object_store::path::Path as Key;

use super::client::Client;
use super::{Address, object};
use crate::source::Location;
use crate::source::walk::{self, Id, Node, PEEKED_NAMES, Tree, is_glob};

/// Everything under one prefix, from a single listing.
struct Bucket {
    client: Arc<Client>,
    prefix: PathBuf,
    files: HashSet<PathBuf>,
    folders: HashMap<PathBuf, HashSet<OsString>>,
}

/// The object of that key, or the data files under that prefix or glob.
pub fn find(client: &Arc<Client>, key: &str) -> Result<Vec<Location>> {
    let whole = parse(key)?;
    // Whoever may read an object need not be allowed to list its bucket, so ask for it first.
    if !key.is_empty() && !key.ends_with('/') {
        match object::exists(client, &whole) {
            Ok(true) => {
                return Ok(vec![Location::Cloud(Address { client: client.clone(), key: whole })]);
            }
            Err(error) if !(is_glob(key.as_ref()) && is_denied(&error)) => return Err(error),
            _ => {}
        }
    }
    let parts: Vec<_> = key.split('/').map(OsStr::new).collect();
    let mut glob = &parts[..];
    let mut prefix = PathBuf::new();
    while let [part, rest @ ..] = glob
        && (!is_glob(part) || peek(client, &prefix.join(part))?.is_some())
    {
        prefix.push(part);
        glob = rest;
    }
    let bucket = Bucket::list(client, prefix)?;
    walk::find(&bucket, &bucket.prefix, glob)?.iter().map(|file| bucket.location(file)).collect()
}

impl Bucket {
    fn list(client: &Arc<Client>, prefix: PathBuf) -> Result<Self> {
        let objects = list(client, &prefix, usize::MAX)?;
        let mut folders = HashMap::<_, HashSet<_>>::new();
        for object in &objects {
            for path in Path::new(object.location.as_ref()).ancestors() {
                if let (Some(folder), Some(name)) = (path.parent(), path.file_name()) {
                    folders.entry(folder.to_owned()).or_default().insert(name.to_owned());
                }
            }
        }
        let mut files = HashSet::new();
        for object in &objects {
            // The store drops the final slash of the empty object by which a console marks a folder.
            let path = PathBuf::from(object.location.as_ref());
            if object.size == 0 && (path.extension().is_none() || folders.contains_key(&path)) {
                folders.entry(path).or_default();
            } else {
                files.insert(path);
            }
        }
        Ok(Self { client: client.clone(), prefix, files, folders })
    }
}

impl Tree for Bucket {
    fn node(&self, path: &Path) -> Result<Option<Node>> {
        let is_file = self.files.contains(path);
        let is_folder = self.folders.contains_key(path);
        let node = Node { id: Id::Path(path.to_owned()), is_file, is_folder, is_link: false };
        Ok((is_file || is_folder).then_some(node))
    }

    fn names(&self, folder: &Path) -> Result<Vec<OsString>> {
        Ok(self.folders.get(folder).into_iter().flatten().cloned().collect())
    }

    fn peek(&self, folder: &Path) -> Result<Option<Vec<OsString>>> {
        if !folder.starts_with(&self.prefix) {
            return peek(&self.client, folder);
        }
        Ok(self.folders.get(folder).map(|names| names.iter().cloned().collect()))
    }

    fn resolve(&self, folder: &Path) -> Result<PathBuf> {
        Ok(folder.to_owned())
    }

    fn location(&self, file: &Path) -> Result<Location> {
        Ok(Location::Cloud(Address { client: self.client.clone(), key: key_of(file)? }))
    }
}

fn peek(client: &Client, folder: &Path) -> Result<Option<Vec<OsString>>> {
    let objects = match list(client, folder, PEEKED_NAMES) {
        Err(error) if is_denied(&error) => return Ok(None),
        objects => objects?,
    };
    let names = objects.iter().filter_map(|object| object.location.filename());
    Ok((!objects.is_empty()).then(|| names.map(OsString::from).collect()))
}

fn list(client: &Client, folder: &Path, most: usize) -> Result<Vec<ObjectMeta>> {
    let prefix = key_of(folder)?;
    client
        .call(async |store| store.list(Some(&prefix)).take(most).try_collect().await)?
        .map_err(|error| client.explain(&error))
}

fn is_denied(error: &Error) -> bool {
    matches!(error, Error::Io { error, .. } if error.kind() == ErrorKind::PermissionDenied)
}

fn key_of(path: &Path) -> Result<Key> {
    parse(&Vec::from_iter(path.iter().map(OsStr::to_string_lossy)).join("/"))
}

fn parse(key: &str) -> Result<Key> {
    Key::parse(key).map_err(|_| Error::format("it is no valid name for an object"))
}
