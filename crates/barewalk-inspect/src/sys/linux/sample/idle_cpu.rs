//! Puts a thread that copies stacks on a CPU of its own.

use std::{
    io, mem,
    thread::{self, Scope, ScopedJoinHandle},
};

/// Some kernels, above all in virtual machines, would keep a new thread on its parent's CPU.
pub(super) fn spawn<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    work: impl FnOnce() -> T + Send + 'scope,
) -> io::Result<ScopedJoinHandle<'scope, T>> {
    // SAFETY: the call takes nothing.
    let cpu = usize::try_from(unsafe { libc::sched_getcpu() });
    let thread = thread::Builder::new().spawn_scoped(scope, move || {
        if let Ok(cpu) = cpu {
            leave(cpu)
        }
        work()
    });
    // It must run here before it can move.
    thread::yield_now();
    thread
}

/// The kernel refuses where no other CPU is allowed.
fn leave(cpu: usize) {
    let bytes = size_of::<libc::cpu_set_t>();
    // SAFETY: zeros are a valid set, it is `bytes` long, and `cpu` lies within it.
    unsafe {
        let mut allowed: libc::cpu_set_t = mem::zeroed();
        if cpu < 8 * bytes && libc::sched_getaffinity(0, bytes, &raw mut allowed) == 0 {
            let mut others = allowed;
            libc::CPU_CLR(cpu, &mut others);
            libc::sched_setaffinity(0, bytes, &raw const others);
            libc::sched_setaffinity(0, bytes, &raw const allowed);
        }
    }
}
