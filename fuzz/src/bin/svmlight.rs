#![no_main]

use ketflow_io::ReadOptions;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let stated =
        ReadOptions { features: Some(20), index_base: Some(bytes.len() % 2), ..Default::default() };
    ketflow_fuzz::read_with("svmlight", bytes, &[ReadOptions::default(), stated]);
});
