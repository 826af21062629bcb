//! What can go wrong.

use std::io;
use std::path::{Path, PathBuf};

/// Why a sweep was refused or did not finish. A run that overflows is a result, not an error.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Bad usage or input, found before anything was computed or written.
    #[error("{0}")]
    Input(String),
    /// A file could not be written.
    #[error("cannot write {}: {cause}", path.display())]
    Write {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// A GPU or the thread pool failed on the way.
    #[error("{0}")]
    Backend(String),
    /// [`Progress::stop`](crate::Progress::stop) was called.
    #[error("interrupted")]
    Interrupted,
}

/// A result with this crate's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn writing(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Write { path: path.to_owned(), cause }
    }
}

/// Returns an [`Error::Input`] with a formatted message.
macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::Error::Input(format!($($message)*))) };
}

pub(crate) use refuse;
