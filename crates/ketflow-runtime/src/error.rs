use std::io;

/// The result of every fallible ketflow call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Messages give the place, the cause and, where there is one, the way out.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An option is wrong, whatever the data.
    #[error("{0}")]
    Argument(String),
    /// The data's shape or type does not suit the request.
    #[error("{0}")]
    Data(String),
    /// A file breaks its format or the reading rules.
    #[error("{}{cause}", prefix(file))]
    Format {
        /// The file's path or address.
        file: Option<String>,
        /// What is wrong, after the line or byte where that is known.
        cause: String,
    },
    /// A row has no state.
    #[error("{}row {row} {cause}; {way_out}", prefix(place))]
    Row {
        /// The row's number in the whole data, from 0.
        row: usize,
        /// The file and line that it came from.
        place: Option<String>,
        /// What is wrong with it.
        cause: String,
        /// What to do about it.
        way_out: &'static str,
    },
    /// A result cannot fit in memory.
    #[error("{0}")]
    Memory(String),
    /// A device cannot be used.
    #[error("{0}")]
    Device(String),
    /// The operating system could not open, read or write a file.
    #[error("{}{error}", prefix(file))]
    Io {
        /// The file's path or address.
        file: Option<String>,
        /// The system's report.
        error: io::Error,
    },
    /// The check given to [`interrupt::watching`](crate::interrupt::watching) asked to stop.
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    /// A [`Error::Format`] whose file the caller adds with [`Error::in_file`].
    pub fn format(cause: impl ToString) -> Self {
        Self::Format { file: None, cause: cause.to_string() }
    }

    /// Names the file that an error is about, unless it names one already.
    #[must_use]
    pub fn in_file(mut self, name: &str) -> Self {
        if let Self::Format { file, .. } | Self::Io { file, .. } = &mut self {
            file.get_or_insert_with(|| name.to_owned());
        }
        self
    }
}

impl From<io::Error> for Error {
    /// Unwraps a ketflow error that travelled through another library's `Read` or `Write`.
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(|error| Self::Io { file: None, error })
    }
}

fn prefix(place: &Option<String>) -> String {
    place.as_ref().map_or_else(String::new, |place| format!("{place}: "))
}
