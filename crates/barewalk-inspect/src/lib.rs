//! Walks the stacks of other processes, minidumps and core files.
//!
//! Each source becomes the same snapshot of threads, modules and memory, and one walker reads it.
#![allow(dead_code)]

mod error;
mod inspector;
mod snapshot;
mod sys;
mod view;

pub use error::Error;
pub use inspector::{Inspector, Sample};
