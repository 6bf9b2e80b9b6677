use std::{fmt, io};

/// Why there is no report. It displays as a sentence that names the cause.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// The file or the process does not exist.
    NotFound(String),
    /// The system refused access.
    Denied(String),
    /// The file is empty, of another kind, or damaged beyond use.
    BadFile(String),
    /// The target's CPU or system is not one that barewalk walks.
    Unsupported(String),
    /// The program to run does not exist.
    ProgramNotFound(String),
    /// The program to run exists, and cannot be started.
    ProgramNotStarted(String),
    /// Any other failure of the system.
    System(String),
}

impl Error {
    /// `action` completes "cannot …".
    pub(crate) fn io(action: impl fmt::Display, cause: &io::Error) -> Self {
        let message = format!("cannot {action}: {cause}");
        match cause.kind() {
            io::ErrorKind::NotFound => Self::NotFound(message),
            io::ErrorKind::PermissionDenied => Self::Denied(message),
            _ => Self::System(message),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::NotFound(message)
        | Self::Denied(message)
        | Self::BadFile(message)
        | Self::Unsupported(message)
        | Self::ProgramNotFound(message)
        | Self::ProgramNotStarted(message)
        | Self::System(message)) = self;
        out.write_str(message)
    }
}

impl std::error::Error for Error {}
