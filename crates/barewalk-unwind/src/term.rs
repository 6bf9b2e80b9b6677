//! A value in terms of one register and the memory behind it.

use core::fmt;

use crate::{Arch, Register, Registers, program::Program};

/// `base + offset`, `[base + first] + offset` or `[[base + first] + second] + offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Term {
    /// The register's number plus one, so that zeroed memory is [`Term::UNKNOWN`].
    base: u8,
    loads: u8,
    second: i16,
    first: i32,
    offset: i32,
}

impl Term {
    /// A value that cannot be worked out.
    pub const UNKNOWN: Self = Self { base: 0, loads: 0, second: 0, first: 0, offset: 0 };
    /// Bases from here on name no register, but a stack pointer that moved by an unknown amount.
    const FIRST_ANONYMOUS: u8 = 64;

    /// A register's own value.
    pub const fn of(register: Register) -> Self {
        Self { base: register.0 + 1, ..Self::UNKNOWN }
    }

    pub(crate) const fn anonymous(serial: u8) -> Self {
        Self { base: Self::FIRST_ANONYMOUS + serial % 128, ..Self::UNKNOWN }
    }

    /// This value, moved by a constant.
    pub fn plus(self, bytes: i64) -> Self {
        let sum = i64::from(self.offset).checked_add(bytes).and_then(|sum| sum.try_into().ok());
        match sum {
            Some(offset) if self.base != 0 => Self { offset, ..self },
            _ => Self::UNKNOWN,
        }
    }

    /// The word at this address.
    #[inline(never)]
    pub fn load(self) -> Self {
        match (self.loads, i16::try_from(self.offset)) {
            _ if self.base == 0 => Self::UNKNOWN,
            (0, _) => Self { loads: 1, first: self.offset, offset: 0, ..self },
            (1, Ok(second)) => Self { loads: 2, second, offset: 0, ..self },
            _ => Self::UNKNOWN,
        }
    }

    /// The address that this value is loaded from, if it is a plain load.
    pub fn slot(self) -> Option<Self> {
        match (self.loads, self.offset) {
            (1, 0) => Some(Self { loads: 0, first: 0, offset: self.first, ..self }),
            (2, 0) => Some(Self { loads: 1, second: 0, offset: self.second.into(), ..self }),
            _ => None,
        }
    }

    /// The register that the value is worked out from.
    pub fn register(self) -> Option<Register> {
        (1..Self::FIRST_ANONYMOUS).contains(&self.base).then(|| Register(self.base - 1))
    }

    pub(crate) fn is_loaded(self) -> bool {
        self.loads != 0
    }

    pub(crate) fn offset(self) -> i64 {
        self.offset.into()
    }

    /// `self - other`, where the two differ by a constant.
    pub(crate) fn minus(self, other: Self) -> Option<i64> {
        let alike = self.base != 0 && Self { offset: other.offset, ..self } == other;
        alike.then(|| self.offset() - other.offset())
    }

    #[inline(never)]
    pub(crate) fn evaluate(self, program: &Program, registers: &Registers) -> Result<u64, Lack> {
        let add = |value: u64, bytes: i64| program.arch.wrap(value.wrapping_add_signed(bytes));
        let mut value =
            self.register().and_then(|base| registers.get(base)).ok_or(Lack::Register)?;
        for bytes in [self.first.into(), self.second.into()].into_iter().take(self.loads.into()) {
            value = program.word(add(value, bytes)).ok_or(Lack::Memory)?;
        }
        Ok(add(value, self.offset()))
    }

    pub(crate) fn display(self, arch: Arch) -> impl fmt::Display {
        fmt::from_fn(move |out| {
            let name =
                self.register().and_then(|base| arch.register_names().get(usize::from(base.0)));
            let Some(name) = name else { return out.write_str("unknown") };
            let (first, second) = (signed(self.first.into()), signed(self.second.into()));
            match self.loads {
                0 => write!(out, "{name}"),
                1 => write!(out, "[{name}{first}]"),
                _ => write!(out, "[[{name}{first}]{second}]"),
            }?;
            write!(out, "{}", signed(self.offset()))
        })
    }
}

/// What an evaluation needed and did not have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lack {
    Register,
    Memory,
}

/// An offset as `+0x10` or `-0x10`, and nothing for zero.
pub(crate) fn signed(offset: i64) -> impl fmt::Display {
    fmt::from_fn(move |out| match offset {
        0 => Ok(()),
        1.. => write!(out, "+{offset:#x}"),
        _ => write!(out, "-{:#x}", offset.unsigned_abs()),
    })
}
