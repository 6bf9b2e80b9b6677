//! Live Linux processes, through ptrace and `/proc`.

mod calls;
mod memory;
mod proc;
mod ptrace;
mod refusal;
mod run;
mod sample;
mod signals;
mod socket;

pub(crate) use run::run;
#[cfg(test)]
pub(crate) use sample::open;
pub(crate) use sample::{profile, sample};

/// The id of a thread. That of a process's first thread is the process's too.
type Tid = libc::pid_t;
