//! barewalk's stack walker: registers and memory in, frames out.
//!
//! It needs no heap, no `unsafe` and no operating system, and walks any supported CPU on any host.
//! Implement [`Target`] for the program, then iterate over a [`Walk`].
#![no_std]
#![forbid(unsafe_code)]
#![expect(clippy::result_large_err, reason = "there is no heap to box a rule in")]

mod call_site;
mod code;
mod cpu;
mod evidence;
mod find;
#[doc(hidden)]
pub mod flow;
mod frame;
mod hash;
mod image;
mod instruction;
mod position;
mod program;
mod rule;
#[doc(hidden)]
pub mod shortcut;
mod signal;
mod table;
mod target;
mod term;
mod walk;

pub use cpu::{Arch, Os, Register, Registers};
pub use frame::{End, Frame, Method};
pub use image::FileVersion;
pub use target::{Memory, Target};
pub use walk::{Scratch, Walk};

// For barewalk's other crates. What is hidden may change in any release.
#[doc(hidden)]
pub use {
    cpu::{Context, Decoder, WindowsContext, decoder},
    image::{CodeId, DebugId, Export, Exports, Image},
    rule::Rule,
    target::{RuleKey, StatedRule, Witness},
    term::Term,
};
