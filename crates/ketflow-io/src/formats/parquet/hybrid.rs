//! Parquet's hybrid of run lengths and packed bits, which holds levels and dictionary indices.

use super::thrift::varint;

/// Some numbers of up to 32 bits.
pub enum Run<'a> {
    Repeated { value: usize, count: usize },
    Packed { values: Packed<'a>, count: usize },
}

pub struct Packed<'a> {
    /// They go on past the run, so that most values can be loaded as a whole word.
    bytes: &'a [u8],
    bits: usize,
}

impl<'a> Run<'a> {
    /// The run that `rest` starts with. None if it is cut short or damaged.
    pub fn take(rest: &mut &'a [u8], bits: usize) -> Option<Self> {
        // A zero is padding after the last run.
        let header = varint(rest).filter(|header| *header > 0)?;
        if header.is_multiple_of(2) {
            let value = word(rest.split_off(..bits.div_ceil(8))?) as usize;
            return (value >> bits == 0).then_some(Self::Repeated { value, count: header / 2 });
        }
        let values = Packed { bytes: rest, bits };
        let groups = header / 2;
        rest.split_off(..groups.checked_mul(bits)?)?;
        Some(Self::Packed { values, count: groups.checked_mul(8)? })
    }

    pub fn count(&self) -> usize {
        let (Self::Repeated { count, .. } | Self::Packed { count, .. }) = self;
        *count
    }
}

impl Packed<'_> {
    /// Fills `out` with what `find` gives for each number from item `first` on.
    pub fn look_up<T>(
        &self,
        first: usize,
        out: &mut [T],
        find: impl Fn(usize) -> Option<T>,
    ) -> Option<()> {
        // Eight numbers start at a whole byte, so each has the same place in every such group.
        let mut done = 0;
        while done < out.len() && !(first + done).is_multiple_of(8) {
            out[done] = find(self.get(first + done))?;
            done += 1;
        }
        for group in out[done..].as_chunks_mut::<8>().0 {
            let rest = &self.bytes[(first + done) / 8 * self.bits..];
            let Some(window) = rest.first_chunk::<40>() else { break };
            for (item, out) in group.iter_mut().enumerate() {
                let bit = item * self.bits;
                let word = u64::from_le_bytes(*window[bit / 8 % 32..].first_chunk()?);
                *out = find(self.number(word, bit))?;
            }
            done += 8;
        }
        for (out, item) in out[done..].iter_mut().zip(first + done..) {
            *out = find(self.get(item))?;
        }
        Some(())
    }

    fn get(&self, item: usize) -> usize {
        let bit = item * self.bits;
        let rest = &self.bytes[bit / 8..];
        self.number(
            rest.first_chunk().map_or_else(|| word(rest), |all| u64::from_le_bytes(*all)),
            bit,
        )
    }

    /// `word` starts with the byte that has the number's first `bit`.
    fn number(&self, word: u64, bit: usize) -> usize {
        (word >> (bit % 8) & ((1 << self.bits) - 1)) as usize
    }
}

/// The number in fewer than 8 bytes.
fn word(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte))
}

/// Gives `visit` each of `left` levels up to `highest`, and how often it repeats. None if they are cut short.
pub fn for_each_level(
    mut rest: &[u8],
    highest: i16,
    mut left: usize,
    mut visit: impl FnMut(usize, usize),
) -> Option<()> {
    let bits = highest.ilog2() as usize + 1;
    while left > 0 {
        let run = Run::take(&mut rest, bits)?;
        let count = left.min(run.count());
        match run {
            Run::Repeated { value, .. } => visit(value, count),
            Run::Packed { values, .. } => (0..count).for_each(|item| visit(values.get(item), 1)),
        }
        left -= count;
    }
    Some(())
}
