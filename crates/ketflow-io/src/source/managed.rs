//! Folders that another program manages, in which not every file is part of the data.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use ketflow_runtime::{Error, Result};

use super::Spool;
use super::walk::Tree;

/// Fails if a file lies in a table that keeps old and deleted rows in its files.
pub fn refuse_tables(tree: &impl Tree, files: &[PathBuf]) -> Result<()> {
    let mut folders = BTreeSet::new();
    for parent in BTreeSet::from_iter(files.iter().filter_map(|file| file.parent())) {
        // A link can lead out of a table as well as into one. Above a `..`, names say nothing.
        let named = parent.ancestors().take_while(|folder| folder.file_name().is_some());
        folders.extend(named.map(PathBuf::from));
        folders.extend(tree.resolve(parent)?.ancestors().map(PathBuf::from));
    }
    for folder in folders {
        if let Some(kind) = table_kind(tree, &folder)? {
            return Err(Error::format(format!(
                "{} is {kind} table, whose files hold old and deleted rows too; read it with its own library and pass the result, or export it",
                tree.location(&folder)?.name()
            )));
        }
    }
    Ok(())
}

fn table_kind(tree: &impl Tree, folder: &Path) -> Result<Option<&'static str>> {
    if tree.peek(&folder.join("_delta_log"))?.is_some() {
        return Ok(Some("a Delta Lake"));
    }
    if tree.peek(&folder.join(".hoodie"))?.is_some() {
        return Ok(Some("a Hudi"));
    }
    let metadata = tree.peek(&folder.join("metadata"))?.unwrap_or_default();
    let is_iceberg = metadata.iter().any(|name| is_iceberg_metadata(&name.to_string_lossy()));
    Ok(is_iceberg.then_some("an Iceberg"))
}

/// Whether it is the name of a version, such as `v1.metadata.json`, or of a manifest.
fn is_iceberg_metadata(name: &str) -> bool {
    let is_numbered =
        name.trim_start_matches('v').starts_with(|first: char| first.is_ascii_digit());
    (is_numbered && name.contains(".metadata.json")) || name.ends_with("-m0.avro")
}

/// Drops what Hugging Face's `datasets` caches beside a data set: copies of its rows, mapped or
/// filtered. Fails on any other Arrow file that a saved data set does not list, such as an old shard.
pub fn without_caches(tree: &impl Tree, files: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    let mut by_folder = BTreeMap::<_, Vec<_>>::new();
    for file in files.iter().filter(|file| file.extension() == Some(OsStr::new("arrow"))) {
        by_folder.entry(file.parent().unwrap_or(file)).or_default().push(file);
    }
    let mut caches = HashSet::new();
    for (folder, arrow_files) in by_folder {
        let shards = saved_shards(tree, folder)?;
        if shards.is_none() && tree.node(&folder.join("dataset_info.json"))?.is_none() {
            continue;
        }
        for file in arrow_files {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            if shards.as_ref().is_some_and(|shards| shards.contains(&*name)) {
                continue;
            }
            if name.starts_with("cache-") {
                caches.insert(file.clone());
            } else if shards.is_some() {
                let cause = "the Hugging Face data set in its folder does not list it in state.json; move it away, or give a list of files";
                return Err(Error::format(cause).in_file(&tree.location(file)?.name()));
            }
        }
    }
    Ok(files.into_iter().filter(|file| !caches.contains(file)).collect())
}

/// The names of the files that `save_to_disk` wrote last, if it wrote to this folder.
fn saved_shards(tree: &impl Tree, folder: &Path) -> Result<Option<HashSet<String>>> {
    let path = folder.join("state.json");
    if !tree.node(&path)?.is_some_and(|node| node.is_file) {
        return Ok(None);
    }
    let source = tree.location(&path)?.open(&Spool::default())?;
    let state: serde_json::Value =
        serde_json::from_slice(&source.read(0, source.len())?).unwrap_or_default();
    let Some(shards) = state["_data_files"].as_array() else { return Ok(None) };
    let names = shards.iter().filter_map(|shard| shard["filename"].as_str());
    Ok(Some(names.map(String::from).collect()))
}
