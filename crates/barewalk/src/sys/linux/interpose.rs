//! The C libraries' `pthread_create`, which gives each new thread a signal stack.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::signal_stacks::{self, SignalStack};
use super::switch::frameless;

/// The type of `pthread_create`, whose arguments are only passed on.
type Create = unsafe extern "C" fn(*mut c_void, *const c_void, usize, usize) -> c_int;

/// Starts a thread with the next `pthread_create` in the search order. A static program has none,
/// and uses `fallback`.
///
/// # Safety
/// The arguments are those of `pthread_create`, and `fallback` is such a function or 0.
pub unsafe fn create_thread(
    fallback: usize,
    thread: *mut c_void,
    attributes: *const c_void,
    routine: usize,
    argument: usize,
) -> c_int {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    if NEXT.load(Relaxed) == 0 {
        // Not in the new thread: its creator may hold the loader's lock, and wait for it.
        signal_stacks::key();
        let found = next_create();
        NEXT.store(if found == 0 { fallback } else { found }, Relaxed);
    }
    // SAFETY: it is 0 or has this type.
    let next = unsafe { std::mem::transmute::<usize, Option<Create>>(NEXT.load(Relaxed)) };
    let Some(next) = next else { return libc::ENOSYS };
    // The routine travels with the stack. On the heap, its `free` would give the thread an arena of 64 MB.
    let stack = {
        let _errno = super::KeptError::new();
        SignalStack::take()
    };
    // Without a signal stack the thread still runs; only its overflow goes unreported.
    // SAFETY: as the caller promises.
    let Some(stack) = stack else { return unsafe { next(thread, attributes, routine, argument) } };
    stack.start[0].store(routine, Relaxed);
    stack.start[1].store(argument, Relaxed);
    let given = std::ptr::from_ref(stack).expose_provenance();
    // SAFETY: as the caller promises. The new thread owns the stack, if there is a new thread.
    let error = unsafe { next(thread, attributes, begin as extern "C" fn() as usize, given) };
    if error != 0 {
        stack.give_back();
    }
    error
}

fn next_create() -> usize {
    let name = c"pthread_create".as_ptr();
    // SAFETY: the name is a C string.
    let found = unsafe { libc::dlsym(libc::RTLD_NEXT, name) };
    // Before 2.36, i386 glibc gives its oldest version here, which ignores stack attributes.
    #[cfg(all(target_arch = "x86", target_env = "gnu"))]
    // SAFETY: the name and the versions are C strings.
    unsafe {
        if found == libc::dlvsym(libc::RTLD_NEXT, name, c"GLIBC_2.0".as_ptr()) {
            return libc::dlvsym(libc::RTLD_NEXT, name, c"GLIBC_2.1".as_ptr()).addr();
        }
    }
    found.addr()
}

frameless!(begin, prepare);

extern "C" fn prepare(argument: &mut usize) -> usize {
    let _errno = super::KeptError::new();
    // SAFETY: the argument is the stack that `create_thread` took for this thread.
    let stack = unsafe { &*std::ptr::with_exposed_provenance::<SignalStack>(*argument) };
    let routine = stack.start[0].load(Relaxed);
    *argument = stack.start[1].load(Relaxed);
    _ = stack.adopt();
    routine
}
