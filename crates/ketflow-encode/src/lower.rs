//! From an encoding and a row width to a plan.

use std::f64::consts::PI;

use ketflow_runtime::{Error, Result};
use ketflow_tensor::DType;

use crate::angles::{Node, Operator};
use crate::cache::PlanCache;
use crate::plan::state_bytes;
use crate::quadratic::QuadraticPhase;
use crate::{Angles, Encoding, Factor, Layers, Order, Pairs, Plan, Request, Rotation, Start};

const MAX_LAYERS: u32 = 1000;
/// An index must fit a signed 64-bit integer, with room for the size beyond the last one.
const MAX_INDEX_QUBITS: usize = 62;

/// A plan's angles and stage, while they are put together.
struct Lowering {
    /// For each qubit, its bit of the index.
    bits: Vec<usize>,
    request: Request,
    angles: Angles,
}

impl Lowering {
    /// The angle `scale * node`.
    fn angle(&mut self, node: usize, scale: f64) -> usize {
        let is_rounded = matches!(self.request.dtype, DType::I64 | DType::U64);
        let exact_features = if is_rounded { ((1u64 << 53) - 1) as f64 } else { f64::MAX };
        self.angles.reduced(node, scale, exact_features)
    }

    fn product(&mut self, scale: f64, gates: impl Fn(usize) -> Vec<Factor>) -> Start {
        let mut factors = vec![Vec::new(); self.bits.len()];
        for qubit in 0..self.request.width {
            let angle = self.angle(qubit, scale);
            factors[self.bits[qubit]] = gates(self.angles.output(angle));
        }
        Start::Product(factors.into())
    }

    fn layered_product(&mut self, scale: f64, layers: Layers) -> Start {
        self.product(scale, |angle| {
            let layer = [Factor::Hadamard, Factor::Phase(angle)];
            let len = 2 * layers.count as usize + usize::from(layers.closing_hadamard);
            layer.into_iter().cycle().take(len).collect()
        })
    }

    /// θ = Σ x_k b_k + Σ w_jk b_j b_k, with w after x in the row.
    fn listed_phase(&mut self, layers: Layers) -> Start {
        let qubits = self.bits.len();
        let mut phase = QuadraticPhase::new(qubits);
        let singles = (0..qubits).map(|k| [k, k]);
        let pairs = (0..qubits).flat_map(|j| (j + 1..qubits).map(move |k| [j, k]));
        for (feature, pair) in singles.chain(pairs).enumerate() {
            let angle = self.angle(feature, 1.0);
            phase.add_product(pair.map(|qubit| self.bits[qubit]), 1.0, angle);
        }
        phase.finish(&mut self.angles);
        Start::PhaseLayers(layers)
    }

    /// θ = scale (Σ x_k b_k + Σ (shift - x_j)(shift - x_k)(b_j xor b_k)) + centre times those terms.
    fn parity_phase(&mut self, layers: Layers, pairs: &Pairs, form: [f64; 3]) -> Start {
        let [scale, shift, centre] = form;
        let mut phase = QuadraticPhase::new(self.bits.len());
        let shift = self.angles.push(Node::Constant(shift));
        let (mut shifted, mut terms) = (Vec::new(), Vec::new());
        for (qubit, bit) in self.bits.clone().into_iter().enumerate() {
            terms.push(self.angle(qubit, scale));
            phase.add_product([bit, bit], 1.0, terms[qubit]);
            shifted.push(self.angles.push(Node::Binary(Operator::Subtract, shift, qubit)));
        }
        for ((j, k), times) in pairs.counted(self.bits.len()) {
            let product =
                self.angles.push(Node::Binary(Operator::Multiply, shifted[j], shifted[k]));
            let angle = self.angle(product, scale * f64::from(times));
            phase.add_parity([self.bits[j], self.bits[k]], angle);
            terms.push(angle);
        }
        if centre != 0.0 {
            terms.into_iter().for_each(|angle| phase.add_constant(centre, angle));
        }
        phase.finish(&mut self.angles);
        Start::PhaseLayers(layers)
    }
}

impl Encoding {
    /// Checks that the rows suit this encoding, and lowers it.
    pub fn plan(&self, request: &Request) -> Result<Plan> {
        static PLANS: PlanCache<(Encoding, Request)> = PlanCache::new();
        PLANS.get((self.clone(), *request), || self.lower(request))
    }

    fn lower(&self, request: &Request) -> Result<Plan> {
        let Request { width, dtype, precision, .. } = *request;
        self.check()?;
        if dtype.kind() == 'c' && !matches!(self, Self::Amplitude { .. }) {
            let name = self.name();
            return Err(Error::Data(format!("{name} takes real values, and the data is {dtype}")));
        }
        let qubits = self.qubits(width, request.qubits)?;
        if let Some((j, k)) = self.listed_pairs().iter().find(|(j, k)| *j.max(k) >= qubits) {
            let last = qubits - 1;
            return Err(Error::Data(format!(
                "the pair ({j}, {k}) is outside the qubits 0 to {last}"
            )));
        }
        if self.entangles(qubits) {
            state_bytes(qubits, width, precision)?;
        }
        let order = self.order().map(|default| request.order.unwrap_or(default));
        let bit = |qubit| if order == Some(Order::Big) { qubits - 1 - qubit } else { qubit };
        let features = if order.is_some() && *self != Self::PennylaneBasis { width } else { 0 };
        let bits = (0..qubits).map(bit).collect();
        let mut lowering = Lowering { bits, request: *request, angles: Angles::new(features) };
        let start = self.start(&mut lowering);
        Ok(Plan { qubits, width, order, precision, angles: lowering.angles.into(), start })
    }

    fn start(&self, plan: &mut Lowering) -> Start {
        let open = |count| Layers { count, closing_hadamard: false };
        let closed = Layers { count: 1, closing_hadamard: true };
        match *self {
            Self::Amplitude { pad_with } => Start::ScaledCopy { pad: pad_with },
            Self::Basis => Start::OneHot { bits: false },
            Self::PennylaneBasis => Start::OneHot { bits: true },
            Self::Angle => plan.product(1.0, |angle| vec![Factor::Rotation(Rotation::Y, angle)]),
            Self::PennylaneAngle { rotation } => {
                plan.product(0.5, |angle| vec![Factor::Rotation(rotation, angle)])
            }
            Self::Phase => plan.layered_product(1.0, open(1)),
            Self::IqpZ => plan.layered_product(1.0, closed),
            Self::QiskitZ { reps, alpha } => plan.layered_product(alpha, open(reps)),
            Self::QiskitZz { reps, alpha, .. } if !self.entangles(plan.bits.len()) => {
                plan.layered_product(alpha, open(reps))
            }
            Self::PennylaneIqp { n_repeats, .. } if !self.entangles(plan.bits.len()) => plan
                .product(0.5, |angle| {
                    let layer = [Factor::Hadamard, Factor::Rotation(Rotation::Z, angle)];
                    layer.into_iter().cycle().take(2 * n_repeats as usize).collect()
                }),
            Self::Iqp => plan.listed_phase(closed),
            Self::PennylaneIqp { n_repeats, ref pattern } => {
                plan.parity_phase(open(n_repeats), pattern, [1.0, 0.0, -0.5])
            }
            Self::QiskitZz { reps, ref entanglement, alpha } => {
                plan.parity_phase(open(reps), entanglement, [alpha, PI, 0.0])
            }
        }
    }

    fn entangles(&self, qubits: usize) -> bool {
        match self {
            Self::PennylaneIqp { pattern: pairs, .. }
            | Self::QiskitZz { entanglement: pairs, .. } => {
                qubits > 1 && *pairs != Pairs::List(Vec::new())
            }
            _ => *self == Self::Iqp,
        }
    }

    fn order(&self) -> Option<Order> {
        match self {
            Self::Amplitude { .. } | Self::Basis => None,
            Self::PennylaneAngle { .. } | Self::PennylaneBasis | Self::PennylaneIqp { .. } => {
                Some(Order::Big)
            }
            _ => Some(Order::Little),
        }
    }

    fn qubits(&self, width: usize, asked: Option<usize>) -> Result<usize> {
        let name = self.name();
        let unsuited = |cause| Err(Error::Data(format!("{name} {cause}")));
        let needs_qubits = |why| Err(Error::Argument(format!("{name} needs `qubits`{why}")));
        if asked == Some(0) {
            return Err(Error::Argument("qubits is at least 1".into()));
        }
        let (least, may_grow) = match (self, asked) {
            _ if width == 0 => return unsuited("needs values, and the rows have none".into()),
            (Self::Basis, _) if width > 1 => {
                return unsuited(format!(
                    "takes one index a row, and the rows have {width} values; for bit strings use pennylane-basis"
                ));
            }
            (Self::Basis, None) => {
                return needs_qubits(", since a guess would vary with the batch");
            }
            (Self::Amplitude { .. }, None) if width == 1 => {
                return needs_qubits(" for rows of one value; is the data meant to be one row?");
            }
            (Self::Amplitude { .. } | Self::Basis, _) => {
                (width.next_power_of_two().ilog2() as usize, true)
            }
            (Self::Iqp, _) => match (2 * width).isqrt() {
                n if n * (n + 1) / 2 == width => (n, false),
                _ => {
                    return unsuited(format!(
                        "takes n(n+1)/2 values a row (n angles, then one for each pair), and the rows have {width}"
                    ));
                }
            },
            _ => (width, matches!(self, Self::PennylaneAngle { .. })),
        };
        let qubits = asked.unwrap_or(least);
        if qubits < least || (qubits > least && !may_grow) {
            let at_least = if may_grow { "at least " } else { "" };
            return unsuited(format!(
                "needs {at_least}{least} qubits for rows of {width} values, not {qubits}"
            ));
        }
        if qubits > MAX_INDEX_QUBITS && self.order().is_none() {
            return Err(Error::Memory(format!(
                "one state of {qubits} qubits has 2^{qubits} amplitudes; use at most {MAX_INDEX_QUBITS} qubits"
            )));
        }
        Ok(qubits)
    }

    fn listed_pairs(&self) -> &[(usize, usize)] {
        match self {
            Self::PennylaneIqp { pattern: Pairs::List(pairs), .. }
            | Self::QiskitZz { entanglement: Pairs::List(pairs), .. } => pairs,
            _ => &[],
        }
    }

    /// Checks the options that are wrong whatever the data.
    pub(crate) fn check(&self) -> Result<()> {
        let (layers, finite) = match *self {
            Self::Amplitude { pad_with } => (1, pad_with.is_finite()),
            Self::PennylaneIqp { n_repeats, .. } => (n_repeats, true),
            Self::QiskitZ { reps, alpha } | Self::QiskitZz { reps, alpha, .. } => {
                (reps, alpha.is_finite())
            }
            _ => (1, true),
        };
        let problem = if !(1..=MAX_LAYERS).contains(&layers) {
            format!("takes from 1 to {MAX_LAYERS} repetitions, not {layers}")
        } else if !finite {
            "takes only finite numbers as options".into()
        } else if let Some((j, k)) = self.listed_pairs().iter().find(|(j, k)| j == k) {
            format!("couples two different qubits, not ({j}, {k})")
        } else {
            return Ok(());
        };
        Err(Error::Argument(format!("{} {problem}", self.name())))
    }
}
