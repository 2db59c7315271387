//! The usual lines of a table of numbers, which are counted and decoded without being cut into records.
//!
//! Finding a record takes as long as parsing two numbers, which is much of a narrow table's time.

use memchr::{memchr, memrchr};

use super::cell::Number;

/// Longer lines are quicker to count by searching for each one's end.
const LONGEST_COUNTED_LINE: usize = 160;
/// The line ends in a block are counted in a byte.
const BLOCK_BYTES: usize = 128;

/// The rows and the bytes of some lines.
#[derive(Default)]
pub struct Lines {
    pub rows: usize,
    pub len: usize,
}

/// All the whole lines of `text`, if they are short and each is a row. Otherwise none.
pub fn count(text: &[u8], separator: u8) -> Lines {
    // Spaces, line ends and the `#` of a comment are all among the lowest bytes.
    let may_be_no_row = |first: u8| (first <= b'#') | (first == separator);
    let is_short = memchr(b'\n', &text[..text.len().min(LONGEST_COUNTED_LINE)]).is_some();
    if !is_short || may_be_no_row(text[0]) {
        return Lines::default();
    }
    let last = memrchr(b'\n', text).unwrap_or(0);
    let mut rows = 1;
    for (block, following) in text[..last].chunks(BLOCK_BYTES).zip(text[1..].chunks(BLOCK_BYTES)) {
        let mut ends = 0u8;
        let mut is_unusual = false;
        // Without branches, this is done in vectors.
        for (&byte, &next) in block.iter().zip(following) {
            ends += u8::from(byte == b'\n');
            is_unusual |= (byte == b'"')
                | ((byte == b'\r') & (next != b'\n'))
                | ((byte == b'\n') & may_be_no_row(next));
        }
        if is_unusual {
            return Lines::default();
        }
        rows += usize::from(ends);
    }
    Lines { rows, len: last + 1 }
}

/// Decodes the first lines of `text` into `out`, as long as each is just `width` numbers.
pub fn decode<N: Number>(text: &[u8], separator: u8, width: usize, out: &mut [N]) -> Lines {
    let mut lines = Lines::default();
    for row in out.chunks_exact_mut(width) {
        let Some(len) = decode_line(&text[lines.len..], separator, row) else { break };
        lines.rows += 1;
        lines.len += len;
    }
    lines
}

/// Gives the line's length, with its ending.
#[inline(always)]
fn decode_line<N: Number>(text: &[u8], separator: u8, row: &mut [N]) -> Option<usize> {
    let mut at = 0;
    let mut after = separator;
    for value in row {
        if after != separator {
            return None;
        }
        let (number, len) = N::prefix(&text[at..])?;
        *value = number;
        after = *text.get(at + len)?;
        at += len + 1;
    }
    match after {
        b'\n' => Some(at),
        b'\r' if text.get(at) == Some(&b'\n') => Some(at + 1),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::super::records::Records;
    use super::*;

    #[test]
    fn plain_lines_are_the_records_that_they_stand_for() {
        let mut random = fastrand::Rng::with_seed(1);
        let odd = ["\n", "\r", "\r\n", ",", " ", "\t", "\"", "# ", "-", "7"];
        let mut found = [0, 0];
        for _ in 0..3000 {
            let line = ["1.5,-2\n", "30,4e1\r\n"][random.usize(..2)];
            let mut text = line.repeat(random.usize(1..40));
            text.insert_str(random.usize(..=text.len()), odd[random.usize(..odd.len())]);
            let text = text.as_bytes();
            let mut values = [0.0; 100];
            let decoded = decode::<f64>(text, b',', 2, &mut values);
            let records = |len| Vec::from_iter(Records::new(&text[..len], b',', 0, true));
            let cells = records(decoded.len).into_iter().flat_map(|record| record.cells());
            let numbers =
                Vec::<f64>::from_iter(cells.map(|cell| fast_float2::parse(cell).unwrap()));
            assert_eq!(numbers, values[..2 * decoded.rows]);
            for (found, lines) in found.iter_mut().zip([decoded, count(text, b',')]) {
                let records = records(lines.len);
                assert_eq!(records.len(), lines.rows);
                assert!(records.iter().all(|one| !one.is_empty() && !one.text.starts_with(b"#")));
                *found += usize::from(lines.rows > 0);
            }
        }
        assert!(found.iter().all(|&found| found > 1000));
    }
}
