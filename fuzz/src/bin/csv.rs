#![no_main]

use ketflow_io::{Nulls, ReadOptions};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // The length picks the options, so that any CSV file is a seed.
    let mut choices = bytes.len();
    let mut pick = |among: usize| {
        let picked = choices % among;
        choices /= among;
        picked
    };
    let stated = ReadOptions {
        label: [None, Some(0.into()), Some((-1).into()), Some("0,-1".into())][pick(4)].clone(),
        header: [None, Some(false), Some(true)][pick(3)],
        separator: ["", "space", ";"][pick(3)].parse().ok(),
        decimal: [None, Some(',')][pick(2)],
        skip_rows: pick(2),
        exclude: vec![1.into(); pick(2)],
        nulls: Nulls::Zero,
        ..ReadOptions::default()
    };
    ketflow_fuzz::read_with("csv", bytes, &[ReadOptions::default(), stated]);
});
