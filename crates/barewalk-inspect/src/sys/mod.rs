//! Live processes. Each system offers the same two functions:
//!
//! - `snapshot(pid)` stops the threads, copies their registers and stacks, lets them go, and
//!   returns that with the longest time for which a thread stood still.
//! - `run(program, arguments, on_crash)` calls `on_crash` while the crashed process is held, and
//!   returns the status to exit with.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
pub(crate) use linux::{run, snapshot};

#[cfg(windows)]
mod windows;
#[cfg(windows)]
pub(crate) use windows::{run, snapshot};
