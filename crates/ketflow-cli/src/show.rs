//! `ketflow show`

use std::f64::consts::PI;

use ketflow::{
    Complex32, Complex64, DType, Dataset, Encoder, Invalid, Labels, Locations, Options, Order,
    Result, States, excerpt,
};

use crate::args::ShowArgs;
use crate::terminal;

const BAR_LETTERS: usize = 30;

pub fn run(args: ShowArgs) -> Result<()> {
    let dataset = Dataset::open(Locations::from_iter(&args.inputs), &args.reading.options())?;
    let encoding = &args.encoding.encoding;
    let options = Options { invalid: Invalid::Error, ..args.encoding.options() };
    let state = Encoder::new(&dataset, encoding, &options)?.run_row(args.row)?;
    let label = state.rows.labels.as_ref().and_then(only_label);
    let label = label.map_or_else(String::new, |label| format!(", label {label}"));
    let order = match state.order {
        Some(Order::Little) => ", qubit 0 on the right",
        Some(Order::Big) => ", qubit 0 on the left",
        None => "",
    };
    let title = format!("row {}{label}: {encoding} on {} qubits{order}", args.row, state.qubits);
    terminal::print([title].into_iter().chain(bars(&state, args.top.get())))
}

/// None if a row's label is an array.
fn only_label(labels: &Labels) -> Option<String> {
    if let Labels::Text(texts) = labels {
        return Some(excerpt(&texts[0]));
    }
    let label = labels.to_tensor().ok()??;
    match (label.dtype(), label.view().len()) {
        (DType::I64, 1) => Some(label.values::<i64>()?[0].to_string()),
        (DType::F32, 1) => Some(label.values::<f32>()?[0].to_string()),
        (_, 1) => Some(label.widen(DType::F64).ok()?.values::<f64>()?[0].to_string()),
        _ => None,
    }
}

fn bars(state: &States, count: usize) -> Vec<String> {
    let wide = state.amplitudes.values::<Complex64>().unwrap_or_default().iter().copied();
    let narrow = state.amplitudes.values::<Complex32>().unwrap_or_default().iter();
    let amplitudes = wide.chain(narrow.map(|z| Complex64::new(z.re.into(), z.im.into())));
    let (mut largest, mut nonzero) = (Vec::new(), 0);
    let keep_largest = |found: &mut Vec<(usize, Complex64)>| {
        found.sort_by(|a, b| b.1.norm_sqr().total_cmp(&a.1.norm_sqr()));
        found.truncate(count);
    };
    for entry in amplitudes.enumerate().filter(|(_, z)| z.norm_sqr() > 0.0) {
        nonzero += 1;
        largest.push(entry);
        if largest.len() / 2 > count.max(4096) {
            keep_largest(&mut largest);
        }
    }
    keep_largest(&mut largest);

    let (qubits, most) = (state.qubits, largest[0].1.norm_sqr());
    let (kets, digits) = (qubits.max(3) + 2, (1u64 << qubits).to_string().len().max(5));
    let mut lines = vec![format!("{:kets$}  {:>digits$}  probability   phase", "state", "index")];
    lines.extend(largest.iter().map(|(index, z)| {
        let (ket, probability) = (format!("|{index:0qubits$b}>"), z.norm_sqr());
        let (turns, bar) = (z.arg() / PI + 0.0, bar(probability / most));
        format!("{ket:kets$}  {index:digits$}  {probability:11.8}  {turns:5.2}π  {bar}")
    }));
    if nonzero > largest.len() {
        let rest = 1.0 - largest.iter().map(|(_, z)| z.norm_sqr()).sum::<f64>();
        lines.push(format!(
            "and {} more, with {:.8} in all",
            nonzero - largest.len(),
            rest.max(0.0)
        ));
    }
    lines
}

fn bar(share: f64) -> String {
    let eighths = (share * 8.0 * BAR_LETTERS as f64).round() as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}
