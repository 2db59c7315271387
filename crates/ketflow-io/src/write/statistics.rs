//! The statistics of a Parquet column of floats.
//!
//! The parquet crate orders floats as 64-bit integers, which x86's baseline cannot do in vectors.
//! That takes a third of the time to encode them.

use bytemuck::Pod;
use ketflow_tensor::DType;
use parquet::file::statistics::{Statistics, ValueStatistics};

const LANES: usize = 8;

/// Whether [`of_floats`] takes this type.
pub fn covers(dtype: DType) -> bool {
    matches!(dtype, DType::F32 | DType::F64)
}

pub fn of_floats(dtype: DType, bytes: &[u8]) -> Statistics {
    match dtype {
        DType::F32 => Statistics::Float(of(bytes)),
        _ => Statistics::Double(of(bytes)),
    }
}

fn of<T: Pod + PartialOrd + From<f32>>(bytes: &[u8]) -> ValueStatistics<T> {
    let lower = |low: T, value: T| if value < low { value } else { low };
    let higher = |high: T, value: T| if value > high { value } else { high };
    let mut lows = [T::from(f32::INFINITY); LANES];
    let mut highs = [T::from(f32::NEG_INFINITY); LANES];
    let mut nans = [0; LANES];
    let mut take = |lane: usize, value: T| {
        lows[lane] = lower(lows[lane], value);
        highs[lane] = higher(highs[lane], value);
        nans[lane] += u64::from(value.partial_cmp(&value).is_none());
    };
    let mut vectors = bytes.chunks_exact(size_of::<[T; LANES]>());
    for vector in vectors.by_ref().map(bytemuck::pod_read_unaligned::<[T; LANES]>) {
        (0..LANES).for_each(|lane| take(lane, vector[lane]));
    }
    for value in vectors.remainder().chunks_exact(size_of::<T>()) {
        take(0, bytemuck::pod_read_unaligned(value));
    }
    let low = lows.into_iter().fold(lows[0], lower);
    let high = highs.into_iter().fold(highs[0], higher);
    // The comparisons do not tell the two zeros apart, so a bound of 0 is made to hold both.
    let bound = |bound: T, zero: f32| if bound == zero.into() { zero.into() } else { bound };
    let has_numbers = low <= high;
    let low = has_numbers.then(|| bound(low, -0.0));
    let high = has_numbers.then(|| bound(high, 0.0));
    ValueStatistics::new(low, high, None, Some(0), false).with_nan_count(Some(nans.iter().sum()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bounds_hold_every_number_and_no_nan() {
        let mut random = fastrand::Rng::with_seed(1);
        let special = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, -0.0, 1.5, -2.5];
        for len in (0..2000).map(|case| case % 20) {
            let kinds = random.usize(1..=special.len());
            let values = Vec::from_iter((0..len).map(|_| special[random.usize(..kinds)]));
            let numbers = Vec::from_iter(values.iter().copied().filter(|value| !value.is_nan()));
            let found = of::<f64>(bytemuck::cast_slice(&values));
            assert_eq!(found.nan_count_opt(), Some((len - numbers.len()) as u64));
            assert_eq!(found.min_opt().copied(), numbers.iter().copied().reduce(f64::min));
            assert_eq!(found.max_opt().copied(), numbers.iter().copied().reduce(f64::max));
            for number in &numbers {
                assert!(found.min_opt().unwrap().total_cmp(number).is_le());
                assert!(found.max_opt().unwrap().total_cmp(number).is_ge());
            }
        }
    }
}
