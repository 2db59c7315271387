//! Telling numbers that name columns, such as years or wavelengths, from the data below them.

use super::cell::{Cell, Number};

/// A line's numbers, and those of the rows below it in the same columns.
pub struct Series {
    line: Vec<Cell>,
    below: Vec<Vec<Cell>>,
}

impl Series {
    pub fn new(line: &[Cell], below: &[Vec<Cell>]) -> Self {
        let columns: Vec<_> = (0..line.len()).filter(|&column| line[column].is_number()).collect();
        let pick = |row: &[Cell]| columns.iter().map(|&column| row[column]).collect();
        let rows = below.iter().filter(|row| row.len() >= line.len());
        Self { line: pick(line), below: rows.map(|row| pick(row)).collect() }
    }

    pub fn len(&self) -> usize {
        self.line.len()
    }

    /// Whether it is 0, 1, 2, ... or the like from another `start`.
    pub fn counts_from(&self, start: i64) -> bool {
        !self.line.is_empty()
            && self.line.iter().zip(start..).all(|(cell, count)| *cell == Cell::Integer(count))
    }

    /// Whether there are fractions below, written as pandas does: with no integer in their columns.
    pub fn is_above_float_columns(&self) -> bool {
        let has = |column: usize, kind: fn(&Cell) -> bool| {
            self.below.iter().any(|row| kind(&row[column]))
        };
        let mut floats = (0..self.len()).filter(|&column| has(column, is_float)).peekable();
        floats.peek().is_some() && floats.all(|column| !has(column, is_integer))
    }

    /// Whether it has a pattern that names have, and that the rows below lack.
    pub fn stands_out(&self) -> bool {
        let count = self.len();
        if count < 2 {
            return self.has_alone(is_years) && (self.is_above_fractions() || self.is_far_above());
        }
        let even_by_design = match count {
            2 => false,
            3 | 4 => self.is_large() || (self.is_multiples() && self.below.len() > 2),
            _ => true,
        };
        let ordered_by_design = self.is_above_fractions() && (count > 2 || self.counts_from(1));
        self.is_far_above()
            || self.has_alone(is_years)
            || (even_by_design && self.is_ordered() && self.has_alone(is_evenly_spaced))
            || (ordered_by_design && self.is_ordered())
            || (count >= 8 && self.has_alone(rises_or_falls))
            || (count >= 5 && self.is_large() && self.is_only_ordered_row())
    }

    /// Whether it counts in steps of any size, as `10,20,30` and `0,0.25,0.5` do.
    fn is_multiples(&self) -> bool {
        let step = steps(&self.line).next().unwrap_or(0.0);
        let start = if values(&self.line).next() == Some(0.0) { 0 } else { 1 };
        let is_multiple = |(value, times): (f64, u32)| {
            (value - step * f64::from(times)).abs() <= 1e-9 * step.abs()
        };
        values(&self.line).zip(start..).all(is_multiple)
    }

    fn is_only_ordered_row(&self) -> bool {
        self.is_ordered()
            && self.below.len() > 2
            && !self.below.iter().any(|row| rises_or_falls(row))
    }

    pub fn is_ordered(&self) -> bool {
        rises_or_falls(&self.line)
    }

    pub fn is_integers(&self) -> bool {
        !self.line.is_empty() && self.line.iter().all(is_integer)
    }

    pub fn is_above_fractions(&self) -> bool {
        self.is_integers()
            && self
                .has_alone(|row| 2 * row.iter().filter(|cell| is_float(cell)).count() < row.len())
    }

    /// Whether each of its numbers is large, and over four times any below.
    pub fn is_far_above(&self) -> bool {
        let least = values(&self.line).fold(f64::INFINITY, f64::min);
        let most = self.below.iter().flat_map(|row| values(row)).map(f64::abs).reduce(f64::max);
        self.is_large() && most.is_some_and(|most| least > 4.0 * most)
    }

    fn is_large(&self) -> bool {
        values(&self.line).all(|value| value >= 100.0 && value.is_finite())
    }

    /// Whether it has a pattern that most rows below do not have.
    fn has_alone(&self, pattern: fn(&[Cell]) -> bool) -> bool {
        !self.line.is_empty()
            && pattern(&self.line)
            && 2 * self.below.iter().filter(|row| pattern(row)).count() < self.below.len()
    }
}

fn is_integer(cell: &Cell) -> bool {
    matches!(cell, Cell::Integer(_))
}

fn is_float(cell: &Cell) -> bool {
    matches!(cell, Cell::Float(_))
}

fn values(row: &[Cell]) -> impl Iterator<Item = f64> {
    row.iter().map(|&cell| f64::from_cell(cell).unwrap_or(f64::NAN))
}

fn steps(row: &[Cell]) -> impl Iterator<Item = f64> {
    values(row).zip(values(row).skip(1)).map(|(left, right)| right - left)
}

fn rises_or_falls(row: &[Cell]) -> bool {
    steps(row).all(|step| step > 0.0) || steps(row).all(|step| step < 0.0)
}

fn is_evenly_spaced(row: &[Cell]) -> bool {
    let first = steps(row).next().unwrap_or(0.0);
    steps(row).all(|step| (step - first).abs() <= 0.02 * first.abs())
}

fn is_years(row: &[Cell]) -> bool {
    row.iter().all(|cell| matches!(cell, Cell::Integer(1900..=2100))) && rises_or_falls(row)
}
