//! From paths, globs, folders and URLs to a list of files.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use ketflow_runtime::{Error, Result};
use natural_sort_rs::Natural;

#[cfg(feature = "cloud")]
use super::cloud::Clients;
use super::disk::Disk;
use super::order::Order;
use super::walk::{Id, Tree};
use super::{Source, Spool, local};

/// One or more paths, globs, folders or URLs, which together make one data set.
#[derive(Clone, Debug)]
pub struct Locations(Vec<PathBuf>);

impl<P: AsRef<Path>> From<P> for Locations {
    fn from(path: P) -> Self {
        Self(vec![path.as_ref().to_owned()])
    }
}

impl<P: AsRef<Path>> FromIterator<P> for Locations {
    fn from_iter<I: IntoIterator<Item = P>>(paths: I) -> Self {
        Self(paths.into_iter().map(|path| path.as_ref().to_owned()).collect())
    }
}

/// One file.
pub(crate) enum Location {
    Local(PathBuf),
    #[cfg(feature = "cloud")]
    Cloud(super::cloud::Address),
}

impl Location {
    /// What messages call it. A URL's password and query are left out.
    pub fn name(&self) -> String {
        match self {
            Self::Local(path) => path.display().to_string(),
            #[cfg(feature = "cloud")]
            Self::Cloud(address) => address.name(),
        }
    }

    /// None for a web server's file, whose name lacks the query that may set it apart.
    fn id(&self) -> Option<Id> {
        match self {
            Self::Local(path) => Some(Disk::default().node(path).ok()??.id),
            #[cfg(feature = "cloud")]
            Self::Cloud(address) => address.is_in_bucket().then(|| Id::Path(self.name().into())),
        }
    }

    pub fn open(&self, spool: &Spool) -> Result<Source> {
        match self {
            Self::Local(path) => local::open(path, spool),
            #[cfg(feature = "cloud")]
            Self::Cloud(address) => address.open(spool),
        }
    }

    /// [`Self::open`] for one of many small files, which is kept in memory even from a cloud store.
    pub fn preload(&self, spool: &Spool) -> Result<Source> {
        let source = self.open(spool)?;
        if source.is_remote() && spool.may_preload(source.len()) {
            source.in_memory()
        } else {
            Ok(source)
        }
    }
}

impl Locations {
    /// The paths, globs, folders and URLs as they were given.
    pub(crate) fn given(&self) -> &[PathBuf] {
        &self.0
    }

    /// Those of the paths, globs and folders that are on this machine.
    pub(crate) fn local_paths(&self) -> Vec<PathBuf> {
        self.0.iter().filter(|path| url(path).is_none()).cloned().collect()
    }

    /// At least one file. The list keeps its order, and a folder or glob is in natural order.
    pub(crate) fn expand(&self) -> Result<(Vec<Location>, Order)> {
        if self.0.is_empty() {
            return Err(Error::Argument("the list of files is empty".into()));
        }
        let mut clients = Clients::default();
        let groups = self.0.iter().map(|path| expand(path, &mut clients));
        let groups: Vec<_> = groups.collect::<Result<_>>()?;
        if groups.len() > 1 {
            self.refuse_overlap(&groups)?;
        }
        let order = Order::of(&groups);
        Ok((groups.into_iter().flatten().collect(), order))
    }

    /// Repeating an item asks for its rows again, but two items that share a file hardly do.
    fn refuse_overlap(&self, groups: &[Vec<Location>]) -> Result<()> {
        let mut ids = HashSet::new();
        if groups.iter().flatten().filter_map(Location::id).all(|id| ids.insert(id)) {
            return Ok(());
        }
        // Hard links that are listed one by one are files of their own.
        let lists_only_files = self.0.iter().all(|item| item.is_file());
        let mut seen = HashMap::new();
        for (item, files) in self.0.iter().zip(groups) {
            for file in files {
                let Some(id) = file.id() else { continue };
                let id = if lists_only_files { Id::Path(item.canonicalize()?) } else { id };
                let first = *seen.entry(id).or_insert(item);
                if first != item {
                    return Err(Error::Argument(format!(
                        "{} and {} both lead to {}, whose rows would come twice; leave one out, or list hard links one by one",
                        first.display(),
                        item.display(),
                        file.name()
                    )));
                }
            }
        }
        Ok(())
    }
}

fn expand(path: &Path, clients: &mut Clients) -> Result<Vec<Location>> {
    let mut files = match url(path) {
        Some(url) => clients.expand(url)?,
        None => {
            let files = Disk::default().find(path);
            let files = files.map_err(|error| error.in_file(&path.display().to_string()))?;
            Vec::from_iter(files.into_iter().map(Location::Local))
        }
    };
    // The name itself decides between `01` and `1`.
    files.sort_by_cached_key(|file| (Natural::str(file.name()), file.name()));
    Ok(files)
}

#[cfg(not(feature = "cloud"))]
#[derive(Default)]
struct Clients {}

#[cfg(not(feature = "cloud"))]
impl Clients {
    fn expand(&mut self, _url: &str) -> Result<Vec<Location>> {
        Err(Error::Argument("this build of ketflow reads no URLs".into()))
    }
}

fn url(path: &Path) -> Option<&str> {
    let text = path.to_str()?;
    let (scheme, _) = text.split_once("://")?;
    scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()).then_some(text)
}

/// Whether text that could be a column's name is also a URL or the name of some files.
pub(crate) fn names_a_source(text: &str) -> bool {
    let path = Path::new(text);
    // Files that are refused are there all the same, and opening them tells why.
    let has_files = || {
        matches!(Disk::default().find(path), Ok(_) | Err(Error::Argument(_) | Error::Format { .. }))
    };
    url(path).is_some() || (!path.is_dir() && has_files())
}
