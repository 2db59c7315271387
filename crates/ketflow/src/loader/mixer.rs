//! Shuffling rows that can only be decoded in long runs, in bounded memory.
//!
//! Blocks of rows are shuffled and dealt to lanes. The epoch is a series of windows, each of which
//! takes the same share of every lane and is shuffled within.

use std::ops::Range;
use std::sync::Arc;

use ketflow_io::{Gathered, RowCursor, Spilled};
use ketflow_runtime::steps;

use super::permutation::{mix, permuted};
use crate::{Batch, Dataset, Header, Result, threads};

const LANES: usize = 16;
/// A decoder this small is kept, however little memory there is.
const SMALL_DECODER_BYTES: usize = 2 << 20;

/// What each lane gets its rows from.
enum Readers<'a> {
    Decoders(Vec<RowCursor<'a>>),
    /// The part that it is in, if the decoders would take too much memory. Lanes share a long one.
    Spilled(Vec<Option<Arc<Spilled<'a>>>>),
}

#[derive(Default)]
struct Lane {
    /// Each block, after the number of rows in those before it.
    blocks: Vec<(usize, Range<usize>)>,
    len: usize,
}

impl Lane {
    fn start(&self, window: usize, windows: usize) -> usize {
        (self.len as u128 * window as u128 / windows as u128) as usize
    }

    /// The numbers and the values of its rows at these offsets. `read` adds a run of rows.
    fn read(
        &self,
        offsets: Range<usize>,
        header: &Header,
        mut read: impl FnMut(Range<usize>, &mut Gathered) -> Result<()>,
    ) -> Result<(Vec<usize>, Batch)> {
        let mut numbers = Vec::new();
        let mut values = Gathered::new(header, offsets.len())?;
        let passed =
            self.blocks.partition_point(|(before, block)| before + block.len() <= offsets.start);
        for (before, block) in
            self.blocks[passed..].iter().take_while(|(before, _)| *before < offsets.end)
        {
            let row = |offset: usize| block.start + offset.saturating_sub(*before).min(block.len());
            let rows = row(offsets.start)..row(offsets.end);
            numbers.extend(rows.clone());
            if !rows.is_empty() {
                read(rows, &mut values)?;
            }
        }
        Ok((numbers, values.finish()))
    }
}

pub struct Mixer<'a> {
    dataset: &'a Dataset,
    parts: &'a [Range<usize>],
    key: u64,
    lanes: Vec<Lane>,
    readers: Readers<'a>,
    /// The position at which each window starts, and then the number of rows.
    starts: Vec<usize>,
    /// The positions of the window that is held, and what each lane gave it.
    held: (Range<usize>, Vec<(Vec<usize>, Batch)>),
}

impl<'a> Mixer<'a> {
    /// The lanes' decoders may take `decoder_bytes` in all.
    pub fn new(
        dataset: &'a Dataset,
        parts: &'a [Range<usize>],
        key: u64,
        window_rows: usize,
        decoder_bytes: usize,
    ) -> Self {
        let header = dataset.header();
        // A long part feeds several lanes, each of which has to decode its way to its own block.
        let longest = header.rows().div_ceil(LANES);
        let blocks: Vec<_> = parts.iter().flat_map(|part| steps(part.clone(), longest)).collect();
        let mut lanes: Vec<_> = (0..LANES).map(|_| Lane::default()).collect();
        for turn in 0..blocks.len() {
            let lane = &mut lanes[turn % LANES];
            let block = &blocks[permuted(key, blocks.len(), turn)];
            lane.blocks.push((lane.len, block.clone()));
            lane.len += block.len();
        }
        let windows = header.rows().div_ceil(window_rows).max(1);
        let start = |window| lanes.iter().map(|lane| lane.start(window, windows)).sum();
        let each = dataset.decoder_bytes(parts.iter().map(Range::len).max().unwrap_or(0));
        let readers = if each <= SMALL_DECODER_BYTES.max(decoder_bytes / LANES) {
            Readers::Decoders((0..LANES).map(|_| RowCursor::new(dataset, parts)).collect())
        } else {
            Readers::Spilled(vec![None; LANES])
        };
        Self {
            dataset,
            parts,
            readers,
            key,
            starts: (0..=windows).map(start).collect(),
            lanes,
            held: (0..0, Vec::new()),
        }
    }

    /// The numbers and the values of the rows at these positions of the epoch.
    pub fn read(&mut self, positions: Range<usize>) -> Result<(Vec<usize>, Batch)> {
        let mut numbers = Vec::new();
        let mut values = Gathered::new(self.dataset.header(), positions.len())?;
        for position in positions {
            if !self.held.0.contains(&position) {
                self.hold(self.starts.partition_point(|&start| start <= position) - 1)?;
            }
            let (window, shares) = &self.held;
            let mut at =
                permuted(mix(self.key, window.start as u64), window.len(), position - window.start);
            for (share, batch) in shares {
                if let Some(&number) = share.get(at) {
                    numbers.push(number);
                    values.push(batch, at..at + 1);
                    break;
                }
                at -= share.len();
            }
        }
        Ok((numbers, values.finish()))
    }

    fn hold(&mut self, window: usize) -> Result<()> {
        self.held = (0..0, Vec::new());
        let header = self.dataset.header();
        let windows = self.starts.len() - 1;
        let offsets = |lane: &Lane| lane.start(window, windows)..lane.start(window + 1, windows);
        let shares = match &mut self.readers {
            Readers::Decoders(cursors) => {
                threads::map(self.lanes.iter().zip(cursors), |(lane, cursor)| {
                    lane.read(offsets(lane), header, |rows, out| cursor.read(rows, out))
                })?
            }
            // One lane after another, so that one part is decoded at a time.
            Readers::Spilled(spilled) => {
                let share = |(number, lane): (usize, &Lane)| {
                    lane.read(offsets(lane), header, |rows, out| {
                        let part = spill(self.dataset, self.parts, spilled, rows.start)?;
                        out.push(&spilled[number].insert(part).read(rows.clone())?, 0..rows.len());
                        Ok(())
                    })
                };
                self.lanes.iter().enumerate().map(share).collect::<Result<_>>()?
            }
        };
        self.held = (self.starts[window]..self.starts[window + 1], shares);
        Ok(())
    }
}

/// The part that has this row, which is decoded unless it is among those that are `spilled`.
fn spill<'a>(
    dataset: &'a Dataset,
    parts: &[Range<usize>],
    spilled: &[Option<Arc<Spilled<'a>>>],
    row: usize,
) -> Result<Arc<Spilled<'a>>> {
    if let Some(part) = spilled.iter().flatten().find(|part| part.has(row)) {
        return Ok(part.clone());
    }
    let part = &parts[parts.partition_point(|part| part.end <= row)];
    dataset.spill(part.clone()).map(Arc::new)
}
