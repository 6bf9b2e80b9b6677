//! Hides a stop from the system call that it interrupted.
//!
//! Most calls restart by themselves. But a transfer that has made progress returns short. And
//! `epoll_wait`, `sigtimedwait`, `semop` and calls on sockets with a timeout fail with `EINTR`, though
//! no handler ran (see signal(7)). A program without handlers expects neither.
//!
//! This works on x86 and x86-64. AArch64 has overwritten a call's first argument by the time that
//! the thread stops.

mod blocking;
mod resumption;
mod stopped;
mod transfer;

use barewalk_unwind::Memory;
pub(super) use blocking::{Call, Harm};
pub(super) use resumption::{Resumption, restart};

/// A number of so many `bytes` in the thread's memory.
fn read(memory: &dyn Memory, address: u64, bytes: u64) -> Option<u64> {
    let mut number = [0; 8];
    let wanted = &mut number[..bytes as usize];
    (memory.read(address, wanted) == wanted.len()).then(|| u64::from_le_bytes(number))
}
