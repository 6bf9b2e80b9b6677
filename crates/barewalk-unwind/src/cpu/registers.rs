use super::Arch;

/// A general register, numbered as in the CPU's instruction encoding. On AArch64, 31 is `sp`.
/// On 32-bit Arm, 15 is the status register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Register(pub u8);

pub(crate) const MAX_REGISTERS: usize = 32;

/// Bit `n` stands for `Register(n)`.
pub(crate) type RegisterSet = u32;

/// A thread's program counter, and those of its general registers that are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Registers {
    arch: Arch,
    pc: u64,
    known: RegisterSet,
    values: [u64; MAX_REGISTERS],
}

impl Registers {
    /// Registers of which only the program counter is known. On 32-bit Arm, an odd one means Thumb.
    pub const fn new(arch: Arch, pc: u64) -> Self {
        Self { arch, pc: arch.wrap(pc), known: 0, values: [0; MAX_REGISTERS] }
    }

    /// The CPU that they belong to.
    pub const fn arch(&self) -> Arch {
        self.arch
    }

    /// The program counter, without a Thumb bit.
    pub const fn pc(&self) -> u64 {
        self.arch.unmarked(self.pc)
    }

    /// The program counter as [`Registers::new`] takes it.
    pub const fn marked_pc(&self) -> u64 {
        self.pc
    }

    /// Moves the program counter, to an address as [`Registers::new`] takes it.
    pub const fn set_pc(&mut self, pc: u64) {
        self.pc = self.arch.wrap(pc);
    }

    /// The stack pointer, if known.
    pub fn sp(&self) -> Option<u64> {
        self.get(self.arch.sp())
    }

    /// A register's value, if known.
    pub fn get(&self, register: Register) -> Option<u64> {
        let value = self.values.get(usize::from(register.0))?;
        (self.known >> register.0 & 1 == 1).then_some(*value)
    }

    /// Records a register's value. Registers that the CPU lacks are ignored.
    pub fn set(&mut self, register: Register, value: u64) {
        let index = usize::from(register.0);
        if index < self.arch.register_names().len() {
            self.values[index] = self.arch.wrap(value);
            self.known |= 1 << index;
        }
    }

    pub(crate) fn forget(&mut self, register: Register) {
        if let Some(value) = self.values.get_mut(usize::from(register.0)) {
            *value = 0;
            self.known &= !(1 << register.0);
        }
    }

    /// The program counter and each known register, with their names.
    pub fn named(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let general = (0..).zip(self.arch.register_names());
        let known = general.filter_map(|(index, name)| Some((*name, self.get(Register(index))?)));
        core::iter::once((self.arch.pc_name(), self.pc())).chain(known)
    }
}
