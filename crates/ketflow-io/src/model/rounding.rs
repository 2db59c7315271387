//! Finding the values that reading as float64 would change, which a conversion must not write.

use ketflow_tensor::DType;

/// The position and the value of the first integer that widening to `wide` rounds.
pub(crate) fn first_rounded(dtype: DType, bytes: &[u8], wide: DType) -> Option<(usize, i128)> {
    let integer: fn([u8; 8]) -> i128 = match dtype {
        _ if dtype == wide => return None,
        DType::I64 => |bytes| i64::from_ne_bytes(bytes).into(),
        DType::U64 => |bytes| u64::from_ne_bytes(bytes).into(),
        _ => return None,
    };
    let integers = bytes.as_chunks().0.iter().copied().map(integer);
    integers.enumerate().find(|&(_, integer)| integer as f64 as i128 != integer)
}

/// Whether a decimal's `digits` come back from `float`, printed at its shortest or as an integer.
pub(crate) fn keeps_digits(digits: &str, float: f64) -> bool {
    let significant = |text: &str| {
        let mantissa = text.split('e').next().unwrap_or_default().replace(['-', '+', '.'], "");
        mantissa.trim_matches('0').to_owned()
    };
    let wanted = significant(digits);
    wanted == significant(&format!("{float:e}")) || wanted == significant(&format!("{float:.0}"))
}

/// What a message says after the value's place.
pub(crate) fn cause(value: impl std::fmt::Display) -> String {
    format!(
        "holds {value}, which float64 would round; convert such numbers on their own, or put their column in `exclude`"
    )
}
