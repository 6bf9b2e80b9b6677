//! `abort` and `assert`, which raise no exception. Each C runtime has a SIGABRT handler of its own.

use std::ffi::{CStr, c_void};
use std::sync::OnceLock;

use std::{mem, ptr};

use barewalk_unwind::{Register, Registers};
use windows_sys::Win32::Foundation::STATUS_FATAL_APP_EXIT;
use windows_sys::Win32::System::LibraryLoader::{
    GET_MODULE_HANDLE_EX_FLAG_PIN, GetModuleHandleExA, LOAD_LIBRARY_SEARCH_SYSTEM32, LoadLibraryExA,
};

use super::super::{crash, ending};
use super::displaced::{Displaced, SIG_DFL};
use super::is_active;
use super::observed::{PRESERVED, observed};
use crate::capture;
use crate::sys::ARCH;
use crate::sys::platform::{nt, stack};

const SIGABRT: i32 = 22;

const SIG_IGN: usize = 1;
const SIG_ERR: usize = usize::MAX;
/// No runtime's `abort` is longer up to its call of `raise`.
const ABORT_BYTES: usize = 128;

/// Windows' own runtimes are loaded at install, so that a library that brings one in later finds it
/// hooked. A notice of its loading would come before it can take calls.
const SYSTEM_RUNTIMES: usize = 2;
const NAMES: [&CStr; 9] = [
    c"msvcrt.dll",
    c"ucrtbase.dll",
    c"ucrtbased.dll",
    c"msvcr120.dll",
    c"msvcr110.dll",
    c"msvcr100.dll",
    c"msvcr90.dll",
    c"msvcr80.dll",
    c"msvcr71.dll",
];
/// After the named runtimes comes the one that we are linked with, which may be a static one.
const RUNTIMES: usize = NAMES.len() + 1;

type Handler = extern "C" fn(i32);

macro_rules! handlers {
    ($($runtime:literal)*) => { [$((observed::<$runtime>, act_by_default::<$runtime>)),*] };
}
const HANDLERS: [(Handler, Handler); RUNTIMES] = handlers!(0 1 2 3 4 5 6 7 8 9);

static FOUND: [OnceLock<Runtime>; RUNTIMES] = [const { OnceLock::new() }; RUNTIMES];
static EARLIER: [Displaced; RUNTIMES] = [const { Displaced::new() }; RUNTIMES];

struct Runtime {
    signal: extern "C" fn(i32, usize) -> usize,
    raise: extern "C" fn(i32) -> i32,
    abort: usize,
}

unsafe extern "C" {
    safe fn signal(signal: i32, handler: usize) -> usize;
    safe fn raise(signal: i32) -> i32;
    safe fn abort() -> !;
}

fn find(index: usize) -> Option<Runtime> {
    let Some(name) = NAMES.get(index).map(|name| name.as_ptr().cast()) else {
        return Some(Runtime { signal, raise, abort: abort as *const () as usize });
    };
    let mut module = ptr::null_mut();
    // SAFETY: the name ends in a zero. The module is pinned, and its functions are those of C.
    unsafe {
        if index < SYSTEM_RUNTIMES {
            LoadLibraryExA(name, ptr::null_mut(), LOAD_LIBRARY_SEARCH_SYSTEM32);
        }
        GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_PIN, name, &mut module);
        let function = |name| nt::function(module, name);
        Some(Runtime {
            signal: mem::transmute::<*const c_void, extern "C" fn(_, _) -> _>(function(c"signal")?),
            raise: mem::transmute::<*const c_void, extern "C" fn(_) -> _>(function(c"raise")?),
            abort: function(c"abort")?.addr(),
        })
    }
}

fn is_ours(handler: usize) -> bool {
    HANDLERS.iter().any(|&(ours, _)| ours as usize == handler)
}

pub(super) fn hook() {
    for (index, (found, (ours, _))) in FOUND.iter().zip(HANDLERS).enumerate() {
        let Some(runtime) =
            found.get().or_else(|| find(index).map(|new| found.get_or_init(|| new)))
        else {
            continue;
        };
        match (runtime.signal)(SIGABRT, ours as usize) {
            SIG_ERR => {}
            earlier if earlier == SIG_IGN || is_ours(earlier) => {
                _ = (runtime.signal)(SIGABRT, earlier)
            }
            earlier => EARLIER[index].add(earlier),
        }
    }
}

pub(super) fn unhook() {
    for ((found, earlier), (ours, _)) in FOUND.iter().zip(&EARLIER).zip(HANDLERS) {
        if let Some(runtime) = found.get() {
            let current = (runtime.signal)(SIGABRT, earlier.latest());
            if current == ours as usize {
                earlier.remove_latest();
            } else {
                (runtime.signal)(SIGABRT, current);
            }
        }
    }
}

/// Reports from the registers that [`observed`] has stored, and returns the next handler.
pub(super) extern "C" fn observe(runtime: usize, stored: &[usize; PRESERVED.len() + 1]) -> usize {
    let [preserved @ .., return_address] = stored;
    let mut registers = Registers::new(ARCH, *return_address as u64);
    registers.set(ARCH.sp(), stored.as_ptr_range().end.addr() as u64);
    for (&register, &value) in PRESERVED.iter().zip(preserved) {
        registers.set(Register(register), value as u64);
    }
    if is_active() {
        crash::report_raised(STATUS_FATAL_APP_EXIT, None, &registers);
    }
    let earlier = EARLIER[runtime].next_to_call();
    if earlier != SIG_DFL {
        return earlier;
    }
    ending::confirm();
    // With no handler, `raise` exits with 3. `abort` would not have called it, and goes on to its
    // own ending, which may be a fail-fast.
    let next = if is_in_abort(runtime, &registers) { return_to_abort } else { HANDLERS[runtime].1 };
    next as usize
}

/// The system's `RtlCaptureStackBackTrace` would need a frame pointer in every x86 frame.
fn is_in_abort(runtime: usize, registers: &Registers) -> bool {
    let Some(runtime) = FOUND[runtime].get() else { return false };
    let mut callers = [0; 3];
    let mut walk = || _ = capture::walk_into(registers, &mut callers);
    stack::on_report_stack(&mut || _ = stack::guarded(&mut walk));
    callers.iter().any(|pc| pc.wrapping_sub(runtime.abort) < ABORT_BYTES)
}

extern "C" fn return_to_abort(_signal: i32) {}

extern "C" fn act_by_default<const RUNTIME: usize>(signal: i32) {
    if let Some(runtime) = FOUND[RUNTIME].get() {
        (runtime.signal)(signal, SIG_DFL);
        (runtime.raise)(signal);
    }
}
