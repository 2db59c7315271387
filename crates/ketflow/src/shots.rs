//! The noise of a finite number of measurements.

use std::hint::select_unpredictable;

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand_distr::{Binomial, Distribution, StandardUniform};

use crate::loader::mix;
use crate::{Error, Result, interrupt};

/// Up to here, float64 holds every count.
const MOST_SHOTS: u64 = 1 << 53;
/// Probabilities are rounded to multiples of its inverse. The draws for 0.5 and for the next float
/// differ widely, and the last bits of a matrix product depend on its blocks.
const GRID: f64 = (1u64 << 44) as f64;
const DRAWS_BETWEEN_POLLS: usize = 1 << 16;
/// Among fewer outcomes, bisection is as quick as a guide table.
const LEAST_GUIDED: usize = 31;
/// Each qubit uses up about one of a draw's 53 bits at most.
const QUBITS_PER_DRAW: usize = 28;

/// How often each measurement is repeated, and the seed of the outcomes.
///
/// Each row, or pair of rows, has a random stream of its own that follows from the seed and its
/// number. So no result depends on threads or batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shots {
    count: u64,
    seed: u64,
}

impl Shots {
    /// Fails unless `count` is from 1 to 2^53.
    pub fn new(count: u64, seed: u64) -> Result<Self> {
        if !(1..=MOST_SHOTS).contains(&count) {
            return Err(Error::Argument(format!("shots is a count from 1 to 2^53, not {count}")));
        }
        Ok(Self { count, seed })
    }

    /// How often each measurement is repeated.
    pub fn count(self) -> u64 {
        self.count
    }

    /// The stream of a row, or of a pair.
    pub(crate) fn draws(self, numbers: &[usize]) -> Draws {
        let key = numbers.iter().fold(mix(0, self.seed), |key, &number| mix(key, number as u64));
        Draws { count: self.count, generator: Xoshiro256PlusPlus::seed_from_u64(key) }
    }
}

/// For equal parts of the draws' range, the first outcome in each. Their number is a power of two,
/// so that a draw's part is exact.
fn guide_table(bounds: &[f64], total: f64, shots: usize) -> Vec<usize> {
    let parts = shots.min(8 * bounds.len()).next_power_of_two();
    let mut outcome = 0;
    let first_in = |part: usize| {
        let start = part as f64 / parts as f64 * total;
        outcome += bounds[outcome..].iter().take_while(|&&bound| bound <= start).count();
        outcome
    };
    (0..parts).map(first_in).collect()
}

pub(crate) struct Draws {
    count: u64,
    generator: Xoshiro256PlusPlus,
}

impl Draws {
    /// The share of the shots in which an event happens. The time does not grow with their number.
    pub fn frequency(&mut self, probability: f64) -> f64 {
        let probability = (probability.clamp(0.0, 1.0) * GRID).round() / GRID;
        match Binomial::new(self.count, probability) {
            Ok(hits) => hits.sample(&mut self.generator) as f64 / self.count as f64,
            Err(_) => f64::NAN,
        }
    }

    /// Fills `out` with outcomes. Their `probabilities` are overwritten.
    pub fn outcomes(&mut self, probabilities: &mut [f64], out: &mut [i64]) -> Result<()> {
        let mut total = 0.0;
        for probability in &mut *probabilities {
            total += *probability;
            *probability = total;
        }
        let bounds = &probabilities[..probabilities.len() - 1];
        if bounds.len() < LEAST_GUIDED || out.len() < probabilities.len() / 2 {
            return self.fill(out, |share| bounds.partition_point(|&bound| bound <= share * total));
        }
        let guide = guide_table(bounds, total, out.len());
        self.fill(out, |share| {
            let mut outcome = guide[(share * guide.len() as f64) as usize];
            while bounds.get(outcome).is_some_and(|&bound| bound <= share * total) {
                outcome += 1;
            }
            outcome
        })
    }

    /// Each outcome follows from a uniform draw below 1.
    fn fill(&mut self, out: &mut [i64], outcome_at: impl Fn(f64) -> usize) -> Result<()> {
        for run in out.chunks_mut(DRAWS_BETWEEN_POLLS) {
            interrupt::poll()?;
            for outcome in run {
                *outcome = outcome_at(StandardUniform.sample(&mut self.generator)) as i64;
            }
        }
        Ok(())
    }

    /// [`Self::outcomes`] of qubits that are not entangled, given their means of Z. The first is the
    /// lowest bit. Each bit halves the search among the outcomes, so their probabilities are not needed.
    pub fn independent_outcomes(&mut self, means: &[f64], out: &mut [i64]) -> Result<()> {
        for run in out.chunks_mut(DRAWS_BETWEEN_POLLS) {
            interrupt::poll()?;
            for outcome in run {
                *outcome = 0;
                for means in means.rchunks(QUBITS_PER_DRAW) {
                    // The draw's place among the outcomes that are left, and their probability.
                    let mut place: f64 = StandardUniform.sample(&mut self.generator);
                    let mut left = 1.0;
                    for mean in means.iter().rev() {
                        let of_zero = left * ((1.0 + mean) / 2.0);
                        let is_one = place >= of_zero && *mean < 1.0;
                        place -= select_unpredictable(is_one, of_zero, 0.0);
                        left = select_unpredictable(is_one, left - of_zero, of_zero);
                        *outcome = 2 * *outcome + i64::from(is_one);
                    }
                }
            }
        }
        Ok(())
    }
}
