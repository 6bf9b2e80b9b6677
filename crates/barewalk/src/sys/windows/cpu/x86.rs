//! What differs on 32-bit x86.

use std::arch::asm;
use std::ops::Range;
use std::ptr;

use windows_sys::Win32::System::Diagnostics::Debug::{CONTEXT_CONTROL_X86, CONTEXT_INTEGER_X86};
use windows_sys::Win32::System::Kernel::NT_TIB;

use super::memory;
use super::nt::CONTEXT;
use super::stack::{Step, run_step};

pub(crate) const GENERAL_REGISTERS: u32 = CONTEXT_CONTROL_X86 | CONTEXT_INTEGER_X86;
/// Wine's search for a handler fits in what an overflow leaves of the stack.
pub(crate) const WINE_DISPATCH_BYTES: usize = 0;

pub(crate) fn thread_block() -> *mut NT_TIB {
    let block;
    // SAFETY: this reads `NT_TIB::Self`, as `NtCurrentTeb` does.
    unsafe { asm!("mov {}, fs:[0x18]", out(reg) block, options(nostack, readonly)) };
    block
}

/// # Safety
/// `top` is the aligned end of an unused stack, which the thread block describes.
pub(crate) unsafe fn call_on_stack(top: usize, step: &mut Step<'_>) {
    // SAFETY: the callee preserves edi.
    unsafe {
        asm!(
            "mov edi, esp", "lea esp, [edx - 12]", "push ecx", "call {run}", "mov esp, edi",
            run = sym run_step, in("ecx") step, in("edx") top, out("edi") _, clobber_abi("C"),
        );
    }
}

/// Stores a pc and a stack pointer in `point`, and calls `step`. Until that returns, giving them
/// to [`resume_at`] makes this function return.
///
/// # Safety
/// `point` is writable.
pub(crate) unsafe fn call_resumable(point: *mut [usize; 2], step: &mut Step<'_>) {
    // SAFETY: every register is restored from the stack or declared lost. So is the head of the
    // handler chain, in which an abandoned system function may have left a record.
    unsafe {
        asm!(
            "push ebp", "push esi", "push dword ptr fs:[0]", "push ecx",
            "lea eax, [2f]", "mov [edx], eax", "mov [edx + 4], esp", "call {run}",
            "2:", "pop ecx", "pop dword ptr fs:[0]", "pop esi", "pop ebp",
            run = sym run_step, in("ecx") step, in("edx") point,
            out("ebx") _, out("edi") _, clobber_abi("C"),
        );
    }
}

pub(crate) fn resume_at(context: &mut CONTEXT, [pc, sp]: [usize; 2]) {
    (context.Eip, context.Esp) = (pc as u32, sp as u32);
}

/// Whether the system's search will come upon any exception handler. Its chain of records lies on
/// the stack, and if an overrun has hit the first, the process ends with no filter called.
// Out of line, so that no record of ours lies below `here`.
#[inline(never)]
pub(crate) fn dispatch_finds_a_handler(
    context: &CONTEXT,
    stack: Range<usize>,
    _is_wine: bool,
) -> bool {
    /// More than our frames ever have.
    const MAX_OWN_RECORDS: usize = 8;
    // With MSVC, our own frames have put records in front. They lie below the context, or on the report stack.
    let (current, dispatch) = (super::stack::bounds(), ptr::from_ref(context).addr());
    let here = ptr::from_ref(&current).addr();
    let own = match current.end == stack.end {
        true => [here..dispatch, 0..0],
        false => [here..current.end, stack.start..dispatch.min(stack.end)],
    };
    // SAFETY: the block is this thread's, and a record is read only where it is on a stack in use.
    unsafe {
        let mut first = (*thread_block()).ExceptionList;
        for _ in 0..MAX_OWN_RECORDS {
            if first.is_aligned() && own.iter().any(|frames| frames.contains(&first.addr())) {
                first = (*first).Next;
            }
        }
        stack.contains(&first.addr())
            && first.is_aligned()
            && (*first).Handler.is_some_and(|handler| memory::is_executable(handler as usize))
    }
}

/// Runs at install.
pub(crate) fn prepare() {}
