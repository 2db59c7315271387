//! The order of files, and whether labels from elsewhere can be trusted to share it.

use ketflow_runtime::{Error, Result};

use super::Location;

/// How the order of some files compares with the alphabetical one, which `ls` and `sorted` give.
#[derive(Default)]
pub struct Order {
    /// The files' positions, in alphabetical order.
    alphabetical: Vec<usize>,
    /// Two names that natural order put otherwise, within a folder or glob.
    swapped: Option<[String; 2]>,
}

impl Order {
    /// `groups` has the files of each item of a list.
    pub(super) fn of(groups: &[Vec<Location>]) -> Self {
        let mut names = Vec::new();
        let mut swapped = None;
        for files in groups {
            let group: Vec<_> = files.iter().map(Location::name).collect();
            swapped = swapped.or(group.array_windows().find(|[a, b]| a > b).cloned());
            names.extend(group);
        }
        let mut alphabetical = Vec::from_iter(0..names.len());
        alphabetical.sort_by_key(|&position| &names[position]);
        Self { alphabetical, swapped }
    }

    /// Fails if rows and labels would pair differently in the two orders.
    pub fn check_labels(&self, labels: &Self) -> Result<()> {
        match self.swapped.as_ref().or(labels.swapped.as_ref()) {
            Some([first, second]) if self.alphabetical != labels.alphabetical => {
                Err(Error::Argument(format!(
                    "{first} comes before {second} by number and after it by alphabet, so it is unclear which label belongs to which row; give the files as a list, in the order that is meant"
                )))
            }
            _ => Ok(()),
        }
    }
}
