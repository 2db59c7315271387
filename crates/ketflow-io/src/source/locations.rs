//! From paths, globs, folders and URLs to a list of files.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use ketflow_runtime::{Error, Result};

use super::{Source, Spool, local};

const DELTA_LOG: &str = "_delta_log";
/// What lies beside data without being any.
const COMPANION_NAMES: [&str; 3] = ["readme", "license", "thumbs.db"];
const COMPANION_ENDINGS: [&str; 9] =
    [".crc", ".json", ".md", ".yaml", ".yml", ".md5", ".sha256", ".ini", "_$folder$"];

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

    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Local(path) => Some(path),
            #[cfg(feature = "cloud")]
            Self::Cloud(_) => None,
        }
    }

    pub fn open(&self, spool: &Spool) -> Result<Source> {
        match self {
            Self::Local(path) => local::open(path, spool),
            #[cfg(feature = "cloud")]
            Self::Cloud(address) => address.open(spool),
        }
    }
}

impl Locations {
    /// Those of the files that are on this machine.
    pub(crate) fn local_paths(&self) -> Vec<PathBuf> {
        let files = self.0.iter().filter_map(|path| expand_local(path).ok()).flatten();
        files.filter_map(|file| file.path().map(PathBuf::from)).collect()
    }

    /// At least one file, and whether their order differs from that of the list.
    pub(crate) fn expand(&self) -> Result<(Vec<Location>, bool)> {
        if self.0.is_empty() {
            return Err(Error::Argument("the list of files is empty".into()));
        }
        let mut files = Vec::new();
        for path in &self.0 {
            let mut found = match url(path) {
                #[cfg(feature = "cloud")]
                Some(url) => super::cloud::expand(url)?.into_iter().map(Location::Cloud).collect(),
                #[cfg(not(feature = "cloud"))]
                Some(_) => {
                    return Err(Error::Argument("this build of ketflow reads no URLs".into()));
                }
                None => expand_local(path)
                    .map_err(|error| error.in_file(&path.display().to_string()))?,
            };
            sort_naturally(&mut found);
            files.extend(found);
        }
        // A list keeps its order, unless it is a numbered series in alphabetical order.
        let series =
            |file: &Location| file.name().replace(|letter: char| letter.is_ascii_digit(), "");
        let in_order =
            |files: &[Location]| files.windows(2).all(|pair| pair[0].name() < pair[1].name());
        let mut resorted = false;
        if self.0.len() > 1
            && in_order(&files)
            && files.windows(2).all(|pair| series(&pair[0]) == series(&pair[1]))
        {
            sort_naturally(&mut files);
            resorted = !in_order(&files);
        }
        Ok((files, resorted))
    }
}

fn sort_naturally(files: &mut [Location]) {
    // Runs of digits compare by value: by their length without leading zeros, then as text.
    files.sort_by_cached_key(|file| {
        let name = file.name();
        let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
        let key = runs.map(|run| match run[0] {
            b'0'..=b'9' => {
                let digits: Vec<u8> =
                    run.iter().copied().skip_while(|digit| *digit == b'0').collect();
                (b'0', digits.len(), digits)
            }
            other => (other, 0, Vec::new()),
        });
        (key.collect::<Vec<_>>(), name)
    });
}

fn url(path: &Path) -> Option<&str> {
    let text = path.to_str()?;
    let (scheme, _) = text.split_once("://")?;
    scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()).then_some(text)
}

/// Whether text that could be a column's name is also a URL or the name of some files.
pub(crate) fn names_a_source(text: &str) -> bool {
    let path = Path::new(text);
    url(path).is_some() || (!path.is_dir() && expand_local(path).is_ok())
}

pub(super) fn is_glob(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

/// Whether a name found in a folder is that of a marker, a checksum or a description.
pub(super) fn is_companion(name: &str) -> bool {
    let name = name.to_lowercase();
    name.starts_with(['_', '.'])
        || COMPANION_NAMES.contains(&name.strip_suffix(".txt").unwrap_or(&name))
        || COMPANION_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// Such a table keeps deleted rows in its files, and only its log knows which.
pub(super) fn refuse_delta_table(name: &str) -> Result<()> {
    match name {
        DELTA_LOG => Err(Error::format(
            "it is a Delta Lake table, whose files hold deleted rows too; export it first",
        )),
        _ => Ok(()),
    }
}

pub(super) fn nothing_found() -> Error {
    io::Error::new(ErrorKind::NotFound, "no data file is there").into()
}

fn expand_local(path: &Path) -> Result<Vec<Location>> {
    let mut files = Vec::new();
    let text = path.to_string_lossy();
    if is_glob(&text) && !path.exists() {
        let only_folders = text.ends_with(std::path::is_separator).then_some(OsStr::new(""));
        let parts = Vec::from_iter(path.iter().chain(only_folders));
        collect_matches(PathBuf::new(), &parts, &mut files)?;
    } else {
        collect(path.to_owned(), &mut files)?;
    }
    if files.is_empty() {
        return Err(nothing_found());
    }
    // With `**`, a folder and the files in it may both match.
    files.sort();
    files.dedup();
    Ok(files.into_iter().map(Location::Local).collect())
}

/// `glob::glob` would pass over a name that is not UTF-8, and so lose its rows.
fn collect_matches(path: PathBuf, parts: &[&OsStr], files: &mut Vec<PathBuf>) -> Result<()> {
    let [part, rest @ ..] = parts else {
        if path.ancestors().skip(1).any(|folder| folder.join(DELTA_LOG).is_dir()) {
            refuse_delta_table(DELTA_LOG)?;
        }
        return if path.symlink_metadata().is_ok() { collect(path, files) } else { Ok(()) };
    };
    let (text, folder) = (part.to_string_lossy(), Path::new(".").join(&path));
    if !is_glob(&text) {
        return collect_matches(path.join(part), rest, files);
    }
    if !folder.is_dir() {
        return Ok(());
    }
    let pattern = glob::Pattern::new(&text).map_err(|_| nothing_found())?;
    let any_depth = text == "**" && !rest.is_empty();
    if any_depth {
        collect_matches(path.clone(), rest, files)?;
    }
    for entry in folder.read_dir()? {
        let name = entry?.file_name();
        let text = name.to_string_lossy();
        if pattern.matches(&text) && !is_companion(&text) {
            collect_matches(path.join(&name), if any_depth { parts } else { rest }, files)?;
        }
    }
    Ok(())
}

fn collect(path: PathBuf, files: &mut Vec<PathBuf>) -> Result<()> {
    let metadata =
        path.metadata().map_err(|error| Error::from(error).in_file(&path.display().to_string()))?;
    if !metadata.is_dir() {
        files.push(path);
        return Ok(());
    }
    for entry in path.read_dir()? {
        let name = entry?.file_name();
        refuse_delta_table(&name.to_string_lossy())?;
        if !is_companion(&name.to_string_lossy()) {
            collect(path.join(name), files)?;
        }
    }
    Ok(())
}
