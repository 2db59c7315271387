//! Numbers at the start of some text. Most of the time would go on branches that cannot be
//! predicted, such as the sign and the number of digits, so those are done by arithmetic.

/// The digits that `text` starts with, as a number, and how many they are. None on overflow.
#[inline(always)]
pub fn digits_prefix(text: &[u8]) -> Option<(u64, usize)> {
    const EACH: u64 = 0x0101_0101_0101_0101;
    if let Some(&word) = text.first_chunk() {
        let digits = u64::from_le_bytes(word) ^ (0x30 * EACH);
        let others = (digits.wrapping_add(0x76 * EACH) | digits) & (0x80 * EACH);
        let len = others.trailing_zeros() / 8;
        if (1..8).contains(&len) {
            // Neighbours are joined three times: into pairs, fours and the whole.
            let pairs =
                (digits << (64 - 8 * len)).wrapping_mul(10 << 8 | 1) >> 8 & 0x00FF_00FF_00FF_00FF;
            let fours = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_FFFF_0000_FFFF;
            return Some((fours.wrapping_mul(10_000 << 32 | 1) >> 32, len as usize));
        }
    }
    let len = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let value = text[..len]
        .iter()
        .try_fold(0u64, |value, digit| value.checked_mul(10)?.checked_add((digit - b'0').into()));
    if len == 0 { None } else { Some((value?, len)) }
}

/// The int64 that `text` starts with, and its length.
#[inline(always)]
pub fn integer_prefix(text: &[u8]) -> Option<(i64, usize)> {
    let negative = *text.first()? == b'-';
    let sign = usize::from(negative | (text[0] == b'+'));
    let (size, len) = digits_prefix(&text[sign..])?;
    let value = (size as i64 ^ -i64::from(negative)).wrapping_add(negative.into());
    (size <= i64::MAX as u64 + u64::from(negative)).then_some((value, sign + len))
}

/// The float64 that `text` starts with, and its length.
#[inline(always)]
pub fn float_prefix(text: &[u8]) -> Option<(f64, usize)> {
    let negative = *text.first()? == b'-';
    let rest = &text[usize::from(negative)..];
    if !rest.first()?.is_ascii_digit() {
        return fast_float2::parse_partial(text).ok();
    }
    let (size, len): (f64, _) = fast_float2::parse_partial(rest).ok()?;
    Some((f64::from_bits(size.to_bits() | u64::from(negative) << 63), usize::from(negative) + len))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn they_agree_with_the_standard_library() {
        let prefixes = (0..=21).map(|len| &"922337203685477580799"[..len]);
        for digits in prefixes.chain(["0", "0070", "9223372036854775808"]) {
            for sign in ["", "-", "+", "--"] {
                let number = format!("{sign}{digits}");
                let integer = number.parse().ok().map(|value| (value, number.len()));
                let float = number.parse().ok().map(|value| (value, number.len()));
                for after in ["", ":", "/1234567", " 9 9 9 9", "é"] {
                    let text = format!("{number}{after}");
                    assert_eq!(integer_prefix(text.as_bytes()), integer, "{text}");
                    assert_eq!(float_prefix(text.as_bytes()), float, "{text}");
                }
            }
        }
    }
}
