//! The fidelities of three rows under Qiskit's ZZ feature map.

use ketflow::{Options, Result, TensorView};

fn main() -> Result<()> {
    let rows = TensorView::from_slice(&[0.1, 0.2, 0.1, 0.25, 2.0, 1.0], &[3, 2])?;
    let gram = ketflow::kernel(rows, None, &"qiskit-zz".parse()?, &Options::default())?;
    for row in gram.values::<f64>().expect("complex128 states give float64").chunks(3) {
        println!("{row:.3?}");
    }
    Ok(())
}
