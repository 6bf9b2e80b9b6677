//! CPUs, their registers, and where operating systems save them.

mod context;
mod registers;

pub use context::Context;
pub use registers::{Register, Registers};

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
    /// The name that reports use.
    pub const fn name(self) -> &'static str {
        match self {
            Self::X86 => "x86",
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
        }
    }

    /// The size of an address.
    pub const fn word_bytes(self) -> u64 {
        match self {
            Self::X86 => 4,
            Self::X86_64 | Self::Aarch64 => 8,
        }
    }

    /// The stack pointer.
    pub const fn sp(self) -> Register {
        match self {
            Self::X86 | Self::X86_64 => Register(4),
            Self::Aarch64 => Register(31),
        }
    }

    /// The conventional frame pointer.
    pub const fn fp(self) -> Register {
        match self {
            Self::X86 | Self::X86_64 => Register(5),
            Self::Aarch64 => Register(29),
        }
    }

    /// The general registers' names, indexed by [`Register`].
    pub const fn register_names(self) -> &'static [&'static str] {
        match self {
            Self::X86 => &["eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi"],
            Self::X86_64 => &[
                "rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11",
                "r12", "r13", "r14", "r15",
            ],
            Self::Aarch64 => &[
                "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12",
                "x13", "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21", "x22", "x23", "x24",
                "x25", "x26", "x27", "x28", "fp", "lr", "sp",
            ],
        }
    }

    /// The program counter's name.
    pub const fn pc_name(self) -> &'static str {
        match self {
            Self::X86 => "eip",
            Self::X86_64 => "rip",
            Self::Aarch64 => "pc",
        }
    }

    /// The registers that a function hands back to its caller unchanged, besides the stack pointer.
    pub(crate) const fn callee_saved(self, os: Os) -> &'static [u8] {
        match (self, os) {
            (Self::X86, _) => &[5, 3, 6, 7],
            (Self::X86_64, Os::Linux) => &[5, 3, 12, 13, 14, 15],
            (Self::X86_64, Os::Windows) => &[5, 3, 6, 7, 12, 13, 14, 15],
            (Self::Aarch64, _) => &[29, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28],
        }
    }

    /// Cuts the result of address arithmetic to this CPU's word.
    pub(crate) const fn wrap(self, value: u64) -> u64 {
        match self {
            Self::X86 => value as u32 as u64,
            Self::X86_64 | Self::Aarch64 => value,
        }
    }
}
