#![no_main]

use ketflow_tensor::{LevelSpec, Share, SparseTensor};

libfuzzer_sys::fuzz_target!(|text: &str| {
    for rank in 1..=3 {
        let Ok(spec) = LevelSpec::parse(text, rank) else { continue };
        // Blocks in between are granted, and slow to fill.
        let slow = |block| (33..1 << 40).contains(&block);
        if spec.levels().iter().any(|level| matches!(level.share, Share::Mod(size) if slow(size))) {
            continue;
        }
        let places = [[4, 0, 2], [0, 3, 1], [4, 0, 2], [1, 3, 0], [4, 1, 2]];
        let coords: Vec<i64> = places.iter().flat_map(|place| &place[..rank]).copied().collect();
        let tensor =
            SparseTensor::from_slices(&coords, &[1, 2, 4, 8, 16], &[5, 4, 3][..rank]).unwrap();
        if let Ok(levels) = tensor.to_levels::<u32, u8>(&spec) {
            let back = levels.to_tensor().unwrap();
            assert_eq!(back.to_dense().unwrap().bytes(), tensor.to_dense().unwrap().bytes());
        }
    }
});
