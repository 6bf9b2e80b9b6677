//! What differs between glibc and musl.

use std::ffi::c_int;

const IS_MUSL: bool = cfg!(target_env = "musl");

/// It stops other threads. The C library keeps this signal for `setuid` among threads. So no program
/// uses it, a full set of signals lacks it, and the library's handler ignores one that it has not sent.
pub(crate) const STOP_SIGNAL: c_int = if IS_MUSL { 34 } else { 33 };
/// The library needs every thread to answer these.
pub(super) const OWN_SIGNALS: &[c_int] = if IS_MUSL { &[32, 33, 34] } else { &[32, 33] };
/// Whether `abort` first unblocks its signal. If not, it ends a thread that blocks it with no handler run.
pub(crate) const ABORT_UNBLOCKS: bool = !IS_MUSL;
/// `abort` raises its signal this near its start, and this little stack lies between the two.
pub(crate) const ABORT_CODE_BYTES: usize = 320;
pub(crate) const RAISE_STACK_BYTES: usize = 1024;
/// The keys below this are set without allocating.
pub(super) const INLINE_KEYS: libc::pthread_key_t = if IS_MUSL { 128 } else { 32 };
