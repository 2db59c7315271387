use fastrand::Rng;
use ketflow_encode::circuit::Gate;
use ketflow_encode::{
    Encoding, Measurement, Observable, Order, Plan, Precision, Purpose, Request, Start, Weights,
};
use ketflow_tensor::{Complex64, DType, TensorView};

use crate::harness::{angles, at_every_level, backward, encode, measure};
use crate::random_circuit::{RandomCircuit, WEIGHTS, random_paulis, times_paulis};
use crate::twin::State;

const ONE_QUBIT: &[Gate] =
    &[Gate::H, Gate::X, Gate::T, Gate::Sx, Gate::Ry, Gate::P, Gate::U, Gate::GlobalPhase];
const LADDERS: &[Gate] = &[
    Gate::H,
    Gate::Cx,
    Gate::Cx,
    Gate::X,
    Gate::Swap,
    Gate::P,
    Gate::Rz,
    Gate::Ry,
    Gate::Cz,
    Gate::Rzz,
];

struct Case {
    circuit: RandomCircuit,
    encoding: Encoding,
    rows: Vec<f64>,
    weights: Vec<f64>,
    random: Rng,
    seed: u64,
}

/// Circuits of each family on each of these numbers of qubits, with more of them on few.
fn cases(sizes: &[usize]) -> impl Iterator<Item = Case> {
    let seeds = sizes.iter().flat_map(|&qubits| {
        (0..if qubits < 7 { 16 } else { 4 }).map(move |number| (qubits, number))
    });
    seeds.map(|(qubits, number)| {
        let seed = (100 * qubits + number) as u64;
        let mut random = Rng::with_seed(seed);
        let gates = [Gate::ALL, LADDERS, ONE_QUBIT, Gate::ALL][number % 4];
        let start = (number % 4 == 3).then(Encoding::default);
        let circuit = RandomCircuit::new(&mut random, qubits, start, gates, 10 + 4 * qubits);
        let count = if qubits < 10 { 19 } else { 1 };
        let rows = angles(&mut random, count * circuit.width);
        let weights = angles(&mut random, WEIGHTS);
        Case { encoding: circuit.encoding(), circuit, rows, weights, random, seed }
    })
}

impl Case {
    fn plan(&self, request: Request) -> Plan {
        let weights =
            Weights::new(&TensorView::from_slice(&self.weights, &[WEIGHTS]).unwrap()).unwrap();
        self.encoding.plan_with(&request, Some(&weights)).unwrap()
    }

    fn request(&self, purpose: Purpose) -> Request {
        Request { purpose, ..Request::new(self.circuit.width, DType::F64) }
    }

    fn states(&self, rows: &[f64], weights: &[f64]) -> Vec<State> {
        rows.chunks(self.circuit.width).map(|x| self.circuit.state(x, weights)).collect()
    }

    fn measurements(&mut self) -> [Measurement; 3] {
        let (random, qubits) = (&mut self.random, self.circuit.qubits);
        let observables = (1..5).map(|terms| {
            Observable(
                (0..terms).map(|_| (random.f64() - 0.5, random_paulis(random, qubits))).collect(),
            )
        });
        let means = Measurement::Means(observables.collect());
        let some = random_paulis(random, qubits).0.iter().map(|&(qubit, _)| qubit).collect();
        [Measurement::State, means, Measurement::Probabilities(some)]
    }
}

fn results(states: &[State], measurement: &Measurement) -> Vec<f64> {
    let of_state = |state: &State| match measurement {
        Measurement::State => bytemuck::cast_slice(state).to_vec(),
        Measurement::Means(observables) => {
            let mean = |paulis| {
                state
                    .iter()
                    .zip(times_paulis(state, paulis))
                    .map(|(a, b)| (a.conj() * b).re)
                    .sum::<f64>()
            };
            observables
                .iter()
                .map(|sum| sum.0.iter().map(|(times, paulis)| times * mean(paulis)).sum())
                .collect()
        }
        Measurement::Probabilities(qubits) => {
            let mut sums = vec![0.0; 1 << qubits.len()];
            for (index, amplitude) in state.iter().enumerate() {
                let outcome: usize =
                    qubits.iter().enumerate().map(|(bit, qubit)| (index >> qubit & 1) << bit).sum();
                sums[outcome] += amplitude.norm_sqr();
            }
            sums
        }
    };
    states.iter().flat_map(of_state).collect()
}

fn dot(first: &[f64], second: &[f64]) -> f64 {
    assert_eq!(first.len(), second.len());
    first.iter().zip(second).map(|(a, b)| a * b).sum()
}

#[test]
fn states_and_read_out_match_the_twin() {
    for mut case in cases(&[1, 2, 3, 4, 5, 8, 9, 11, 16, 17]) {
        let states = case.states(&case.rows, &case.weights);
        for (number, measurement) in case.measurements().iter().enumerate() {
            let want = results(&states, measurement);
            let purpose = if number == 0 { Purpose::States } else { Purpose::Measurement };
            at_every_level(|level| {
                for (precision, tolerance) in
                    [(Precision::Complex64, 2e-5), (Precision::Complex128, 1e-12)]
                {
                    let got = measure(
                        &case.plan(Request { precision, ..case.request(purpose) }),
                        &case.rows,
                        measurement,
                    );
                    let errors =
                        Vec::from_iter(got.iter().zip(&want).map(|(got, want)| got - want));
                    let error = dot(&errors, &errors).sqrt();
                    assert!(
                        error < tolerance,
                        "{} {number} {level} {precision}: {error}",
                        case.seed
                    );
                }
            });
        }
    }
}

#[test]
fn gradients_match_differences_of_the_twin() {
    for mut case in cases(&[1, 2, 3, 5, 9, 16]) {
        let directions = [case.rows.len(), WEIGHTS].map(|count| angles(&mut case.random, count));
        let moved = |values: &[f64], direction: &[f64], step: f64| {
            Vec::from_iter(values.iter().zip(direction).map(|(value, by)| value + step * by))
        };
        let neighbours = [
            [1e-6, -1e-6]
                .map(|step| case.states(&moved(&case.rows, &directions[0], step), &case.weights)),
            [1e-6, -1e-6]
                .map(|step| case.states(&case.rows, &moved(&case.weights, &directions[1], step))),
        ];
        for (number, measurement) in case.measurements().iter().enumerate() {
            let neighbours = neighbours
                .each_ref()
                .map(|pair| pair.each_ref().map(|states| results(states, measurement)));
            let upstream = angles(&mut case.random, neighbours[0][0].len());
            let want = neighbours
                .map(|[above, below]| (dot(&above, &upstream) - dot(&below, &upstream)) / 2e-6);
            at_every_level(|level| {
                for (precision, tolerance) in
                    [(Precision::Complex64, 2e-3), (Precision::Complex128, 1e-6)]
                {
                    let plan =
                        case.plan(Request { precision, ..case.request(Purpose::Measurement) });
                    let (by_rows, by_weights) = backward(&plan, &case.rows, measurement, &upstream);
                    let got = [dot(&by_rows, &directions[0]), dot(&by_weights, &directions[1])];
                    for (got, want) in got.into_iter().zip(want) {
                        assert!(
                            (got - want).abs() < tolerance * (1.0 + want.abs()),
                            "{} {number} {level} {precision}: {got} {want}",
                            case.seed
                        );
                    }
                }
            });
        }
    }
}

#[test]
fn big_endian_reverses_the_bits() {
    for case in cases(&[2, 5, 11]) {
        let little = case.circuit.state(&case.rows[..case.circuit.width], &case.weights);
        let (big, _) = encode(
            &case.plan(Request { order: Some(Order::Big), ..case.request(Purpose::States) }),
            &case.rows,
        );
        for (index, want) in little.iter().enumerate() {
            let got: Complex64 =
                big[index.reverse_bits() >> (usize::BITS as usize - case.circuit.qubits)];
            assert!((got - want).norm() < 1e-12, "{}", case.seed);
        }
    }
}

#[test]
fn a_state_is_the_same_in_any_batch() {
    at_every_level(|level| {
        for case in cases(&[3, 9]) {
            let plan = case.plan(case.request(Purpose::States));
            let (all, _) = encode(&plan, &case.rows);
            let (last, _) = encode(&plan, &case.rows[17 * plan.width..]);
            assert!(all.ends_with(&last), "{} {level}", case.seed);
        }
    });
}

#[test]
fn gates_on_single_qubits_are_a_product_at_any_width() {
    let circuit = RandomCircuit::new(&mut Rng::with_seed(0), 1000, None, ONE_QUBIT, 5000);
    let request = Request { purpose: Purpose::Overlaps, ..Request::new(circuit.width, DType::F64) };
    let plan = circuit.encoding().plan(&request).unwrap();
    assert!(matches!(plan.start, Start::Product(_)) && plan.gates.is_none());
}
