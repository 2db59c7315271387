//! The values of one data page.

use parquet::schema::types::ColumnDescriptor;

use super::header::{Content, Header, Levels};
use crate::formats::parquet::hybrid::{Run, for_each_level};

/// Fills its last argument with a page's next values, given the dictionary. None if it cannot.
pub type Decode = fn(&mut Page, &[u8], &mut [u8]) -> Option<()>;

pub struct Page {
    bytes: Vec<u8>,
    /// Where its next value is, or the run that has its next index.
    at: usize,
    /// How many indices of that run have been used.
    used: usize,
    /// The bits of an index, if it has indices and not values.
    index_bits: Option<usize>,
    /// How many values it has yet to give.
    pub left: usize,
}

impl Page {
    /// None if it has a null, or a list of another `length`. `first` values come before it.
    pub fn new(
        header: &Header,
        bytes: Vec<u8>,
        column: &ColumnDescriptor,
        length: usize,
        first: usize,
    ) -> Option<Self> {
        let mut rest = &bytes[..];
        let repetition = take_levels(&mut rest, header.levels, 0, column.max_rep_level())?;
        let definition = take_levels(&mut rest, header.levels, 1, column.max_def_level())?;
        if column.max_rep_level() > 0 {
            check_lengths(repetition, header.count, length, first % length)?;
        }
        if column.max_def_level() > 0 {
            check_no_nulls(definition, header.count, column.max_def_level())?;
        }
        let mut index_bits = None;
        if header.content == Content::Indices {
            index_bits = Some(usize::from(*rest.split_off_first().filter(|bits| **bits <= 32)?));
        }
        let at = bytes.len() - rest.len();
        Some(Self { bytes, at, used: 0, index_bits, left: header.count })
    }

    /// A [`Decode`] for values that are the first `SIZE` of their `STORED` bytes.
    pub fn decode<const STORED: usize, const SIZE: usize>(
        &mut self,
        dictionary: &[u8],
        out: &mut [u8],
    ) -> Option<()> {
        let narrow = |stored: &[u8; STORED]| *stored.first_chunk::<SIZE>().unwrap_or(&[0; SIZE]);
        let dictionary = dictionary.as_chunks().0;
        let mut out = out.as_chunks_mut::<SIZE>().0;
        self.left -= out.len();
        let Some(bits) = self.index_bits else {
            let values = self.bytes[self.at..].as_chunks().0.get(..out.len())?;
            if STORED == SIZE {
                out.as_flattened_mut().copy_from_slice(values.as_flattened());
            } else {
                out.iter_mut().zip(values).for_each(|(out, value)| *out = narrow(value));
            }
            self.at += out.len() * STORED;
            return Some(());
        };
        while !out.is_empty() {
            let mut rest = &self.bytes[self.at..];
            let run = Run::take(&mut rest, bits)?;
            let part = out.split_off_mut(..out.len().min(run.count() - self.used))?;
            match &run {
                Run::Repeated { value, .. } => part.fill(narrow(dictionary.get(*value)?)),
                Run::Packed { values, .. } => {
                    values.look_up(self.used, part, |index| dictionary.get(index).map(narrow))?;
                }
            }
            self.used += part.len();
            if self.used == run.count() {
                self.at = self.bytes.len() - rest.len();
                self.used = 0;
            }
        }
        Some(())
    }
}

/// The repetition levels if `kind` is 0, or else the definition levels.
fn take_levels<'a>(
    rest: &mut &'a [u8],
    levels: Levels,
    kind: usize,
    highest: i16,
) -> Option<&'a [u8]> {
    let len = match levels {
        Levels::Sized(lens) => lens[kind],
        Levels::Prefixed { .. } if highest == 0 => 0,
        Levels::Prefixed { are_runs } if are_runs[kind] => {
            u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?) as usize
        }
        Levels::Prefixed { .. } => return None,
    };
    rest.split_off(..len)
}

/// A value is there if its definition level is the highest.
fn check_no_nulls(levels: &[u8], count: usize, highest: i16) -> Option<()> {
    let mut are_there = true;
    for_each_level(levels, highest, count, |level, _| are_there &= level == highest as usize)?;
    are_there.then_some(())
}

/// A list starts at a repetition level of 0. The page starts after `items` of one.
fn check_lengths(levels: &[u8], count: usize, length: usize, mut items: usize) -> Option<()> {
    let mut are_equal = true;
    for_each_level(levels, 1, count, |level, repeats| {
        if level == 0 {
            are_equal &= items == 0 && (repeats == 1 || length == 1);
            items = 1;
        } else {
            are_equal &= level == 1 && items > 0 && items + repeats <= length;
            items += repeats;
        }
        if items == length {
            items = 0;
        }
    })?;
    are_equal.then_some(())
}
