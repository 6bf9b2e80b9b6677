//! The list of CPUs. Each has a folder that describes it, and nothing else tells them apart.

mod aarch64;
mod arm;
mod context;
mod description;
mod registers;
mod word;
mod x86;

use core::fmt;

use crate::program::Program;
pub use context::{Context, WindowsContext};
pub use description::Decoder;
pub(crate) use description::{Convention, Cpu, Tail, UnknownCall};
pub(crate) use registers::{MAX_REGISTERS, RegisterSet};
pub use registers::{Register, Registers};

/// The x86 decoder, for its oracles. It may change in any release.
pub mod decoder {
    pub use super::x86::{
        decode::decode,
        op::{Decoded, Op},
    };
    pub use crate::instruction::{Address, Condition, Operand};
}

/// The instruction set of the program being walked, which need not be the host's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Arch {
    /// 32-bit x86.
    X86,
    /// x86-64.
    X86_64,
    /// 64-bit Arm.
    Aarch64,
    /// 32-bit Arm, in A32 or Thumb.
    Arm,
}

/// The operating system of the program being walked, which sets its calling conventions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Os {
    /// Linux, and other systems with the System V ABI.
    Linux,
    /// Windows, or Wine.
    Windows,
}

impl Os {
    /// The name that reports use.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Linux => "linux",
            Self::Windows => "windows",
        }
    }
}

impl Arch {
    /// Every CPU.
    #[doc(hidden)]
    pub const ALL: [Self; 4] = [Self::X86, Self::X86_64, Self::Aarch64, Self::Arm];

    pub(crate) const fn cpu(self) -> &'static Cpu {
        match self {
            Self::X86 => &x86::X86,
            Self::X86_64 => &x86::X86_64,
            Self::Aarch64 => &aarch64::AARCH64,
            Self::Arm => &arm::ARM,
        }
    }

    /// The instruction at `address`, for an explanation. It is no part of [`Cpu`], so that a program
    /// that explains nothing leaves it out.
    pub(crate) fn spell(self, program: &Program, address: u64) -> impl fmt::Display {
        fmt::from_fn(move |out| match self {
            Self::X86 | Self::X86_64 => x86::spell(program, address, out),
            Self::Aarch64 => aarch64::spell(program, address, out),
            Self::Arm => arm::spell(program, address, out),
        })
    }

    /// A program that calls this only in a constant links only that decoder.
    #[doc(hidden)]
    pub const fn decoder(self) -> &'static Decoder {
        match self {
            Self::X86 => &x86::DECODER_32,
            Self::X86_64 => &x86::DECODER_64,
            Self::Aarch64 => &aarch64::DECODER,
            Self::Arm => &arm::DECODER,
        }
    }

    /// A code address without the bit that selects an instruction set.
    #[doc(hidden)]
    pub const fn unmarked(self, address: u64) -> u64 {
        self.cpu().unmarked(address)
    }

    /// The name that reports use.
    pub const fn name(self) -> &'static str {
        self.cpu().name
    }

    /// The size of an address.
    pub const fn word_bytes(self) -> u64 {
        self.cpu().word_bytes
    }

    /// The stack pointer.
    pub const fn sp(self) -> Register {
        self.cpu().sp
    }

    /// The conventional frame pointer.
    pub const fn fp(self) -> Register {
        self.cpu().fp
    }

    /// The general registers' names, indexed by [`Register`].
    pub const fn register_names(self) -> &'static [&'static str] {
        self.cpu().register_names
    }

    /// The program counter's name.
    pub const fn pc_name(self) -> &'static str {
        self.cpu().pc_name
    }

    /// The register in which a call leaves its return address, if it does not push it.
    #[doc(hidden)]
    pub const fn link(self) -> Option<Register> {
        self.cpu().link
    }

    /// Every instruction's address is a multiple of this.
    #[doc(hidden)]
    pub const fn instruction_alignment_bytes(self) -> u64 {
        self.cpu().alignment.instruction_bytes
    }

    /// Its number in a minidump's system information.
    #[doc(hidden)]
    pub const fn minidump_processor(self) -> u16 {
        self.cpu().formats.minidump_processor
    }

    /// The CPU that an ELF header's `e_machine` and word size name.
    #[doc(hidden)]
    pub fn of_elf(machine: u16, word_bytes: u64) -> Option<Self> {
        let is_named =
            |cpu: &Cpu| (cpu.formats.elf_machine, cpu.word_bytes) == (machine, word_bytes);
        Self::ALL.into_iter().find(|arch| is_named(arch.cpu()))
    }

    /// The CPU that a PE header's `Machine` names.
    #[doc(hidden)]
    pub fn of_pe(machine: u16) -> Option<Self> {
        Self::ALL.into_iter().find(|arch| arch.cpu().formats.pe_machine == Some(machine))
    }

    /// Cuts the result of address arithmetic to this CPU's word.
    pub(crate) const fn wrap(self, value: u64) -> u64 {
        self.cpu().wrap(value)
    }
}
