//! Finds a module's binary and debug files, for the walk and for names alike.
//!
//! `barewalk-symbols` exports [`Sources`] and [`Event`]. The rest may change in any release.

mod event;
#[doc(hidden)]
pub mod file;
mod finder;
#[doc(hidden)]
pub mod formats;
mod identity;
mod sources;

pub use event::Event;
pub use sources::Sources;
#[doc(hidden)]
pub use {
    finder::{Finder, Found, SYSTEM_DEBUG_FOLDER, Seeker},
    identity::{Format, Identity, Verdict, Wanted},
    sources::layout,
};
