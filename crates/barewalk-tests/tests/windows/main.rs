//! Windows programs under Wine. `scripts/test` runs this for each Windows target; to run it by hand:
//!
//! ```sh
//! BAREWALK_TEST_TARGET=i686-pc-windows-gnu cargo test --package barewalk-tests --test windows
//! ```

mod crashes;
mod desktop;
mod files;
mod languages;
mod lifecycle;
mod msvc_only;
mod pid;
mod reference;
mod run;
mod soak;
mod support;
mod transparency;
mod unloaded;
mod x64_only;
