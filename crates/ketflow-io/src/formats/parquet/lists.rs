//! The parquet crate decodes a batch of lists whole, and aborts if it has no room for them.

use ketflow_runtime::{Result, memory};
use parquet::column::page::Page;
use parquet::file::metadata::ColumnChunkMetaData;

use super::hybrid::for_each_level;
use super::pages;
use crate::source::Source;

/// A value and its two levels in vectors that grow by doubling, and the value's copy in an array.
const ITEM_BYTES: u128 = 32;
const WAY_OUT: &str = "its lists are too long; split them, or leave that column out of `columns`";

/// Fails unless the lists of any `rows` rows in these column chunks fit in memory.
pub fn require_room(source: &Source, chunks: &[&ColumnChunkMetaData], rows: usize) -> Result<()> {
    let lists = chunks.iter().filter(|chunk| chunk.column_descr().max_rep_level() > 0);
    let all: u128 = lists.clone().map(|chunk| chunk.num_values() as u128).sum();
    if memory::require(all * ITEM_BYTES, WAY_OUT).is_ok() {
        return Ok(());
    }
    let mut items = 0;
    for chunk in lists {
        items +=
            (longest_row(source, chunk)? as u128 * rows as u128).min(chunk.num_values() as u128);
    }
    memory::require(items * ITEM_BYTES, WAY_OUT).map(drop)
}

/// The most values that a row has. Each row starts at a repetition level of 0.
fn longest_row(source: &Source, chunk: &ColumnChunkMetaData) -> Result<usize> {
    let highest = chunk.column_descr().max_rep_level();
    let mut longest = 0;
    let mut length = 0;
    for page in pages::of(source, chunk)? {
        let page = page?;
        let levels = match &page {
            Page::DataPage { buf, .. } => buf.get(4..).unwrap_or_default(),
            Page::DataPageV2 { buf, .. } => buf,
            Page::DictionaryPage { .. } => continue,
        };
        // Levels that are cut short are the crate's to report.
        for_each_level(levels, highest, page.num_values() as usize, |level, count| {
            length = if level == 0 { 1 } else { length + count };
            longest = length.max(longest);
        });
    }
    Ok(longest)
}
