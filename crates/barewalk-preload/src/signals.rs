//! Stands in for the functions that set a signal's action, so that the program's own handlers do not
//! displace barewalk's. Calls for other signals than the fatal ones are passed on.

use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::{mem, ptr};

use barewalk::internal::{begin_to_stand_in, stand_in_for_sigaction};
use libc::sighandler_t;

/// The function of one name that comes after ours in the search order.
struct Next(&'static CStr, AtomicPtr<c_void>);

static SIGACTION: Next = Next(c"sigaction", AtomicPtr::new(ptr::null_mut()));
static SIGNAL: Next = Next(c"signal", AtomicPtr::new(ptr::null_mut()));
static SYSV_SIGNAL: Next = Next(c"__sysv_signal", AtomicPtr::new(ptr::null_mut()));

impl Next {
    /// Other libraries' constructors may run before ours, and call us.
    fn address(&self) -> *mut c_void {
        if self.1.load(Relaxed).is_null() {
            // SAFETY: the name is a C string.
            self.1.store(unsafe { libc::dlsym(libc::RTLD_NEXT, self.0.as_ptr()) }, Relaxed);
        }
        self.1.load(Relaxed)
    }
}

/// These functions may be called in a signal handler, where `dlsym` may not.
pub(crate) fn prepare() {
    for next in [&SIGACTION, &SIGNAL, &SYSV_SIGNAL] {
        next.address();
    }
    begin_to_stand_in();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(
    number: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    type Sigaction =
        unsafe extern "C" fn(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;
    // SAFETY: the caller passes what `sigaction` takes, and the C library has that function.
    unsafe {
        let Some(shown) = stand_in_for_sigaction(number, new.as_ref()) else {
            return mem::transmute::<*mut c_void, Sigaction>(SIGACTION.address())(number, new, old);
        };
        if !old.is_null() {
            old.write(shown);
        }
    }
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn signal(number: c_int, handler: sighandler_t) -> sighandler_t {
    // SAFETY: the caller passes what `signal` takes.
    unsafe { set_handler(number, handler, libc::SA_RESTART, &SIGNAL) }
}

/// What `signal` is called in a program that was compiled as strict ISO C.
#[unsafe(no_mangle)]
unsafe extern "C" fn __sysv_signal(number: c_int, handler: sighandler_t) -> sighandler_t {
    // SAFETY: the caller passes what `signal` takes.
    unsafe { set_handler(number, handler, libc::SA_RESETHAND | libc::SA_NODEFER, &SYSV_SIGNAL) }
}

/// # Safety
/// The handler is fit for the signal, and `next` is a function like `signal`.
unsafe fn set_handler(
    number: c_int,
    handler: sighandler_t,
    flags: c_int,
    next: &Next,
) -> sighandler_t {
    type Signal = unsafe extern "C" fn(c_int, sighandler_t) -> sighandler_t;
    // SAFETY: zeros are a valid `sigaction`. The rest is as the caller promises.
    unsafe {
        let mut new = libc::sigaction { sa_sigaction: handler, sa_flags: flags, ..mem::zeroed() };
        if flags & libc::SA_NODEFER == 0 {
            libc::sigaddset(&mut new.sa_mask, number);
        }
        match (handler != libc::SIG_ERR).then(|| stand_in_for_sigaction(number, Some(&new))) {
            Some(Some(old)) => old.sa_sigaction,
            _ => mem::transmute::<*mut c_void, Signal>(next.address())(number, handler),
        }
    }
}
