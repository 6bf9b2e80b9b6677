//! Crash reports and stack capture that need no symbols, frame pointers or unwind tables.
//!
//! ```
//! barewalk::install()?;
//! barewalk::set_note("document", "draft.txt");
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! From then on a crash prints its call stack on standard error, and the process ends as it would
//! have without barewalk. [`Builder`] has the options, such as a folder for JSON reports.
#![deny(unsafe_code)]

mod capture;
mod context;
mod environment;
mod handler;
mod heartbeat;
mod install;
mod panics;
mod snapshot;
mod stacks;
mod store;
#[allow(unsafe_code)]
mod sys;

pub use barewalk_unwind::{End, Method};
pub use capture::{Backtrace, capture, capture_from};
pub use context::attachments::attach_file;
pub use context::breadcrumbs::add_breadcrumb;
pub use context::notes::{remove_note, set_note};
pub use handler::{report, report_now};
pub use heartbeat::heartbeat;
pub use install::{Builder, earlier_reports, install, thread_init, uninstall};
pub use stacks::{Frame, Stacks, Thread, all_threads};

/// For barewalk's own command and C libraries. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::capture::capture_callers;
    pub use crate::context::{breadcrumbs::add_bytes as add_breadcrumb, stamp};
    pub use crate::environment::Environment;
    pub use crate::handler::report_for_caller;
    #[cfg(target_os = "linux")]
    pub use crate::handler::{begin_to_stand_in, stand_in_for_sigaction};
    pub use crate::store::{Cap, make_folder, save_report};
    #[cfg(target_os = "linux")]
    pub use crate::sys::create_thread;
    pub use crate::sys::{stay_loaded, users_report_folder};
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
struct Manual;
