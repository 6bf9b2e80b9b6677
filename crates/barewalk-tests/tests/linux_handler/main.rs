//! The crash handler on Linux, in real stripped processes.

mod api;
mod costs;
mod docs;
mod files;
mod inside;
mod languages;
mod matrix;
mod native_only;
mod not_musl {
    mod fibers;
}
mod scene;
