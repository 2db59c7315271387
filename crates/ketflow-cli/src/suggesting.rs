//! Flags whose values the library parses, and whose names the shell completes.

use std::ffi::OsStr;
use std::fmt::Display;
use std::str::FromStr;

use clap::builder::{PossibleValue, TypedValueParser};

/// Takes whatever `T` parses, and offers these.
#[derive(Clone)]
pub struct Suggesting<T: 'static>(pub &'static [T]);

impl<T> TypedValueParser for Suggesting<T>
where
    T: FromStr<Err = ketflow::Error> + Display + Clone + Send + Sync,
{
    type Value = T;

    fn parse_ref(
        &self,
        command: &clap::Command,
        flag: Option<&clap::Arg>,
        value: &OsStr,
    ) -> Result<T, clap::Error> {
        T::from_str.parse_ref(command, flag, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        // An encoding's options follow a colon.
        let name = |value: &T| value.to_string().split(':').take(1).collect::<String>().into();
        Some(Box::new(self.0.iter().map(name)))
    }
}
