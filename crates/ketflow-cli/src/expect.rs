//! `ketflow expect`

use ketflow::{Dataset, Error, Locations, ReadOptions, Readout, Result};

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
    let observables = if args.observables.is_empty() { readout.each_z() } else { args.observables };
    let rows = readout.rows();
    let columns = observables.len();
    let values = match args.sampling.shots()? {
        Some(shots) => readout.estimate(&observables, shots)?,
        None => readout.expect(&observables)?,
    };
    let dtype = values.dtype();
    let values = Dataset::from_tensor(values, &ReadOptions::default())?;
    writing::run(rows, |advance| values.write_with(&args.output, None, advance))?;
    let qubits = terminal::counted(readout.plan().qubits, "qubit");
    terminal::summary(format!(
        "{output}: {rows} x {columns} expectation values on {qubits}, {dtype}"
    ));
    Ok(())
}
