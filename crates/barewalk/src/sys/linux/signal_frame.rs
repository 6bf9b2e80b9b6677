//! Moves the kernel's frame of a signal from the signal stack to the stack that it interrupted.
//!
//! Our handler must start on a signal stack, or an overflow could not be reported. But a handler of
//! the program's that asked for none expects all the room of its thread's stack: Redis's takes a
//! megabyte. Calling it there while the frame stayed behind would not do, since the kernel would put
//! the next signal's frame on top of it. `sigreturn` finds a frame by the stack pointer alone.

use std::ffi::c_void;
use std::mem::offset_of;

use super::call::syscall;
use super::is_readable;
use super::signal::{Mask, Signal};
use crate::sys::PAGE_BYTES;

const RED_ZONE_BYTES: usize = 128;
/// That of x86's saved vector registers.
const FRAME_ALIGNMENT_BYTES: usize = 64;
/// Our own handler needs this much below the frame, should the signal turn out a crash.
const HANDLER_BYTES: usize = 16 << 10;

/// Copies the frame that begins at `sp`, and returns how far. That is 0 if it has to stay: the kernel
/// has not just put it on a signal stack, or the other stack lacks room.
///
/// # Safety
/// These are a handler's arguments, and its stack pointer as it began. It goes on in the copy.
pub(crate) unsafe fn move_to_interrupted_stack(
    info: *mut libc::siginfo_t,
    context: *mut c_void,
    sp: usize,
) -> usize {
    // Another handler that calls ours has frames of its own in between.
    let is_from_kernel = cfg_select! {
        target_arch = "x86" => { info.addr() == sp + 16 }
        target_arch = "x86_64" => { context.addr() == sp + 8 && info.addr() == sp + 312 }
        any(target_arch = "aarch64", target_arch = "arm") => { info.addr() == sp && context.addr() == sp + 128 }
    };
    // SAFETY: both lie in the kernel's frame.
    let Some(signal) = is_from_kernel.then(|| unsafe { Signal::new(info, context) }).flatten()
    else {
        return 0;
    };
    let alternate = signal.alternate_stack();
    let end = alternate.ss_sp.addr().wrapping_add(alternate.ss_size);
    let is_on_alternate = |address| (alternate.ss_sp.addr()..=end).contains(&address);
    let interrupted = signal.registers().and_then(|registers| registers.sp()).unwrap_or(0) as usize;
    if !is_on_alternate(sp) || is_on_alternate(interrupted) {
        return 0;
    }
    let top = interrupted.wrapping_sub(RED_ZONE_BYTES);
    let distance = top.wrapping_sub(end) & !(FRAME_ALIGNMENT_BYTES - 1);
    let lowest = sp.wrapping_add(distance).wrapping_sub(HANDLER_BYTES);
    let pages = lowest / PAGE_BYTES..top.div_ceil(PAGE_BYTES);
    // A signal stack may be an array on the thread's own stack, or lie just below it.
    let overlaps = lowest < end && alternate.ss_sp.addr() < top;
    if lowest > top || overlaps || !pages.rev().all(|page| is_readable(page * PAGE_BYTES)) {
        return 0;
    }
    // Each page that the copy lies on must take a write, which this call makes or refuses.
    let mut probes = (sp..end).step_by(PAGE_BYTES).chain([end - size_of::<Mask>()]);
    // SAFETY: the kernel would have put the frame there, so the program keeps nothing there.
    let is_writable = |address: usize| unsafe {
        syscall!(SYS_rt_sigprocmask, 0, 0, address.wrapping_add(distance), size_of::<Mask>())
            .is_ok()
    };
    if !probes.all(is_writable) {
        return 0;
    }
    let follow = |offset: usize| {
        let pointer = context.with_addr(offset.wrapping_add(distance)).cast::<usize>();
        // SAFETY: each caller names an aligned word of the frame, whose copy has been made.
        unsafe {
            if (sp..end).contains(&pointer.read()) {
                pointer.write(pointer.read().wrapping_add(distance));
            }
        }
    };
    // SAFETY: the kernel would have written this very frame below the interrupted stack pointer.
    // Not `memcpy`, which sanitizers intercept.
    unsafe {
        for word in (sp..end - size_of::<usize>() + 1).step_by(size_of::<usize>()) {
            let from = context.with_addr(word).cast::<usize>();
            from.wrapping_byte_add(distance).write_volatile(from.read_volatile());
        }
        each_inner_pointer(sp, context, follow);
    }
    distance
}

/// Visits the address of each word of the frame that may point into the frame.
///
/// # Safety
/// The frame begins at `sp`, and holds `context`.
unsafe fn each_inner_pointer(sp: usize, context: *mut c_void, visit: impl Fn(usize)) {
    let machine = context.addr() + offset_of!(libc::ucontext_t, uc_mcontext);
    cfg_select! {
        target_arch = "x86" => {
            // The code to return to, and the handler's last two arguments.
            [sp, sp + 8, sp + 12, machine + offset_of!(libc::mcontext_t, fpregs)].into_iter().for_each(visit);
        }
        target_arch = "x86_64" => {
            /// The pointer to the floating-point registers follows the general ones.
            const GENERAL_BYTES: usize = 23 * 8;
            _ = sp;
            visit(machine + GENERAL_BYTES);
        }
        target_arch = "arm" => { _ = (sp, machine, visit); }
        target_arch = "aarch64" => {
            /// Records follow the registers. This one points to those for which there was no room.
            const EXTRA_MAGIC: u32 = 0x4558_5401;
            const RECORDS: std::ops::Range<usize> = 288..288 + 4096 - 16;
            _ = sp;
            let mut at = RECORDS.start;
            while RECORDS.contains(&at) {
                // SAFETY: as the caller promises.
                let [magic, bytes] = unsafe { context.with_addr(machine + at).cast::<[u32; 2]>().read() };
                if magic == EXTRA_MAGIC {
                    visit(machine + at + 8);
                }
                at = if bytes == 0 { RECORDS.end } else { at + bytes as usize };
            }
        }
    }
}

/// Defines a signal handler that calls `$place` with its arguments and its stack pointer, moves by the
/// distance that this returns, and jumps to `$handler`.
macro_rules! movable_handler {
    ($name:ident, $place:path, $handler:path) => {
        #[unsafe(naked)]
        pub(super) extern "C-unwind" fn $name(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
            const _: unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void, usize) -> usize = $place;
            const _: $crate::sys::platform::signal::Handler = $handler;
            cfg_select! {
                target_arch = "x86" => {
                    std::arch::naked_asm!(
                        ".cfi_startproc",
                        "mov eax, esp", "sub esp, 28", ".cfi_def_cfa_offset 32", "mov [esp+12], eax",
                        "mov ecx, [eax+12]", "mov [esp+8], ecx", "mov ecx, [eax+8]", "mov [esp+4], ecx",
                        "mov ecx, [eax+4]", "mov [esp], ecx", "call {}",
                        "lea esp, [esp+eax+28]", ".cfi_def_cfa_offset 4", "jmp {}",
                        ".cfi_endproc",
                        sym $place, sym $handler,
                    )
                }
                target_arch = "x86_64" => {
                    std::arch::naked_asm!(
                        ".cfi_startproc",
                        "mov rcx, rsp", "sub rsp, 24", ".cfi_def_cfa_offset 32",
                        "mov [rsp], rdi", "mov [rsp+8], rsi", "mov [rsp+16], rdx", "call {}",
                        "mov rdi, [rsp]", "mov rsi, [rsp+8]", "mov rdx, [rsp+16]",
                        "add rsi, rax", "add rdx, rax",
                        "lea rsp, [rsp+rax+24]", ".cfi_def_cfa_offset 8", "jmp {}",
                        ".cfi_endproc",
                        sym $place, sym $handler,
                    )
                }
                target_arch = "arm" => {
                    std::arch::naked_asm!(
                        "mov r3, sp", "push {{r0-r2, lr}}", "bl {}", "mov r12, r0", "pop {{r0-r2, lr}}",
                        "add r1, r12", "add r2, r12", "add sp, r12", "b {}",
                        sym $place, sym $handler,
                    )
                }
                target_arch = "aarch64" => {
                    std::arch::naked_asm!(
                        ".cfi_startproc",
                        // `bti c`, which older assemblers know only by its number.
                        "hint 34",
                        "mov x3, sp", "stp x0, x1, [sp, -32]!", ".cfi_def_cfa_offset 32",
                        "stp x2, x30, [sp, 16]", ".cfi_offset x30, -8", "bl {}", "mov x9, x0",
                        "ldp x2, x30, [sp, 16]", "ldp x0, x1, [sp], 32",
                        ".cfi_def_cfa_offset 0", ".cfi_restore x30",
                        // The kernel has pointed x29 at a frame record in its frame.
                        "add x1, x1, x9", "add x2, x2, x9", "add x29, x29, x9", "add sp, sp, x9", "b {}",
                        ".cfi_endproc",
                        sym $place, sym $handler,
                    )
                }
            }
        }
    };
}
pub(crate) use movable_handler;
