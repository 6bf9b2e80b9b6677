use barewalk_unwind::{Arch, Context, Method, Registers};

use crate::made_up::{CODE, MadeUp, STACK};

#[test]
fn each_kernel_trampoline_resumes_from_its_saved_context() {
    let trampolines: [(Arch, &[u8], usize); 4] = [
        (Arch::X86_64, b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05", 0),
        (Arch::X86, b"\xb8\xad\0\0\0\xcd\x80", 140),
        // The frame without a siginfo_t has a bare sigcontext: the ucontext_t would start 16 bytes
        // below `sp`, which is put 32 bytes up here.
        (Arch::X86, b"\x58\xb8\x77\0\0\0\xcd\x80", 16),
        (Arch::Aarch64, b"\x68\x11\x80\xd2\x01\0\0\xd4", 128),
    ];
    for (arch, code, context_offset) in trampolines {
        let mut interrupted = Registers::new(arch, CODE + 0x500);
        // The handler ran on another stack, so the stack pointer falls.
        interrupted.set(arch.sp(), STACK - 0x10_0000);
        let sp = if context_offset == 16 { STACK + 32 } else { STACK };
        let mut program =
            MadeUp::new(arch, CODE, &[0; 200]).with(CODE, code).with_register(arch.sp(), sp);
        Context::LinuxSignal.write(&interrupted, &mut program.stack[context_offset..]);
        assert_eq!(program.callers(), [(CODE + 0x500, Method::Signal, false)], "{code:x?}");
    }
}

#[test]
fn a_signal_frame_that_leads_to_itself_ends() {
    let mut program =
        MadeUp::new(Arch::X86_64, CODE, &[0; 200]).with(CODE, b"\xb8\x0f\0\0\0\x0f\x05");
    Context::LinuxSignal.write(&program.registers, &mut program.stack);
    assert_eq!(program.walk().1, barewalk_unwind::End::Limit);
}
