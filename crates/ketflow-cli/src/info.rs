//! `ketflow info`

use ketflow::{Dataset, Encoder, Error, Files, Labels, Locations, Result, memory};
use serde_json::{Map, Value, json};

use crate::args::InfoArgs;
use crate::job::Job;
use crate::terminal;

/// A longer list is cut in the middle, except in JSON.
const MOST_LISTED: usize = 12;

/// The same facts for people and for programs.
#[derive(Default)]
struct Report {
    lines: Vec<String>,
    json: Map<String, Value>,
}

impl Report {
    fn add(&mut self, key: &str, value: impl Into<Value>, shown: impl ToString) {
        self.lines.push(format!("{key:10}{}", shown.to_string()));
        self.json.insert(key.into(), value.into());
    }

    fn list(&mut self, key: &str, value: impl Into<Value>, shown: impl Iterator<Item = String>) {
        let mut shown: Vec<_> = shown.collect();
        if let [only] = &shown[..] {
            return self.add(key, value, only);
        }
        self.add(key, value, shown.len());
        if shown.len() > MOST_LISTED {
            shown.splice(MOST_LISTED - 4..shown.len() - 3, ["...".into()]);
        }
        self.lines.extend(shown.iter().map(|line| format!("{:10}{line}", "")));
    }

    fn text(&mut self, key: &str, text: impl ToString) {
        self.add(key, text.to_string(), text);
    }
}

pub fn run(args: InfoArgs) -> Result<()> {
    let Job { encoding, options, reading, .. } = Job::new(&args.encoding, &args.reading, None)?;
    let mut report = Report::default();
    let files = Files::open(Locations::from_iter(&args.inputs), reading.format)?;
    let names = Vec::from_iter(files.names());
    let entries = files.entries(&reading)?;
    report.text("format", files.format());
    report.list("files", names.clone(), names.iter().map(|name| name.to_string()));
    if !entries.is_empty() {
        let listed = entries.iter().map(|entry| json!({"name": entry.name, "holds": entry.holds}));
        let shown = entries.iter().map(|entry| match &entry.name[..] {
            "" => entry.holds.clone(),
            name => format!("{name}: {}", entry.holds),
        });
        let key = if files.format().has_keys() { "keys" } else { "columns" };
        report.list(key, Vec::from_iter(listed), shown);
    }
    let names_columns = reading.columns.is_some() || !reading.exclude.is_empty();
    let has_chosen = names_columns || reading.key.is_some() || reading.label.is_some();
    match files.dataset(&reading).and_then(|dataset| dataset.verify_checksums().map(|()| dataset)) {
        Ok(dataset) => {
            describe_rows(&mut report, &dataset);
            report.text("encoding", &encoding);
            match Encoder::new(&dataset, &encoding, &options) {
                Ok(encoder) => describe_states(&mut report, &encoder),
                Err(unsuited) => report.text("note", unsuited),
            }
        }
        // The list of columns or keys is what the user needs in order to choose.
        Err(choice @ Error::Format { .. }) if !entries.is_empty() && !has_chosen => {
            report.text("note", choice)
        }
        Err(error) => return Err(error),
    }
    if args.json {
        terminal::print_json(&report.json.into())
    } else {
        terminal::print(report.lines)
    }
}

fn describe_rows(report: &mut Report, dataset: &Dataset) {
    let header = dataset.header();
    report.add("shape", header.shape.clone(), format!("{:?}", header.shape));
    report.text("dtype", header.dtype);
    if let Some(entries) = header.entries {
        report.add("entries", entries, format!("{entries} (sparse)"));
    }
    match header.labels.as_ref().or(header.axis_labels.as_deref()) {
        Some(Labels::Numbers { dtype, .. }) => report.text("labels", dtype),
        Some(Labels::Text(_)) => report.text("labels", "text"),
        None => {}
    }
}

fn describe_states(report: &mut Report, encoder: &Encoder) {
    let qubits = encoder.plan().qubits;
    let bytes = encoder.bytes();
    report.add("qubits", qubits, qubits);
    let exact = u64::try_from(bytes).map_or(Value::from(bytes as f64), Value::from);
    let shown = format!("{} as {}", memory::readable(bytes), encoder.options().dtype);
    report.add("memory", exact, shown);
}
