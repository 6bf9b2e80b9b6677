//! What the handler tells `barewalk run`, so that the two make one report between them.
//!
//! The two may be of different releases. This is version 1. Another layout or meaning needs another
//! [`MARK`] and another [`name`], so that an old `run` sees no notice and reports as well.

use alloc::{format, string::String};

/// On Linux, a write-only page begins with this once the handler has written its report.
pub const MARK: &[u8; 16] = b"barewalk:written";

/// On Windows, every copy of barewalk in a process writes to one of these, in named shared memory.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Notice<Word> {
    /// How many copies have their hooks in place.
    pub hooks: Word,
    /// How many reports they have written.
    pub reports: Word,
    /// Not 0 where a hook has reported, and the process has not recovered.
    pub is_dying: Word,
    /// The thread of the latest report.
    pub thread: Word,
    /// Where that thread stood.
    pub pc: Word,
    /// When that was.
    pub unix_seconds: Word,
}

/// The name of a process's [`Notice`], with a closing zero.
pub fn name(process: u32) -> String {
    format!("Local\\barewalk-notice-{process}\0")
}
