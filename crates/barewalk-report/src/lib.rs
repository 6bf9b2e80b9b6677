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
//! let text = Text::new(&report).to_string();
//! assert!(text.starts_with("Exception code: [c0000094] integer divide by zero\n"));
//! ```
//!
//! The structures will gain fields. End a literal with `..` and a default or a `new`, as above, and
//! a pattern with `..`.
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;
#[cfg(feature = "read")]
extern crate std;

mod buffer;
mod cause;
mod escape;
mod fault;
#[doc(hidden)]
pub mod folder;
#[cfg(feature = "read")]
#[doc(hidden)]
pub mod grouping;
mod json;
#[doc(hidden)]
pub mod minidump;
mod model;
#[doc(hidden)]
pub mod notice;
#[cfg(feature = "read")]
pub mod read;
#[doc(hidden)]
pub mod signature;
mod text;
mod time;

pub use barewalk_unwind::{Arch, End, FileVersion, Method, Os, Registers};
pub use cause::{Access, Cause, CauseKind, Origin, OriginKind};
pub use fault::{Meaning, Parameters};
pub use json::{FORMAT, Json};
pub use model::{
    Breadcrumb, Crash, Frame, Id, Module, Place, Process, Report, State, Symbol, Thread,
};
pub use text::Text;

// For barewalk's other crates. What is hidden may change in any release.
#[doc(hidden)]
pub use {
    buffer::{FrameBuffer, MAX_FRAMES},
    escape::{Harmless, Quoted},
    text::fold,
    time::{Milliseconds, Utc},
};
