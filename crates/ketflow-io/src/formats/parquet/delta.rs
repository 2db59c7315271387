//! Text in Parquet's delta encodings starts with packed lengths. The parquet crate allocates as
//! many as they say that they are, and aborts if that fails. So such columns get a pass of their own.

use ketflow_runtime::{Error, Result, memory};
use parquet::basic::Encoding;
use parquet::column::page::Page;
use parquet::file::metadata::ColumnChunkMetaData;

use super::pages;
use super::thrift::varint;
use crate::source::Source;

/// How many runs of packed lengths a page's values start with.
fn runs(encoding: Encoding) -> usize {
    match encoding {
        Encoding::DELTA_LENGTH_BYTE_ARRAY => 1,
        Encoding::DELTA_BYTE_ARRAY => 2,
        _ => 0,
    }
}

/// `rows` rows are decoded at a time.
pub fn check(source: &Source, column: &ColumnChunkMetaData, rows: usize) -> Result<()> {
    if column.encodings().all(|encoding| runs(encoding) == 0) {
        return Ok(());
    }
    // A prefix that many values share is copied for each.
    if let Some(bytes) = column.unencoded_byte_array_data_bytes() {
        let values = column.num_values().max(1) as u128;
        let share = bytes.max(0) as u128 * values.min(rows as u128) / values;
        memory::require(2 * share, "use numbers as labels")?;
    }
    for page in pages::of(source, column)? {
        let page = page?;
        let Some(mut rest) = values(&page, column) else { continue };
        for _ in 0..runs(page.encoding()) {
            // A run that is cut short is the crate's to report.
            let Some(count) = take_run(&mut rest) else { break };
            if count > page.num_values() as usize {
                return Err(Error::format("damaged: a page has more lengths than values"));
            }
            memory::require(count as u128 * 8, "save it with smaller pages")?;
        }
    }
    Ok(())
}

/// What follows a data page's repetition and definition levels.
fn values<'a>(page: &'a Page, column: &ColumnChunkMetaData) -> Option<&'a [u8]> {
    match page {
        Page::DataPageV2 { buf, rep_levels_byte_len, def_levels_byte_len, .. } => {
            buf.get(*rep_levels_byte_len as usize + *def_levels_byte_len as usize..)
        }
        Page::DataPage { buf, .. } => {
            let column = column.column_descr();
            let levels = [column.max_rep_level(), column.max_def_level()];
            levels.iter().filter(|highest| **highest > 0).try_fold(&buf[..], |rest, _| {
                let (len, rest) = rest.split_first_chunk()?;
                rest.get(u32::from_le_bytes(*len) as usize..)
            })
        }
        Page::DictionaryPage { .. } => None,
    }
}

/// How many numbers a run says that it has. If it is broken, nothing is left after it.
fn take_run(rest: &mut &[u8]) -> Option<usize> {
    let [block, miniblocks, count] = [varint(rest)?, varint(rest)?, varint(rest)?];
    let mut skip_blocks = || {
        let each = block.checked_div(miniblocks).filter(|each| *each > 0)?;
        let _first = varint(rest)?;
        for left in (1..count).rev().step_by(block) {
            let _least = varint(rest)?;
            for &bits in rest.split_off(..miniblocks)?.iter().take(left.div_ceil(each)) {
                rest.split_off(..each.checked_mul(bits.into())? / 8)?;
            }
        }
        Some(())
    };
    if skip_blocks().is_none() {
        *rest = &[];
    }
    Some(count)
}
