use super::{Arch, Register, Registers, description::Mode};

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

/// One CPU's form of each [`Context`].
pub(crate) struct Layouts {
    pub(super) windows: Layout,
    pub(super) linux_signal: Layout,
    pub(super) linux_user: Layout,
    pub(super) windows_whole: WindowsContext,
    /// Whether Windows enters its exception dispatcher with pointers to the exception's record and
    /// its `CONTEXT` on the stack. Otherwise the `CONTEXT` itself is there.
    pub(crate) is_dispatched_by_pointer: bool,
}

/// Positions count in words from `start_bytes`.
pub(super) struct Layout {
    pub(super) start_bytes: usize,
    pub(super) pc: u8,
    /// Indexed by [`Register`].
    pub(super) registers: &'static [u8],
}

/// What a `CONTEXT` holds besides registers.
#[derive(Clone, Copy, Debug)]
pub struct WindowsContext {
    /// Its size.
    pub bytes: usize,
    /// The offset of `ContextFlags`.
    pub flags_at: usize,
    /// The flags of one that holds this CPU's control and integer registers.
    pub flags: u32,
    /// The registers that count as control registers.
    pub control: &'static [Register],
}

impl WindowsContext {
    /// That of `arch`.
    pub const fn of(arch: Arch) -> &'static Self {
        &arch.cpu().contexts.windows_whole
    }
}

impl Context {
    /// No layout keeps a general register beyond this many bytes.
    pub const MAX_BYTES: usize = 448;

    const fn layout(self, arch: Arch) -> &'static Layout {
        let layouts = &arch.cpu().contexts;
        match self {
            Self::Windows => &layouts.windows,
            Self::LinuxSignal => &layouts.linux_signal,
            Self::LinuxUser => &layouts.linux_user,
        }
    }

    /// How many bytes into the structure `register` lies.
    pub(crate) fn offset_of(self, arch: Arch, register: Register) -> Option<u64> {
        let layout = self.layout(arch);
        Some(layout.span(arch, *layout.registers.get(usize::from(register.0))?).start as u64)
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
        if let Some(Mode { status, flag }) = arch.cpu().mode {
            registers.set_pc(registers.pc() | u64::from(registers.get(status)? & flag != 0));
        }
        Some(registers)
    }

    /// Stores the known registers that fit in `bytes`, and leaves the other fields alone.
    pub fn write(self, registers: &Registers, bytes: &mut [u8]) {
        let arch = registers.arch();
        let (layout, mut registers) = (self.layout(arch), *registers);
        if let Some(Mode { status, flag }) = arch.cpu().mode {
            // Zero would say that the instruction set is unknown.
            const USER_MODE: u64 = 0x10;
            let others = registers.get(status).unwrap_or(USER_MODE) & !flag;
            registers.set(status, others | (flag * arch.cpu().mark_of(registers.marked_pc())));
        }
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
