//! Objects in S3 or Google Cloud Storage, and files on a web server.

mod bucket;
mod client;
mod object;
mod web;

use std::sync::Arc;

use ketflow_runtime::Result;
use object_store::path::Path;

use self::client::Client;
use super::{Location, Source, Spool};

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

    pub fn is_in_bucket(&self) -> bool {
        self.client.can_list()
    }

    pub fn open(&self, spool: &Spool) -> Result<Source> {
        object::open(&self.client, &self.key, spool)
    }
}

/// The objects that a URL names: one, those under a prefix, or those that match a glob.
pub fn expand(url: &str) -> Result<Vec<Location>> {
    let (client, key) = Client::for_url(url)?;
    let client = Arc::new(client);
    if !client.can_list() {
        return Ok(vec![Location::Cloud(Address { client, key: Path::default() })]);
    }
    bucket::find(&client, key).map_err(|error| error.in_file(&client.name(key)))
}
