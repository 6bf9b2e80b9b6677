//! Live processes. Each system offers the same functions:
//!
//! - `sample(pid, overlaps, walks)` copies the threads' registers and stacks, with a short stop where
//!   it must, and has `walks` make the report. If it `overlaps`, that begins before all are copied.
//! - `profile(pid, length, walks, deliver)` samples the running threads for that long.
//! - `run(program, arguments, on_crash)` calls `on_crash` while the crashed process is held, and
//!   returns the status to exit with.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(all(test, target_os = "linux"))]
pub(crate) use linux::open;
#[cfg(target_os = "linux")]
pub(crate) use linux::{profile, run, sample};

#[cfg(windows)]
mod windows;
#[cfg(windows)]
pub(crate) use windows::{profile, run, sample};
