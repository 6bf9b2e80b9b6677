//! Functions, files and lines for barewalk's reports, from DWARF, PDB and Breakpad files.
//!
//! Files are matched to a module by its identity. Nothing touches the network unless [`Sources`]
//! names a server.
//!
//! ```
//! use barewalk_report::{Arch, Os, Report};
//! use barewalk_symbols::{Sources, Symbolizer};
//!
//! let mut sources = Sources::default();
//! sources.add(".")?;
//! let symbolizer = Symbolizer::new(sources, |event| eprintln!("{event}"));
//! # let mut report = Report::new(Os::Linux, Arch::X86_64);
//! symbolizer.name_frames(&mut report, &[]);
//! # Ok::<(), std::io::Error>(())
//! ```

mod demangle;
mod formats;
#[cfg(fuzzing)]
pub mod fuzzing;
mod perf_map;
mod search;
mod split;
mod symbolizer;

pub use barewalk_files::{Event, Sources};
pub use perf_map::name_generated_code;
pub use symbolizer::Symbolizer;

// For barewalk's other crates. What is hidden may change in any release.
#[doc(hidden)]
pub use demangle::demangle;
