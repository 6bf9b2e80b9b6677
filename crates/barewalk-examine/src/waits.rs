//! What a thread that did not crash is doing, on Linux.

use barewalk_report::{State, Thread};
use barewalk_unwind::{Memory, Os, flow::Code};

/// The thread that holds a glibc mutex, if these are the first arguments of a wait for one.
///
/// The call's number is gone by the time a thread is stopped, so the mutex itself is the evidence.
pub fn mutex_holder(
    memory: &dyn Memory,
    word_bytes: u64,
    [mutex, operation, expected, timeout]: [u64; 4],
) -> Option<u64> {
    const OPTIONS: u32 = 128 | 256;
    const ID_BITS: u32 = 0x3fff_ffff;
    const CONTENDED: u32 = 2;
    /// The type, and the flags for robustness, priorities, sharing and elision.
    const KIND_BITS: u32 = 0x3f3;
    let is_plain_wait = matches!(operation as u32 & !OPTIONS, 0 | 9);
    // Most waits are for other things, and are told from the arguments alone. A timed one ends anyway.
    if timeout != 0 || is_plain_wait && expected as u32 != CONTENDED && expected as u32 <= ID_BITS {
        return None;
    }
    let field = |index: u64| memory.u32(mutex.wrapping_add(4 * index));
    let (lock, owner) = (field(0)?, field(2)?);
    let (users, kind) =
        if word_bytes == 8 { (field(3)?, field(4)?) } else { (field(4)?, field(3)?) };
    let is_held = match operation as u32 & !OPTIONS {
        // FUTEX_WAIT, FUTEX_WAIT_BITSET. A robust mutex has its owner in the lock.
        0 | 9 => expected as u32 == lock && (lock == CONTENDED || lock & ID_BITS == owner),
        // FUTEX_LOCK_PI, FUTEX_LOCK_PI2
        6 | 13 => lock & ID_BITS == owner,
        _ => false,
    };
    (is_held && owner != 0 && users != 0 && kind & !KIND_BITS == 0).then_some(owner.into())
}

/// Fills in the state of a stopped thread, and what seems to hold the mutex that it waits for.
pub fn describe_wait(code: &Code<'_>, thread: &mut Thread<'_>) {
    let Some(registers) = thread.registers.filter(|_| code.target().os() == Os::Linux) else {
        return;
    };
    if code.is_readable(registers.pc()) {
        let call = code.sleeping_call(&registers);
        thread.state = Some(if call.is_some() { State::Sleeping } else { State::Running });
        thread.waits_for =
            call.and_then(|call| mutex_holder(code.target(), registers.arch().word_bytes(), call));
    }
}

/// Drops each holder that is no thread of the process. The memory was then no mutex, or its owner
/// has ended.
pub fn keep_known_holders(threads: &mut [Thread<'_>]) {
    for index in 0..threads.len() {
        let holder = threads[index].waits_for;
        threads[index].waits_for =
            holder.filter(|&id| threads.iter().any(|thread| thread.id == id));
    }
}
