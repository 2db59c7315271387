//! `ketflow expect`

use ketflow::{
    Dataset, Error, Locations, Measurement, Observable, ReadOptions, Readout, Result, Rotation,
};

use crate::args::ExpectArgs;
use crate::{terminal, writing};

pub fn run(args: ExpectArgs) -> Result<()> {
    let output = args.output.display();
    if !writing::ends_in(&args.output, &["npy"]) {
        return Err(Error::Argument(format!("{output}: expectation values go to a .npy file")));
    }
    let (encoding, options) = args.encoding.load(Some(&args.output))?;
    let dataset = Dataset::open(Locations::from_iter(&args.inputs), &args.reading.options())?;
    dataset.refuse_as_output(&args.output)?;
    let readout = Readout::new(&dataset, &encoding, &options)?;
    let qubits = readout.plan().qubits;
    let mut observables = args.observables;
    if observables.is_empty() {
        observables.extend((0..qubits).map(|qubit| Observable::pauli(qubit, Rotation::Z)));
    }
    let means = Measurement::Means(observables);
    let (dtype, [rows, columns]) = readout.results(&means)?;
    writing::run(rows, |advance| {
        let values = Dataset::from_tensor(readout.run(&means)?, &ReadOptions::default())?;
        values.write_with(&args.output, None, advance)
    })?;
    let qubits = terminal::counted(qubits, "qubit");
    terminal::summary(format!(
        "{output}: {rows} x {columns} expectation values on {qubits}, {dtype}"
    ));
    Ok(())
}
