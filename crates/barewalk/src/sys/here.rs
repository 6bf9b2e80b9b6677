//! The running thread's own registers.

use std::arch::asm;

use barewalk_unwind::{Arch, Decoder, Register, Registers};

pub(crate) const ARCH: Arch = cfg_select! {
    target_arch = "x86" => { Arch::X86 }
    target_arch = "x86_64" => { Arch::X86_64 }
    target_arch = "aarch64" => { Arch::Aarch64 }
    target_arch = "arm" => { Arch::Arm }
};
/// As a constant, it leaves the other CPUs' decoders unlinked.
pub(crate) const DECODER: &Decoder = ARCH.decoder();

/// The registers that a callee preserves on some system, in the order in which they are stored.
const STORED: &[u8] = match ARCH {
    Arch::X86 => &[3, 4, 5, 6, 7],
    Arch::X86_64 => &[3, 4, 5, 6, 7, 12, 13, 14, 15],
    Arch::Arm => &[4, 5, 6, 7, 8, 9, 10, 11, 13, 14],
    _ => &[19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31],
};

/// The registers within the calling function, which hold for as long as it has not returned.
#[inline(always)]
pub(crate) fn registers_here() -> Registers {
    Here::new().now().registers()
}

/// The same, in a form that costs a few stores.
pub(crate) struct Here {
    pc: usize,
    values: [usize; STORED.len()],
}

impl Here {
    /// With its mark, if it has one.
    pub(crate) fn pc(&self) -> usize {
        self.pc
    }

    pub(crate) fn sp(&self) -> usize {
        self.values[const { position(ARCH.sp()) }]
    }

    pub(crate) fn fp(&self) -> usize {
        self.values[const { position(ARCH.fp()) }]
    }

    pub(crate) fn registers(&self) -> Registers {
        let mut registers = Registers::new(ARCH, self.pc as u64);
        for (&register, value) in STORED.iter().zip(self.values) {
            registers.set(Register(register), value as u64);
        }
        registers
    }

    #[inline(always)]
    pub(crate) fn new() -> Self {
        Self { pc: 0, values: [0; _] }
    }

    /// In place: a copy's wide reads would have to wait for these narrow writes.
    #[inline(always)]
    pub(crate) fn now(&mut self) -> &Self {
        let values = &mut self.values;
        let pc: usize;
        // SAFETY: each form only stores `STORED.len()` words in `values`.
        unsafe {
            cfg_select! {
                target_arch = "x86" => {
                    asm!(
                        "mov [eax], ebx", "mov [eax+4], esp", "mov [eax+8], ebp", "mov [eax+12], esi",
                        "mov [eax+16], edi", "call {own_address}",
                        own_address = sym return_address,
                        inout("eax") values.as_mut_ptr() => pc,
                    );
                }
                target_arch = "x86_64" => {
                    asm!(
                        "mov [rax], rbx", "mov [rax+8], rsp", "mov [rax+16], rbp", "mov [rax+24], rsi",
                        "mov [rax+32], rdi", "mov [rax+40], r12", "mov [rax+48], r13",
                        "mov [rax+56], r14", "mov [rax+64], r15", "lea rax, [rip]",
                        inout("rax") values.as_mut_ptr() => pc,
                        options(nostack, preserves_flags),
                    );
                }
                target_arch = "arm" => {
                    let (address, ahead): (usize, usize);
                    asm!(
                        "stm r0, {{r4-r11}}", "str sp, [r0, 32]", "str lr, [r0, 36]",
                        "2: mov r1, pc", "adr r0, 2b",
                        inout("r0") values.as_mut_ptr() => address,
                        out("r1") ahead,
                        options(nostack, preserves_flags),
                    );
                    // Thumb reads the pc four bytes ahead, and A32 eight.
                    pc = address | usize::from(ahead - (address & !1) == 4);
                }
                target_arch = "aarch64" => {
                    asm!(
                        "stp x19, x20, [x0]", "stp x21, x22, [x0, 16]", "stp x23, x24, [x0, 32]",
                        "stp x25, x26, [x0, 48]", "stp x27, x28, [x0, 64]", "stp x29, x30, [x0, 80]",
                        "mov x1, sp", "str x1, [x0, 96]", "adr x0, .",
                        inout("x0") values.as_mut_ptr() => pc,
                        out("x1") _,
                        options(nostack, preserves_flags),
                    );
                }
            }
        }
        self.pc = pc;
        self
    }
}

const fn position(register: Register) -> usize {
    let mut index = 0;
    while STORED[index] != register.0 {
        index += 1;
    }
    index
}

/// A saved return address without AArch64's pointer authentication code.
#[inline(always)]
pub(crate) fn without_signature(address: usize) -> usize {
    cfg_select! {
        target_arch = "aarch64" => {
            let mut address = address;
            // SAFETY: `xpaclri` changes only the link register, and is a no-op on older CPUs.
            unsafe { asm!("hint 7", inout("lr") address, options(pure, nomem, nostack, preserves_flags)) };
            address
        }
        _ => { address }
    }
}

/// 32-bit x86 can read its program counter only from a call.
#[cfg(target_arch = "x86")]
#[unsafe(naked)]
extern "C" fn return_address() -> usize {
    std::arch::naked_asm!("mov eax, [esp]", "ret")
}
