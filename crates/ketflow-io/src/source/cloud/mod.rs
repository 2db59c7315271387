//! Objects in S3 or Google Cloud Storage, and files on a web server.

mod client;
mod object;
mod web;

use std::collections::HashSet;
use std::sync::Arc;

use futures::TryStreamExt;
use ketflow_runtime::{Error, Result};
use object_store::ObjectMeta;
use object_store::path::Path;

use self::client::Client;
use super::locations::{is_companion, is_glob, nothing_found, refuse_delta_table};
use super::{Source, Spool};

/// One object.
pub(crate) struct Address {
    client: Arc<Client>,
    /// Empty for a web server, whose client has the whole URL.
    key: Path,
}

impl Address {
    pub fn name(&self) -> String {
        self.client.name(self.key.as_ref())
    }

    pub fn open(&self, spool: &Spool) -> Result<Source> {
        object::open(&self.client, &self.key, spool)
    }
}

/// The objects that a URL names: one, those under a prefix, or those that match a glob.
pub fn expand(url: &str) -> Result<Vec<Address>> {
    let (client, key) = Client::for_url(url)?;
    let client = Arc::new(client);
    let keys = if client.can_list() { keys(&client, key) } else { Ok(vec![Path::default()]) };
    let keys = keys.map_err(|error| error.in_file(&client.name(key)))?;
    Ok(keys.into_iter().map(|key| Address { client: client.clone(), key }).collect())
}

/// The folders that a key is in.
fn above(key: &str) -> impl Iterator<Item = &str> {
    key.match_indices('/').map(|(end, _)| &key[..end])
}

fn keys(client: &Client, key: &str) -> Result<Vec<Path>> {
    let parse =
        |key| Path::parse(key).map_err(|_| Error::format("it is no valid name for an object"));
    let whole = parse(key)?;
    // Whoever may read an object need not be allowed to list its bucket, so ask for it first.
    if !is_glob(key) && !key.is_empty() && !key.ends_with('/') && object::exists(client, &whole)? {
        return Ok(vec![whole]);
    }
    let spelled: Vec<_> = key.split('/').take_while(|part| !is_glob(part)).collect();
    let prefix = parse(&spelled.join("/"))?;
    let pattern = glob::Pattern::new(whole.as_ref()).ok().filter(|_| is_glob(key));
    let options =
        glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
    let listed: Vec<ObjectMeta> = client
        .call(async |store| store.list(Some(&prefix)).try_collect().await)?
        .map_err(|error| client.explain(&error))?;
    // The store drops the final slash of the empty object by which a console marks a folder.
    let folders: HashSet<_> =
        listed.iter().flat_map(|object| above(object.location.as_ref())).collect();
    let mut keys = Vec::new();
    for object in &listed {
        let name = object.location.as_ref();
        let mut below = name.split('/').skip(prefix.parts().count());
        below.clone().try_for_each(refuse_delta_table)?;
        let mut folders_and_name = above(name).chain([name]);
        if pattern.as_ref().is_some_and(|pattern| {
            name != key && !folders_and_name.any(|path| pattern.matches_with(path, options))
        }) {
            continue;
        }
        let marker =
            object.size == 0 && (object.location.extension().is_none() || folders.contains(name));
        if !marker && !below.any(is_companion) {
            keys.push(object.location.clone());
        }
    }
    if keys.is_empty() { Err(nothing_found()) } else { Ok(keys) }
}
