//! What every source learns from a target besides its stacks. It needs no heap and no system call,
//! so the handler and the command share it. It may change in any release.
#![no_std]
#![forbid(unsafe_code)]

pub mod modules;
mod stat;
mod symbols;

pub use stat::start_seconds;
pub use symbols::dynamic_symbol;
