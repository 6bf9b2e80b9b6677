//! What differs between C libraries. These are glibc's values.

use std::ffi::c_int;

/// It stops other threads. glibc keeps this signal for `setuid` among threads. So no program uses it,
/// `pthread_sigmask` cannot block it and `sigwait` cannot take it; and glibc's handler ignores one that
/// was queued.
pub(crate) const STOP_SIGNAL: c_int = 33;
/// `abort` raises its signal this near its start, and this little stack lies between the two.
pub(crate) const ABORT_CODE_BYTES: usize = 320;
pub(crate) const RAISE_STACK_BYTES: usize = 1024;
/// The keys below this are set without allocating.
pub(super) const INLINE_KEYS: libc::pthread_key_t = 32;
