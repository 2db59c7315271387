#![no_main]

use ketflow_encode::{Encoding, Request};
use ketflow_tensor::DType;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(encoding) = text.parse::<Encoding>() else { return };
    assert_eq!(encoding.to_string().parse::<Encoding>().unwrap(), encoding);
    if let Ok(plan) = encoding.plan(&Request::new(3, DType::F64)) {
        assert!(plan.qubits <= 3);
    }
});
