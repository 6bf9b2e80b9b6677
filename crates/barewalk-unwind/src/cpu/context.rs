use super::{Arch, Register, Registers};

/// A structure in which an operating system saves a thread's registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Context {
    /// Windows' `CONTEXT`, which minidumps use for every system.
    Windows,
    /// Linux's `ucontext_t`, as a signal handler receives it.
    LinuxSignal,
    /// Linux's `user_regs_struct`, as ptrace and a core's `NT_PRSTATUS` hold it.
    LinuxUser,
}

/// Positions count in words from `start_bytes`.
struct Layout {
    start_bytes: usize,
    pc: u8,
    registers: &'static [u8],
}

const AARCH64_IN_ORDER: &[u8] = &[
    0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25,
    26, 27, 28, 29, 30, 31,
];

impl Context {
    /// No layout keeps a general register beyond this many bytes.
    pub const MAX_BYTES: usize = 448;

    const fn layout(self, arch: Arch) -> Layout {
        let (start_bytes, pc, registers): (usize, u8, &[u8]) = match (self, arch) {
            (Self::Windows, Arch::X86) => (156, 7, &[5, 4, 3, 2, 10, 6, 1, 0]),
            (Self::Windows, Arch::X86_64) => {
                (120, 16, &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15])
            }
            (Self::Windows, Arch::Aarch64) => (8, 32, AARCH64_IN_ORDER),
            (Self::LinuxSignal, Arch::X86) => (20, 14, &[11, 10, 9, 8, 7, 6, 5, 4]),
            (Self::LinuxSignal, Arch::X86_64) => {
                (40, 16, &[13, 14, 12, 11, 15, 10, 9, 8, 0, 1, 2, 3, 4, 5, 6, 7])
            }
            (Self::LinuxSignal, Arch::Aarch64) => (184, 32, AARCH64_IN_ORDER),
            (Self::LinuxUser, Arch::X86) => (0, 12, &[6, 1, 2, 0, 15, 5, 3, 4]),
            (Self::LinuxUser, Arch::X86_64) => {
                (0, 16, &[10, 11, 12, 5, 19, 4, 13, 14, 9, 8, 7, 6, 3, 2, 1, 0])
            }
            (Self::LinuxUser, Arch::Aarch64) => (0, 32, AARCH64_IN_ORDER),
        };
        Layout { start_bytes, pc, registers }
    }

    /// Reads the registers from the structure's bytes; `None` if they are too few.
    pub fn read(self, arch: Arch, bytes: &[u8]) -> Option<Registers> {
        let layout = self.layout(arch);
        let word = |position: u8| -> Option<u64> {
            let source = bytes.get(layout.span(arch, position))?;
            let mut value = [0; 8];
            value[..source.len()].copy_from_slice(source);
            Some(u64::from_le_bytes(value))
        };
        let mut registers = Registers::new(arch, word(layout.pc)?);
        for (index, &position) in (0..).zip(layout.registers) {
            registers.set(Register(index), word(position)?);
        }
        Some(registers)
    }

    /// Stores the known registers that fit in `bytes`, and leaves the other fields alone.
    pub fn write(self, registers: &Registers, bytes: &mut [u8]) {
        let arch = registers.arch();
        let layout = self.layout(arch);
        let general = (0..).zip(layout.registers);
        let known = general.filter_map(|(index, &at)| Some((at, registers.get(Register(index))?)));
        for (position, value) in known.chain([(layout.pc, registers.pc())]) {
            if let Some(field) = bytes.get_mut(layout.span(arch, position)) {
                field.copy_from_slice(&value.to_le_bytes()[..field.len()]);
            }
        }
    }
}

impl Layout {
    fn span(&self, arch: Arch, position: u8) -> core::ops::Range<usize> {
        let word_bytes = arch.word_bytes() as usize;
        let start = self.start_bytes + usize::from(position) * word_bytes;
        start..start + word_bytes
    }
}
