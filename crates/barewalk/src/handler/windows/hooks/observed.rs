//! A SIGABRT handler that shows its caller's registers to [`observe`], and then jumps to the handler
//! which that returns. So it is no frame of the report, nor in the way of a `longjmp`.

use std::arch::naked_asm;

use super::abort::observe;

cfg_select! {
    target_arch = "x86" => {
        /// The registers that [`observed`] stores below the return address, lowest address first.
        pub(super) const PRESERVED: &[u8] = &[3, 5, 6, 7];

        #[unsafe(naked)]
        pub(super) extern "C" fn observed<const RUNTIME: usize>(_signal: i32) {
            naked_asm!(
                "push edi", "push esi", "push ebp", "push ebx", "push esp", "push {runtime}",
                "call {observe}", "add esp, 24", "jmp eax",
                runtime = const RUNTIME, observe = sym observe,
            )
        }
    }
    _ => {
        /// The registers that [`observed`] stores below the return address, lowest address first.
        pub(super) const PRESERVED: &[u8] = &[3, 5, 6, 7, 12, 13, 14, 15];

        #[unsafe(naked)]
        pub(super) extern "C" fn observed<const RUNTIME: usize>(_signal: i32) {
            naked_asm!(
                ".seh_proc {this}",
                ".irp register, r15, r14, r13, r12, rdi, rsi, rbp, rbx",
                r"push \register", r".seh_pushreg \register",
                ".endr",
                "sub rsp, 40", ".seh_stackalloc 40", ".seh_endprologue",
                "mov ebx, ecx", "mov ecx, {runtime}", "lea rdx, [rsp + 40]", "call {observe}",
                "mov ecx, ebx", "add rsp, 40",
                ".irp register, rbx, rbp, rsi, rdi, r12, r13, r14, r15", r"pop \register", ".endr",
                // The prefix marks a jump that ends an epilogue.
                ".byte 0x48", "jmp rax",
                ".seh_endproc",
                this = sym observed::<RUNTIME>, runtime = const RUNTIME,
                observe = sym observe,
            )
        }
    }
}
