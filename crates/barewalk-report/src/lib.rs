//! barewalk's report: one model for the handler and the command, with writers that never allocate.
//!
//! [`Text`] and [`Json`] write a [`Report`] to any [`core::fmt::Write`]. They take no lock, never
//! panic and need little stack, so a signal handler may call them.
//!
//! ```
//! use barewalk_report::{Arch, Crash, Os, Report, Text};
//!
//! let crash = Crash { code: 0xc000_0094, ..Crash::default() };
//! let report = Report { crash: Some(crash), ..Report::new(Os::Windows, Arch::X86) };
//! let mut text = String::new();
//! Text::new(&report).heading(&mut text)?;
//! assert_eq!(text, "Exception code: [c0000094] integer divide by zero\n");
//! # Ok::<(), std::fmt::Error>(())
//! ```
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;
#[cfg(feature = "read")]
extern crate std;

mod buffer;
mod escape;
mod fault;
mod json;
pub mod minidump;
mod model;
#[cfg(feature = "read")]
pub mod read;
mod text;
mod time;

pub use barewalk_unwind::{Arch, End, Method, Os, Registers};
pub use buffer::{FrameBuffer, MAX_FRAMES};
pub use escape::{Harmless, Quoted};
pub use fault::Meaning;
pub use json::{FORMAT, Json};
pub use model::*;
pub use text::Text;
pub use time::Utc;
