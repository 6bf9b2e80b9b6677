//! `barewalk_options`, from a program built with an older or a newer header.

use std::ffi::{CStr, c_char, c_uint, c_void};
use std::path::PathBuf;

use barewalk_rust::Builder;

use crate::c_string;

const MINIDUMP: c_uint = 1;
const REPORT_FIRST: c_uint = 2;
const NO_HANDLERS: c_uint = 4;

#[derive(Default)]
#[repr(C)]
struct Options {
    size: usize,
    report_dir: *const c_char,
    version: *const c_char,
    max_reports: c_uint,
    flags: c_uint,
    max_bytes: usize,
}

/// `None` if they make no sense.
///
/// # Safety
/// `given` is null, or points to options that begin with their size.
pub(crate) unsafe fn read(given: *const c_void) -> Option<Builder> {
    // The panics of a Rust library in this program go to another copy of the standard library.
    let (mut options, mut builder) = (Options::default(), Builder::new().panics(false));
    if given.is_null() {
        return Some(builder);
    }
    // SAFETY: as the caller promises. Only whole words are copied, so no pointer is cut.
    let (folder, version) = unsafe {
        let size = Some(given.cast::<usize>().read()).filter(|&size| size >= size_of::<usize>())?;
        let words = size.min(size_of::<Options>()) / size_of::<usize>();
        (&raw mut options).cast::<usize>().copy_from(given.cast(), words);
        (c_string(options.report_dir), c_string(options.version))
    };
    if options.flags & !(MINIDUMP | REPORT_FIRST | NO_HANDLERS) != 0 {
        return None;
    }
    if let Some(folder) = folder.filter(|folder| !folder.is_empty()) {
        builder = builder.report_dir(path(folder)?);
    }
    if options.max_reports != 0 {
        builder = builder.max_reports(options.max_reports as usize);
    }
    if options.max_bytes != 0 {
        builder = builder.max_bytes(options.max_bytes as u64);
    }
    let has = |flag| options.flags & flag != 0;
    builder = builder.version(version.unwrap_or_default().to_string_lossy());
    Some(
        builder.minidump(has(MINIDUMP)).report_first(has(REPORT_FIRST)).handlers(!has(NO_HANDLERS)),
    )
}

pub(crate) fn path(text: &CStr) -> Option<PathBuf> {
    cfg_select! {
        unix => { Some(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(text.to_bytes()).into()) }
        _ => { text.to_str().ok().map(PathBuf::from) }
    }
}
