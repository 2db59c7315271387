//! Gradient ascent on the amplitude of |11> under angle encoding, whose top is at (π/2, π/2).

use ketflow::{Complex64, Encoding, Measurement, Options, Readout, Result, TensorView};

fn main() -> Result<()> {
    let upstream = [0.0, 0.0, 0.0, 1.0].map(Complex64::from);
    let upstream = TensorView::from_slice(&upstream, &[1, 4])?;
    let mut x = [0.3, 0.6];
    for _ in 0..100 {
        let rows = TensorView::from_slice(&x, &[1, 2])?;
        let readout = Readout::new(rows, &Encoding::Angle, &Options::default())?;
        let gradient = readout.gradient(&Measurement::State, &upstream)?.features;
        for (x, slope) in x.iter_mut().zip(gradient.values::<f64>().expect("the data is real")) {
            *x += 0.5 * slope;
        }
    }
    println!("{x:.4?}");
    Ok(())
}
