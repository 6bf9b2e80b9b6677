//! Rules from machine code. The code has to find its own return address, so it says where that is.
//!
//! [`forward`] follows it from the pc to a return, and [`entry`] from a function's first
//! instruction to the pc. [`start`] looks for that instruction where no call names it.

mod calls;
mod cold;
pub(crate) mod entry;
mod forward;
mod handlers;
mod jumps;
mod passed;
mod path;
mod pending;
mod prologue;
mod search;
pub(crate) mod start;
mod state;
mod step;
mod summary;
mod switch;
mod trail;
mod value;
mod workspace;

pub(crate) use forward::Forward;
pub(crate) use prologue::discards_link;
pub(crate) use trail::{Trail, Trails};
pub(crate) use workspace::{Machine, Workspace};
