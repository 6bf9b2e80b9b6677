//! What a search has to say while it runs.

use std::{fmt, path::Path};

/// Something that the user may want to know. It may hold text from a report or a file.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// More of a file has arrived.
    Downloading {
        /// The file's address, without credentials.
        url: &'a str,
        /// The bytes so far.
        bytes: u64,
        /// The file's size, if the server has told it.
        total: Option<u64>,
    },
    /// A file is in the cache, whole and of the right identity.
    Downloaded {
        /// The file's address, without credentials.
        url: &'a str,
        /// Its size.
        bytes: u64,
    },
    /// A download failed for another reason than that the server lacks the file.
    DownloadFailed {
        /// The file's address, without credentials.
        url: &'a str,
        /// What went wrong.
        reason: &'a str,
    },
    /// A file that looked like the module's is not, or cannot be read.
    Refused {
        /// The file.
        file: &'a Path,
        /// Why it is not used.
        reason: &'a str,
    },
    /// A file is used although the module's identity is too weak to prove the match.
    Unproved {
        /// The file.
        file: &'a Path,
    },
    /// No file has debug information for a module. It may still have a symbol table.
    Missing {
        /// The module's name and identity.
        module: &'a str,
    },
}

impl fmt::Display for Event<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = |bytes: u64| match bytes {
            ..1_000_000 => format!("{} kB", bytes.div_ceil(1000)),
            _ => format!("{:.1} MB", bytes as f64 / 1e6),
        };
        match *self {
            Self::Downloading { url, bytes, total: Some(total) } => {
                write!(out, "{} of {} from {url}", size(bytes), size(total))
            }
            Self::Downloading { url, bytes, .. } => write!(out, "{} from {url}", size(bytes)),
            Self::Downloaded { url, bytes } => write!(out, "downloaded {url} ({})", size(bytes)),
            Self::DownloadFailed { url, reason } => write!(out, "cannot download {url}: {reason}"),
            Self::Refused { file, reason } => write!(out, "refused {}: {reason}", file.display()),
            Self::Unproved { file } => write!(
                out,
                "using {} for its size alone: the module has no build id, and no timestamp or \
                 another name; link with --build-id to be sure of the names",
                file.display()
            ),
            Self::Missing { module } => write!(out, "found no debug information for {module}"),
        }
    }
}

pub(crate) type Listener = dyn Fn(Event<'_>) + Send + Sync;
