//! Stands in for `pthread_create`, since each thread needs a signal stack of its own.

use std::ffi::{c_int, c_void};

// In a static program our definition displaces glibc's, which is still there under an inner name.
// Naming `thrd_create`, which calls it, makes the linker take it from libc.a.
std::arch::global_asm!(
    ".weak __pthread_create",
    ".pushsection .data.rel.ro.barewalk_inner_create, \"aw\"",
    ".balign 8",
    ".globl barewalk_inner_create",
    ".hidden barewalk_inner_create",
    "barewalk_inner_create: .dc.a __pthread_create, thrd_create",
    ".popsection",
);

unsafe extern "C" {
    /// 0 in a dynamic program.
    safe static barewalk_inner_create: usize;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    thread: *mut c_void,
    attributes: *const c_void,
    routine: usize,
    argument: usize,
) -> c_int {
    // SAFETY: the caller passes what `pthread_create` takes.
    unsafe {
        barewalk_rust::internal::create_thread(
            barewalk_inner_create,
            thread,
            attributes,
            routine,
            argument,
        )
    }
}
