#![no_main]

use ketflow_qasm::Program;

const HEADERS: [&str; 3] = [
    "",
    "OPENQASM 2.0; include \"qelib1.inc\"; qreg q[5]; creg c[5];",
    "OPENQASM 3.0; include \"stdgates.inc\"; input float a; qubit[5] q; bit[5] c;",
];

libfuzzer_sys::fuzz_target!(|text: &str| {
    for header in HEADERS {
        let program = match format!("{header}{text}").parse::<Program>() {
            Ok(program) => program,
            Err(error) => {
                assert!(error.to_string().starts_with("line "));
                continue;
            }
        };
        // More would only take longer.
        if program.gates() < 10_000
            && let Ok(circuit) = program.circuit(&[] as &[&str])
        {
            assert_eq!(circuit.width(), program.inputs().len());
        }
    }
});
