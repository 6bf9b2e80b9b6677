//! barewalk's stack walker: registers and memory in, frames out.
//!
//! It needs no heap, no `unsafe` and no operating system, and walks any supported CPU on any host.
#![no_std]
#![forbid(unsafe_code)]

mod cpu;
mod frame;
mod image;
mod target;
mod walk;

pub use cpu::{Arch, Context, Os, Register, Registers};
pub use frame::{End, Frame, Method};
pub use image::{CodeId, DebugId, Image};
pub use target::{Memory, RuleKey, Target};
pub use walk::{Rule, Scratch, Walk, Witness};
