//! Installs the crash handler in a program that cannot be rebuilt:
//! `LD_PRELOAD=libbarewalk_preload.so PROGRAM`. The options come from the environment.
#![cfg(target_os = "linux")]

mod signals;

use std::ffi::{c_int, c_void};
use std::io::{self, Write};

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = install;

extern "C" fn install() {
    signals::prepare();
    // The program's panics go to its own copy of the standard library.
    if let Err(error) = barewalk::Builder::new().panics(false).install() {
        _ = writeln!(io::stderr(), "barewalk: crashes will not be reported: {error}");
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    thread: *mut c_void,
    attributes: *const c_void,
    routine: usize,
    argument: usize,
) -> c_int {
    // SAFETY: the caller passes what `pthread_create` takes.
    unsafe { barewalk::internal::create_thread(0, thread, attributes, routine, argument) }
}
