//! Every front numbers, skips and labels rows alike, across many batches.

use ketflow::{
    Complex64, Data, Dataset, Encoder, Encoding, Error, Invalid, Label, Labels, Loader,
    LoaderOptions, Options, ReadOptions, Result, RowInfo, SparseTensor, Tensor,
};

const ROWS: usize = 300;
const WIDTH: usize = 1024;
const INVALID: [usize; 3] = [70, 71, 299];

/// Row r has the one value r + 1, at place r, which is also its norm.
fn tensor() -> Tensor {
    let mut values = vec![0.0; ROWS * WIDTH];
    kept().into_iter().for_each(|row| values[row * WIDTH + row] = row as f64 + 1.0);
    Tensor::from_slice(&values, &[ROWS, WIDTH]).unwrap()
}

fn kept() -> Vec<usize> {
    (0..ROWS).filter(|row| !INVALID.contains(row)).collect()
}

/// The same rows, dense and sparse, with their numbers as labels.
fn datasets() -> [Dataset; 2] {
    let labels = Labels::Text((0..ROWS).map(|row| row.to_string()).collect());
    let options = ReadOptions { label: Some(Label::Values(labels)), ..ReadOptions::default() };
    let sparse = ketflow::Sparse::Tensor(SparseTensor::from_dense(&tensor().view()).unwrap());
    [
        Dataset::from_tensor(tensor(), &options).unwrap(),
        Dataset::from_sparse(sparse, &options).unwrap(),
    ]
}

/// Checks that labels, norms and the place of each state's 1 go with the numbers, and gives those.
fn checked(rows: &RowInfo, places: impl IntoIterator<Item = usize>) -> Vec<usize> {
    let numbers = Vec::from_iter(rows.numbers.to_vec().iter().map(|&row| row as usize));
    assert_eq!(rows.labels, Some(Labels::Text(numbers.iter().map(usize::to_string).collect())));
    let norms = rows.norms.as_ref().unwrap().values::<f64>().unwrap();
    assert_eq!(norms, Vec::from_iter(numbers.iter().map(|&row| row as f64 + 1.0)));
    assert_eq!(Vec::from_iter(places), numbers);
    numbers
}

fn places(states: &[Complex64]) -> impl Iterator<Item = usize> {
    states.chunks(WIDTH).filter_map(|state| state.iter().position(|amplitude| amplitude.re == 1.0))
}

#[test]
fn skipped_rows_leave_the_others_in_step() -> Result<()> {
    let encoding = Encoding::default();
    let options = Options { invalid: Invalid::Skip, ..Options::default() };
    let dense = |states: ketflow::States| {
        checked(&states.rows, places(states.amplitudes.values().unwrap()))
    };
    for dataset in datasets() {
        let encoder = Encoder::new(&dataset, &encoding, &options)?;
        assert_eq!(dense(encoder.run()?), kept());
        assert_eq!(dense(encoder.run_row(200)?), [200]);

        let mut out = vec![Complex64::ONE; ROWS * WIDTH];
        assert_eq!(checked(&encoder.run_into(&mut out[..])?, places(&out)), kept());

        let mut streamed = Vec::new();
        encoder.stream(|states| {
            streamed.extend(dense(states));
            Ok(())
        })?;
        assert_eq!(streamed, kept());

        let sparse = ketflow::encode_sparse(&dataset, &encoding, &options)?;
        let indices = sparse.indices.values::<i32>().unwrap().iter().map(|&index| index as usize);
        assert_eq!(checked(&sparse.rows, indices), kept());

        let loading = LoaderOptions { batch_size: 170, shuffle: true, ..LoaderOptions::default() };
        let loader = Loader::new(dataset, &encoding, &options, loading)?;
        let mut loaded =
            Vec::from_iter(loader.epoch(0, 0, 0..2)?.flat_map(|batch| dense(batch.unwrap())));
        loaded.sort_unstable();
        assert_eq!(loaded, kept());
    }
    Ok(())
}

#[test]
fn the_first_invalid_row_is_named() -> Result<()> {
    let (encoding, options) = (Encoding::default(), Options::default());
    for dataset in datasets() {
        let encoder = Encoder::new(&dataset, &encoding, &options)?;
        let good = Tensor::from_slice(&[1.0; WIDTH], &[1, WIDTH])?;
        let errors = [
            encoder.run().unwrap_err(),
            encoder.stream(|_| Ok(())).unwrap_err(),
            encoder.run_row(70).unwrap_err(),
            ketflow::encode_sparse(&dataset, &encoding, &options).unwrap_err(),
            ketflow::kernel(&good, Some(Data::from(&dataset)), &encoding, &options).unwrap_err(),
            Loader::new(dataset, &encoding, &options, LoaderOptions::default())?
                .epoch(0, 0, 0..5)?
                .find_map(Result::err)
                .unwrap(),
        ];
        for error in errors {
            assert!(
                matches!(&error, Error::Row { row: 70, cause, .. } if cause.contains("all zero")),
                "{error}"
            );
        }
    }
    Ok(())
}

#[test]
fn out_is_checked() -> Result<()> {
    let rows = Tensor::from_slice(&[3.0, 4.0], &[1, 2])?;
    let encoder = Encoder::new(&rows, &Encoding::default(), &Options::default())?;
    assert!(
        encoder.run_into(&mut [0.0; 4][..]).unwrap_err().to_string().contains("out is float64")
    );
    assert!(
        encoder
            .run_into(&mut [Complex64::ZERO; 3][..])
            .unwrap_err()
            .to_string()
            .contains("out has 3 values")
    );
    Ok(())
}
