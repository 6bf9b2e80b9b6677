//! A kit for end-to-end tests. They run on the host and drive programs of one [`Target`], which
//! `BAREWALK_TEST_TARGET` names. The default is the host.
//!
//! A test file's name tells `scripts/test` which targets to run it for:
//!
//! | File | Targets |
//! |---|---|
//! | `tests/all_*` | all |
//! | `tests/linux_*` | the Linux targets |
//! | `tests/windows` | the Windows targets; plain `cargo test` leaves it out |
//! | any other | the host |
//!
//! A module named `native_only` is left out for an emulated target, and one named `not_musl` for
//! musl, which lacks C++, `makecontext`, unloading and glibc's checks. One named `mingw_only`,
//! `msvc_only` or `x64_only` is left out for the other Windows targets. A test never returns early
//! to pass where it cannot run.
//!
//! `tests/all_kit.rs` shows the kit in use. Every function panics where it fails.

mod msvc;
mod process;
pub mod product;
mod program;
mod report;
pub mod servers;
mod symbols;
mod target;
mod windows;

pub use process::{Launch, Outcome, Running, wait_until};
pub use program::{Build, Link, Program};
pub use report::{Frame, Report, TextReport, TextRow, hex};
pub use serde_json::Value;
pub use symbols::Symbols;
pub use target::Target;
pub use tempfile::TempDir;
pub use windows::is_wine_8;

use std::{
    env, fs,
    path::{Path, PathBuf},
};

/// The root of the checkout.
pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

/// A tool that `scripts/setup` installs in the user's cache folder.
pub fn installed_tool(name: &str) -> PathBuf {
    let cache = env::var_os("XDG_CACHE_HOME").filter(|folder| !folder.is_empty());
    let cache = cache.map_or_else(|| env::home_dir().unwrap().join(".cache"), PathBuf::from);
    let tool = cache.join("barewalk-tools/bin").join(name);
    assert!(tool.exists(), "{} is missing; run scripts/setup", tool.display());
    tool
}

/// An empty folder that is removed when dropped.
pub fn scratch() -> TempDir {
    let parent = product::target_dir().join("scratch");
    fs::create_dir_all(&parent).unwrap();
    TempDir::with_prefix_in("t", parent).unwrap()
}
