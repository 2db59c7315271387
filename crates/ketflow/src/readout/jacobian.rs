//! The derivatives of each mean apart.
//!
//! A backward pass gives those of a sum of means. Means that depend on different features and weights
//! can be told apart in that sum, so they share a pass.

use ketflow_encode::{Gradients, LightCone};

use super::{Derivatives, Readout, allocate};
use crate::device::{Engines, Input, Place};
use crate::{DType, Measurement, Observable, Result, Tensor, TensorView};

impl Readout<'_> {
    /// The derivatives of each mean: rows x observables x the shape of a row, or of the weights.
    pub fn jacobian(&self, observables: &[Observable]) -> Result<Derivatives> {
        self.results(&Measurement::Means(observables.into()))?;
        let all = |dtype, axes: &[usize]| {
            allocate(dtype, &[&[self.rows(), observables.len()], axes].concat())
        };
        let mut features = all(self.feature_type(), &self.source.shape.axes)?;
        let mut weights = all(self.real_type(), self.encoding.weight_shape())?;
        let engine = Engines::new(&self.options)?;
        let places = [Place::of(&mut features), Place::of(&mut weights)];
        self.step().walk(&self.source, places, |rows, [features, weights]| {
            let mut results = [features.into_bytes()?, weights.into_bytes()?];
            let rejected = self.fill_jacobian(&engine, rows, observables, &mut results)?;
            if !self.gives_nan {
                return Ok(((), rejected));
            }
            for results in results {
                self.fill_with_nan(results, rows.count(), &rejected);
            }
            Ok(((), Vec::new()))
        })?;
        self.source.shape.unscale(features.dtype(), features.bytes_mut());
        Ok(Derivatives { features, weights })
    }

    /// Writes a batch's derivatives by `features` and by `weights`, and gives its invalid rows.
    fn fill_jacobian(
        &self,
        engine: &Engines,
        rows: &Input,
        observables: &[Observable],
        [features, weights]: &mut [&mut [u8]; 2],
    ) -> Result<Vec<usize>> {
        let count = rows.count();
        let weight_count = self.plan.weights.len();
        let ones = vec![1.0; count];
        let ones = TensorView::from_slice(&ones, &[count, 1])?;
        let mut by_features =
            Tensor::for_overwrite(self.feature_type(), &[count, self.plan.width])?;
        let mut by_weights = Tensor::for_overwrite(self.real_type(), &[count, weight_count])?;
        let cones = self.plan.light_cones(observables);
        let passes = match &cones {
            Some(cones) => {
                features.fill(0);
                weights.fill(0);
                shared_passes(cones, self.plan.width, weight_count)
            }
            None => (0..observables.len()).map(|number| vec![number]).collect(),
        };
        let mut rejected = Vec::new();
        for pass in passes {
            let gradients = Gradients {
                features: Some(by_features.bytes_mut()),
                weights_by_row: Some(by_weights.bytes_mut()),
                weights: &mut vec![0.0; weight_count],
            };
            let terms = pass.iter().flat_map(|&number| observables[number].0.iter().cloned());
            let sum = Measurement::Means(vec![Observable(terms.collect())]);
            rejected = engine.backward(&self.plan, rows, &sum, &ones, gradients)?;
            let Some(cones) = &cones else {
                copy_rows(&by_features, pass[0], features);
                copy_rows(&by_weights, pass[0], weights);
                continue;
            };
            let of_pass = || pass.iter().map(|&number| (number, &cones[number]));
            copy_entries(&by_features, of_pass().map(|(at, cone)| (at, &cone.features)), features);
            copy_entries(&by_weights, of_pass().map(|(at, cone)| (at, &cone.weights)), weights);
        }
        Ok(rejected)
    }
}

/// The observables of each pass. Each joins the first pass in which its cone is still free.
fn shared_passes(cones: &[LightCone], features: usize, weights: usize) -> Vec<Vec<usize>> {
    // For each feature and then each weight, which of the first 64 passes depend on it.
    let mut taken = vec![0u64; features + weights];
    let mut passes: Vec<Vec<usize>> = Vec::new();
    for (number, cone) in cones.iter().enumerate() {
        let inputs =
            cone.features.iter().copied().chain(cone.weights.iter().map(|at| features + at));
        let busy = inputs.clone().fold(0, |busy, input| busy | taken[input]);
        let mut pass = passes.len();
        if busy != u64::MAX {
            pass = busy.trailing_ones() as usize;
            inputs.for_each(|input| taken[input] |= 1 << pass);
        }
        passes.resize_with(passes.len().max(pass + 1), Vec::new);
        passes[pass].push(number);
    }
    passes
}

/// Copies each row of a pass's `gradient` to its place for one observable.
fn copy_rows(gradient: &Tensor, observable: usize, jacobian: &mut [u8]) {
    if jacobian.is_empty() {
        return;
    }
    let rows = gradient.shape()[0];
    let len = gradient.bytes().len() / rows;
    let places = jacobian.chunks_mut(jacobian.len() / rows);
    for (place, row) in places.zip(gradient.bytes().chunks(len)) {
        place[observable * len..][..len].copy_from_slice(row);
    }
}

/// The same for some positions of each of several observables. The values are real.
fn copy_entries<'a>(
    gradient: &Tensor,
    observables: impl Iterator<Item = (usize, &'a Vec<usize>)>,
    jacobian: &mut [u8],
) {
    if jacobian.is_empty() {
        return;
    }
    let width = gradient.shape()[1];
    let mut moves = Vec::new();
    for (observable, positions) in observables {
        moves.extend(positions.iter().map(|&from| (from, observable * width + from)));
    }
    match gradient.dtype() {
        DType::F32 => copy_words::<4>(gradient, &moves, jacobian),
        _ => copy_words::<8>(gradient, &moves, jacobian),
    }
}

fn copy_words<const SIZE: usize>(gradient: &Tensor, moves: &[(usize, usize)], jacobian: &mut [u8]) {
    let (words, _) = gradient.bytes().as_chunks::<SIZE>();
    let (places, _) = jacobian.as_chunks_mut::<SIZE>();
    let places = places.chunks_mut(places.len() / gradient.shape()[0]);
    for (places, row) in places.zip(words.chunks(gradient.shape()[1])) {
        for &(from, to) in moves {
            places[to] = row[from];
        }
    }
}
