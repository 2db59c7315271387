//! A pass over Thrift's compact protocol, to look at what the parquet crate takes on trust.
//!
//! As of version 60, the crate keeps its own Thrift reader private, and has no limit on a schema's
//! depth or a page's size. Going over either aborts the process, so both are checked beforehand.

pub const FALSE: u8 = 2;
pub const LIST: u8 = 9;
const STRUCT: u8 = 12;
const DEEPEST: usize = 16;

/// The start of a field.
pub struct Field<'a> {
    /// The numbers of the fields that lead to it, and then its own.
    pub path: &'a [u8],
    pub kind: u8,
    /// Where its first byte is.
    pub offset: usize,
    value: &'a [u8],
}

impl Field<'_> {
    /// Its value, if that is an integer.
    pub fn integer(&self) -> Option<i64> {
        let zigzag = varint(&mut { self.value }).filter(|_| (4..=6).contains(&self.kind))?;
        Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// Its value, if that is an integer and not negative.
    pub fn count(&self) -> Option<usize> {
        self.integer()?.try_into().ok()
    }
}

/// Shows `visit` each field of a struct until it says false, and gives the struct's length.
///
/// None if it says false, or the struct is broken.
pub fn walk(bytes: &[u8], visit: impl FnMut(Field) -> bool) -> Option<usize> {
    let mut walk = Walk { len: bytes.len(), rest: bytes, path: Vec::new(), visit };
    walk.value(STRUCT)?;
    Some(bytes.len() - walk.rest.len())
}

pub fn varint(rest: &mut &[u8]) -> Option<usize> {
    let len = rest.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1;
    let bytes = rest.split_off(..len)?;
    Some(bytes.iter().rfold(0, |value, byte| value << 7 | usize::from(byte & 0x7F)))
}

struct Walk<'a, V> {
    len: usize,
    rest: &'a [u8],
    path: Vec<u8>,
    visit: V,
}

impl<V: FnMut(Field) -> bool> Walk<'_, V> {
    fn value(&mut self, kind: u8) -> Option<()> {
        match kind {
            1..=3 => self.rest.split_off_first().map(drop),
            4..=6 => varint(&mut self.rest).map(drop),
            7 => self.rest.split_off(..8).map(drop),
            8 => varint(&mut self.rest).and_then(|len| self.rest.split_off(..len)).map(drop),
            LIST => {
                let &head = self.rest.split_off_first().filter(|head| *head & 0x0F != LIST)?;
                let len =
                    if head >> 4 == 15 { varint(&mut self.rest)? } else { usize::from(head >> 4) };
                (0..len).try_for_each(|_| self.value(head & 0x0F))
            }
            STRUCT if self.path.len() < DEEPEST => self.fields(),
            _ => None,
        }
    }

    fn fields(&mut self) -> Option<()> {
        let mut field = 0u8;
        while let &head @ 1.. = self.rest.split_off_first()? {
            let kind = head & 0x0F;
            let offset = self.len - self.rest.len() - 1;
            field = match head >> 4 {
                0 => (varint(&mut self.rest)? / 2) as u8,
                step => field.saturating_add(step),
            };
            self.path.push(field);
            if !(self.visit)(Field { path: &self.path, kind, offset, value: self.rest }) {
                return None;
            }
            // A field's type holds its truth value, with no byte of its own.
            if kind > FALSE {
                self.value(kind)?;
            }
            self.path.pop();
        }
        Some(())
    }
}
