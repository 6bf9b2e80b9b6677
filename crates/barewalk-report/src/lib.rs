//! barewalk's report: one model for the handler and the command, with writers that never allocate.
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod model;

pub use barewalk_unwind::{Arch, End, Method, Os, Registers};
pub use model::*;
