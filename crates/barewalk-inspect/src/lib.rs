//! Walks the stacks of other processes, minidumps and core files.
//!
//! Each source becomes the same snapshot of threads, modules and memory, and one walker reads it.

mod advice;
mod binary;
mod bytes;
mod dump;
mod error;
#[cfg(fuzzing)]
pub mod fuzzing;
mod give_way;
mod inspector;
mod instruction_set;
mod linux;
mod recording;
mod rules;
mod search;
mod snapshot;
mod spelling;
mod stack_records;
mod stacks;
mod sys;
mod view;
mod walks;
mod why;

pub use error::Error;
pub use inspector::{Inspection, Inspector};

// For barewalk's other crates. What is hidden may change in any release.
#[doc(hidden)]
pub use dump::is_dump;
