//! Calls on another stack, and calls that can be abandoned.

use std::arch::naked_asm;
use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicUsize;

type Action<'a> = &'a mut dyn FnMut();

/// Runs `action`, with the stack pointer at `top` if one is given. Stores what [`abandon`] needs
/// in `resume`, and returns `false` if that was called.
///
/// # Safety
/// `top` ends an unused stack and is aligned to 16.
pub(crate) unsafe fn call(
    mut action: Action<'_>,
    top: Option<usize>,
    resume: &AtomicUsize,
) -> bool {
    extern "C-unwind" fn enter(action: &mut Action<'_>) {
        action();
    }
    // SAFETY: as the caller promises.
    unsafe { switch(&mut action, enter, top.unwrap_or(0), resume) != 0 }
}

/// Saves the preserved registers, below a frame record that debuggers and our own walk can follow.
#[unsafe(naked)]
unsafe extern "C-unwind" fn switch(
    action: &mut Action<'_>,
    enter: extern "C-unwind" fn(&mut Action<'_>),
    top: usize,
    resume: &AtomicUsize,
) -> usize {
    cfg_select! {
        target_arch = "x86" => {
            naked_asm!(
                ".cfi_startproc",
                "push ebp", "mov ebp, esp", ".cfi_def_cfa ebp, 8", ".cfi_offset ebp, -8",
                "push ebx", "push esi", "push edi",
                "mov eax, [ebp+20]", "mov [eax], esp",
                "mov eax, [ebp+16]", "test eax, eax", "cmovnz esp, eax", "and esp, -16",
                "sub esp, 12", "push dword ptr [ebp+8]", "call [ebp+12]",
                "mov eax, 1", "leave", ".cfi_def_cfa esp, 4", "ret",
                ".cfi_endproc",
            )
        }
        target_arch = "x86_64" => {
            naked_asm!(
                ".cfi_startproc",
                "push rbp", "mov rbp, rsp", ".cfi_def_cfa rbp, 16", ".cfi_offset rbp, -16",
                "push rbx", "push r12", "push r13", "push r14", "push r15",
                "mov [rcx], rsp",
                "test rdx, rdx", "cmovnz rsp, rdx", "and rsp, -16",
                "call rsi",
                "mov eax, 1", "leave", ".cfi_def_cfa rsp, 8", "ret",
                ".cfi_endproc",
            )
        }
        target_arch = "aarch64" => {
            naked_asm!(
                ".cfi_startproc",
                "stp x29, x30, [sp, -160]!", "mov x29, sp",
                ".cfi_def_cfa x29, 160", ".cfi_offset x29, -160", ".cfi_offset x30, -152",
                "stp x19, x20, [sp, 16]", "stp x21, x22, [sp, 32]", "stp x23, x24, [sp, 48]",
                "stp x25, x26, [sp, 64]", "stp x27, x28, [sp, 80]", "stp d8, d9, [sp, 96]",
                "stp d10, d11, [sp, 112]", "stp d12, d13, [sp, 128]", "stp d14, d15, [sp, 144]",
                "str x29, [x3]",
                "cmp x2, 0", "csel x2, x2, x29, ne", "mov sp, x2",
                "blr x1",
                "mov x0, 1", "mov sp, x29", "ldp x29, x30, [sp], 160",
                ".cfi_def_cfa sp, 0", ".cfi_restore x29", ".cfi_restore x30", "ret",
                ".cfi_endproc",
            )
        }
        target_arch = "arm" => {
            naked_asm!(
                ".fnstart", ".fpu vfpv3-d16",
                "push {{r4-r12, lr}}", ".save {{r4-r12, lr}}", "vpush {{d8-d15}}", ".vsave {{d8-d15}}",
                "mov r11, sp", ".setfp r11, sp", "str r11, [r3]",
                "cmp r2, 0", "it eq", "moveq r2, r11", "mov sp, r2",
                "blx r1",
                "mov r0, 1", "mov sp, r11", "vpop {{d8-d15}}", "pop {{r4-r12, pc}}",
                ".fnend",
            )
        }
    }
}

/// Makes the [`call`] that stored `resume` return `false`. Nothing in between is dropped.
///
/// # Safety
/// That call is still running on this thread.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn abandon(resume: usize) -> ! {
    cfg_select! {
        target_arch = "x86" => {
            naked_asm!(
                "mov esp, [esp+4]", "pop edi", "pop esi", "pop ebx", "pop ebp", "xor eax, eax", "ret",
            )
        }
        target_arch = "x86_64" => {
            naked_asm!(
                "mov rsp, rdi", "pop r15", "pop r14", "pop r13", "pop r12", "pop rbx", "pop rbp",
                "xor eax, eax", "ret",
            )
        }
        target_arch = "aarch64" => {
            naked_asm!(
                "mov sp, x0",
                "ldp x19, x20, [sp, 16]", "ldp x21, x22, [sp, 32]", "ldp x23, x24, [sp, 48]",
                "ldp x25, x26, [sp, 64]", "ldp x27, x28, [sp, 80]", "ldp d8, d9, [sp, 96]",
                "ldp d10, d11, [sp, 112]", "ldp d12, d13, [sp, 128]", "ldp d14, d15, [sp, 144]",
                "ldp x29, x30, [sp], 160", "mov x0, 0", "ret",
            )
        }
        target_arch = "arm" => {
            naked_asm!(".fpu vfpv3-d16", "mov sp, r0", "mov r0, 0", "vpop {{d8-d15}}", "pop {{r4-r12, pc}}")
        }
    }
}

/// Calls a signal handler, which may throw. A call through a pointer that may do so would keep this
/// crate from being linked into a program whose panics abort.
///
/// While the handler runs, `info` and `context` lie [`HANDLER_ARGUMENTS_WORD`] words up this frame.
///
/// # Safety
/// `handler` is one, and fit for these arguments.
#[unsafe(naked)]
pub(crate) unsafe extern "C-unwind" fn call_handler(
    number: c_int,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
    handler: usize,
) {
    cfg_select! {
        target_arch = "x86" => {
            naked_asm!(
                ".cfi_startproc",
                "push dword ptr [esp+12]", ".cfi_def_cfa_offset 8",
                "push dword ptr [esp+12]", ".cfi_def_cfa_offset 12",
                "push dword ptr [esp+12]", ".cfi_def_cfa_offset 16",
                "call [esp+28]", "add esp, 12", ".cfi_def_cfa_offset 4", "ret",
                ".cfi_endproc",
            )
        }
        target_arch = "x86_64" => {
            naked_asm!(
                ".cfi_startproc",
                "sub rsp, 24", ".cfi_def_cfa_offset 32", "mov [rsp+8], rsi", "mov [rsp+16], rdx",
                "call rcx", "add rsp, 24", ".cfi_def_cfa_offset 8", "ret",
                ".cfi_endproc",
            )
        }
        target_arch = "aarch64" => {
            naked_asm!(
                ".cfi_startproc",
                "stp x30, x1, [sp, -32]!", ".cfi_def_cfa_offset 32", ".cfi_offset x30, -32",
                "str x2, [sp, 16]", "blr x3",
                "ldr x30, [sp], 32", ".cfi_def_cfa_offset 0", ".cfi_restore x30", "ret",
                ".cfi_endproc",
            )
        }
        target_arch = "arm" => {
            naked_asm!(
                ".fnstart",
                // The high registers make the push four bytes long in Thumb too.
                "push {{r0-r2, r8, r12, lr}}", ".save {{r8, r12, lr}}", ".pad #12", "blx r3",
                "pop {{r0-r2, r8, r12, pc}}",
                ".fnend",
            )
        }
    }
}

/// On x86 they are our own arguments, since a handler may change those that it is given.
pub(crate) const HANDLER_ARGUMENTS_WORD: usize = if cfg!(target_arch = "x86") { 5 } else { 1 };

/// Whether a frame with this marked return address is that of [`call_handler`].
pub(crate) fn is_call_of_handler(pc: usize) -> bool {
    let start = call_handler as *const () as usize;
    let returns_to = cfg_select! {
        target_arch = "aarch64" => { 12 }
        target_arch = "arm" => { if start % 2 == 1 { 6 } else { 8 } }
        _ => { 16 }
    };
    pc == start + returns_to
}

/// Defines a function that calls `$prepare(&mut its first argument)`, and then jumps to the
/// function that this returns. So it leaves no frame in the program's stacks.
macro_rules! frameless {
    ($name:ident, $prepare:path) => {
        #[unsafe(naked)]
        extern "C" fn $name() {
            const _: extern "C" fn(&mut usize) -> usize = $prepare;
            cfg_select! {
                target_arch = "x86" => {
                    std::arch::naked_asm!(
                        ".cfi_startproc",
                        "lea eax, [esp+4]", "sub esp, 12", ".cfi_def_cfa_offset 16",
                        "mov [esp], eax", "call {}",
                        "add esp, 12", ".cfi_def_cfa_offset 4", "jmp eax",
                        ".cfi_endproc",
                        sym $prepare,
                    )
                }
                target_arch = "x86_64" => {
                    std::arch::naked_asm!(
                        ".cfi_startproc",
                        "push rdi", ".cfi_def_cfa_offset 16",
                        "mov rdi, rsp", "call {}",
                        "pop rdi", ".cfi_def_cfa_offset 8", "jmp rax",
                        ".cfi_endproc",
                        sym $prepare,
                    )
                }
                target_arch = "aarch64" => {
                    std::arch::naked_asm!(
                        ".cfi_startproc",
                        // `bti c`, which older assemblers know only by its number.
                        "hint 34",
                        "stp x0, x30, [sp, -16]!", ".cfi_def_cfa_offset 16", ".cfi_offset x30, -8",
                        "mov x0, sp", "bl {}", "mov x16, x0",
                        "ldp x0, x30, [sp], 16", ".cfi_def_cfa_offset 0", ".cfi_restore x30",
                        "br x16",
                        ".cfi_endproc",
                        sym $prepare,
                    )
                }
                target_arch = "arm" => {
                    std::arch::naked_asm!(
                        "push {{r0, lr}}", "mov r0, sp", "bl {}", "mov r12, r0", "pop {{r0, lr}}", "bx r12",
                        sym $prepare,
                    )
                }
            }
        }
    };
}
pub(crate) use frameless;
