//! The parquet crate decodes a batch of lists whole, and aborts if it has no room for them.

use ketflow_runtime::{Result, memory};
use parquet::column::page::Page;
use parquet::file::metadata::ColumnChunkMetaData;

use super::pages;
use super::thrift::varint;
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
    let bits = chunk.column_descr().max_rep_level().ilog2() as usize + 1;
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
        for_each_run(levels, bits, page.num_values() as usize, |level, count| {
            length = if level == 0 { 1 } else { length + count };
            longest = length.max(longest);
        });
    }
    Ok(longest)
}

/// Gives `visit` each level and how often it repeats, from the hybrid of run lengths and packed bits.
fn for_each_run(
    mut rest: &[u8],
    bits: usize,
    mut left: usize,
    mut visit: impl FnMut(u8, usize),
) -> Option<()> {
    while left > 0 {
        let header = varint(&mut rest)?;
        if header.is_multiple_of(2) {
            let count = left.min(header / 2);
            visit(*rest.split_off_first()?, count);
            left -= count;
            continue;
        }
        // A schema's limit of depth keeps a level within 8 bits, so 8 of them fit a word.
        for _ in 0..(header / 2).min(left.div_ceil(8)) {
            let mut word = [0; 8];
            word[..bits].copy_from_slice(rest.split_off(..bits)?);
            for at in 0..left.min(8) {
                visit((u64::from_le_bytes(word) >> (at * bits) & ((1 << bits) - 1)) as u8, 1);
            }
            left = left.saturating_sub(8);
        }
    }
    Some(())
}
