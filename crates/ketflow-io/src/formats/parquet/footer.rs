//! What the parquet crate would trip over in a footer.

use super::thrift::{self, LIST};

const SCHEMA: u8 = 2;
const ELEMENT_NAME: u8 = 4;
const ELEMENT_CHILDREN: u8 = 5;
/// From the file to its row groups, their columns, each one's metadata, and field 15 of that.
const CLAIMED_FIELD: [u8; 4] = [4, 1, 3, 15];

/// How deeply the schema's groups nest. The crate recurses through them until the stack ends.
pub fn schema_depth(footer: &[u8]) -> usize {
    // The elements are listed depth first. Each open group has a count of children to come.
    let mut open = Vec::new();
    let mut deepest = 0;
    thrift::walk(footer, |field| {
        match *field.path {
            [SCHEMA, ELEMENT_NAME] => {
                while open.pop_if(|left| *left == 0).is_some() {}
                if let Some(left) = open.last_mut() {
                    *left -= 1;
                }
            }
            [SCHEMA, ELEMENT_CHILDREN] => open.extend(field.count().filter(|count| *count > 0)),
            _ => {}
        }
        deepest = deepest.max(open.len());
        deepest == 0 || field.path[0] == SCHEMA
    });
    deepest
}

/// Some writers, such as Dremio, put a list of their own in a column's field 15.
///
/// Thrift says to skip a field of an unexpected type, but the crate reads this one as the integer
/// that the standard has since put there. So the field is given a number that nothing uses.
/// None if there is no such field, or the footer is no Thrift struct.
pub fn hide_foreign_fields(footer: &[u8]) -> Option<Vec<u8>> {
    let mut mended = footer.to_vec();
    thrift::walk(footer, |field| {
        // The high half of a field's first byte is the step from the field before, if it is not 0.
        if field.path == CLAIMED_FIELD && field.kind == LIST && footer[field.offset] >> 4 > 0 {
            mended[field.offset] |= 0xF0;
        }
        true
    })?;
    (mended != footer).then_some(mended)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_list_in_a_columns_field_15_is_renumbered() {
        let footer =
            |field: &[u8]| [&[0x49, 0x1C, 0x19, 0x1C, 0x3C, 0xD5, 2], field, &[0; 4]].concat();
        assert_eq!(hide_foreign_fields(&footer(&[0x29, 0x15, 7])), Some(footer(&[0xF9, 0x15, 7])));
        assert_eq!(hide_foreign_fields(&footer(&[0x25, 7])), None);
    }
}
