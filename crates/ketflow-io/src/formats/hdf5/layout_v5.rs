//! HDF5 2.0's layout message version 5, which hdf5-pure refuses.
//!
//! It has the fields of version 4. Only the sizes in the chunk index are wider, and the index
//! states their width itself. So an object header is shown to the library with a 4 for the 5.
//!
//! This is needed as of hdf5-pure 0.48, which has no setting for it either. Its checksum function
//! is not public API, which is why the version is pinned.

use hdf5_pure_format::__private::jenkins_lookup3;

const LAYOUT_MESSAGE: u8 = 8;

/// Rewrites `bytes` if they are one whole block of an object header.
pub fn present_as_v4(bytes: &mut [u8]) {
    let Some((block, checksum)) = bytes.split_last_chunk_mut::<4>() else { return };
    let version = match *block {
        [b'O', b'H', b'D', b'R', 2, flags, ..] => {
            let optional = |bit: u8, len: usize| if flags & bit == 0 { 0 } else { len };
            let start = 6 + optional(0x20, 16) + optional(0x10, 4) + (1 << (flags & 3));
            find_version(block, start, 4 + optional(0x04, 2))
        }
        // A continuation does not say whether its messages carry their order of creation.
        [b'O', b'C', b'H', b'K', ..] => {
            find_version(block, 4, 4).or_else(|| find_version(block, 4, 6))
        }
        _ => None,
    };
    if let Some(version) = version.filter(|_| jenkins_lookup3(block).to_le_bytes() == *checksum) {
        block[version] = 4;
        *checksum = jenkins_lookup3(block).to_le_bytes();
    }
}

/// Where a layout message's version 5 stands, if messages with such a `prefix` fill the block.
fn find_version(block: &[u8], mut at: usize, prefix: usize) -> Option<usize> {
    let mut found = None;
    while let Some(&[kind, low, high, ..]) = block.get(at..at + prefix) {
        at += prefix;
        if kind == LAYOUT_MESSAGE && block.get(at) == Some(&5) {
            found = Some(at);
        }
        at += usize::from(u16::from_le_bytes([low, high]));
    }
    found.filter(|_| at <= block.len())
}
