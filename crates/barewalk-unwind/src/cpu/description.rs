//! All that the walker knows of a CPU. Each CPU's folder fills in a [`Cpu`] and a [`Decoder`].

use core::ops::Range;

use super::{Register, context::Layouts};
use crate::{
    Arch, Os, Registers, Rule,
    call_site::Site,
    flow::Details,
    instruction::{Condition, Effects, Instruction},
    position::Pc,
    program::Program,
};

pub(crate) struct Cpu {
    /// The name that reports use.
    pub(crate) name: &'static str,
    pub(crate) word_bytes: u64,
    /// Indexed by [`Register`].
    pub(crate) register_names: &'static [&'static str],
    pub(crate) pc_name: &'static str,
    pub(crate) sp: Register,
    pub(crate) fp: Register,
    /// Where a call leaves its return address. With `None` it is pushed.
    pub(crate) link: Option<Register>,
    /// Whether a function that saves its link register nearly always puts it at its frame's top.
    pub(crate) saves_link_on_top: bool,
    /// `None` where there is one instruction set.
    pub(crate) mode: Option<Mode>,
    pub(crate) alignment: Alignment,
    /// The widths that a code address may have under its signature, widest first.
    pub(crate) signed_address_bits: &'static [u32],
    pub(crate) formats: Formats,
    pub(crate) contexts: Layouts,
    pub(crate) signal_returns: &'static [SignalReturn],
    pub(crate) linux: Convention,
    pub(crate) windows: Convention,
}

/// How a CPU tells its second instruction set from its first. Within the walker, a code address in
/// the second is *marked*: it is odd, as the CPU's own return addresses are.
pub(crate) struct Mode {
    /// The register, and its bit, that say which one a thread is running.
    pub(crate) status: Register,
    pub(crate) flag: u64,
}

pub(crate) struct Alignment {
    /// Every instruction's address is a multiple of this.
    pub(crate) instruction_bytes: u64,
    /// Optimising compilers start a function at a multiple of this.
    pub(crate) function_bytes: u64,
}

impl Cpu {
    pub(crate) const fn convention(&self, os: Os) -> &Convention {
        match os {
            Os::Linux => &self.linux,
            Os::Windows => &self.windows,
        }
    }

    /// The part of a code address that only marks its [`Mode`].
    pub(crate) const fn mark_of(&self, address: u64) -> u64 {
        address & self.mode.is_some() as u64
    }

    pub(crate) const fn unmarked(&self, address: u64) -> u64 {
        address - self.mark_of(address)
    }

    pub(crate) const fn is_function_aligned(&self, address: u64) -> bool {
        self.unmarked(address) & (self.alignment.function_bytes - 1) == 0
    }

    /// Cuts the result of address arithmetic to a word.
    pub(crate) const fn wrap(&self, value: u64) -> u64 {
        if self.word_bytes == 4 { value as u32 as u64 } else { value }
    }
}

/// How files and unwind tables speak of the CPU.
pub(crate) struct Formats {
    pub(crate) elf_machine: u16,
    pub(crate) pe_machine: Option<u16>,
    pub(crate) minidump_processor: u16,
    /// Indexed by [`Register`].
    pub(crate) dwarf_numbers: &'static [u8],
    pub(crate) dwarf_vendor: gimli::Vendor,
    /// The register that holds the length of a scalable vector, in units of 8 bytes.
    pub(crate) dwarf_vector_granules: Option<u16>,
    /// Without it, a PE module may have MinGW's `.eh_frame`.
    pub(crate) has_pdata: bool,
    /// The type of the ELF segment with the CPU's own kind of table, which holds only at calls.
    pub(crate) elf_index_segment: Option<u32>,
}

type LookUp = fn(&Program, u64, &Range<u64>, Pc) -> Option<Rule>;

/// The code through which a Linux signal handler returns, which the kernel's ABI fixes.
pub(crate) struct SignalReturn {
    pub(crate) code: &'static [u8],
    /// Where each instruction starts, and how far the `ucontext_t` then lies above `sp`.
    pub(crate) contexts: &'static [(u8, i16)],
}

/// One system's calling convention.
pub(crate) struct Convention {
    /// What a function hands back unchanged besides the stack pointer, the frame pointer first.
    pub(crate) callee_saved: &'static [u8],
    /// The registers of the first four arguments. Without any, all are on the stack.
    pub(crate) arguments: &'static [u8],
    /// Where a method gets `this`, if that is not as its first argument.
    pub(crate) object_register: Option<Register>,
    /// Those in which a function may return a pointer.
    pub(crate) results: &'static [u8],
    /// The registers of a system call's first arguments.
    pub(crate) system_call_arguments: Option<[u8; 4]>,
    /// Whether position-independent code addresses its data from a register that points at the GOT.
    pub(crate) addresses_by_got: bool,
    /// The stack pointer is a multiple of this at each call.
    pub(crate) call_alignment_bytes: i64,
    /// False where only some compilers keep to that.
    pub(crate) must_align_calls: bool,
    /// Whether the frame pointer's register may hold nothing but a frame record's address.
    pub(crate) reserves_fp: bool,
    /// How much of its caller's frame a function may save registers in.
    pub(crate) home_bytes: i64,
    /// Whether a function may keep data below the stack pointer.
    pub(crate) has_red_zone: bool,
    /// Whether one nop may stand between a call and its function's epilogue.
    pub(crate) has_nop_before_epilogue: bool,
    /// `None` where no callee removes its arguments.
    pub(crate) popping: Option<Popping>,
    /// The register that selects a system call, and the numbers that end the thread.
    pub(crate) exit_calls: Option<(Register, [u64; 2])>,
    /// Whether unwind tables are right at every instruction, and not just at calls.
    pub(crate) has_exact_tables: bool,
}

/// For conventions in which a callee may remove its arguments from the stack.
pub(crate) struct Popping {
    /// Whether many callees do.
    pub(crate) is_common: bool,
    /// What an unknown callee pops: the likeliest amount, and the next likeliest.
    pub(crate) estimate: fn(&Program, UnknownCall) -> [u16; 2],
}

#[derive(Clone, Copy)]
pub(crate) struct UnknownCall {
    pub(crate) return_address: u64,
    /// What was seen to be pushed for it.
    pub(crate) argument_bytes: u16,
    /// Whether the path began after an earlier call, and so saw every push.
    pub(crate) saw_all_pushes: bool,
}

/// Reads one CPU's code. It is no part of `Cpu`, so that a program which walks only itself links
/// only its own.
pub struct Decoder {
    /// So many bytes before an instruction can change its meaning.
    pub(crate) lead_bytes: usize,
    /// Lowers the instruction at an address, given its lead and the bytes from there on.
    pub(crate) lower: fn(&Program, u64, &[u8], &mut Effects) -> Option<Instruction>,
    /// What the instruction at the start of some bytes touches, given its address.
    pub(crate) details: fn(Arch, &[u8], u64) -> Option<Details>,
    /// What stands before an address in executable memory.
    pub(crate) call_before: fn(&Program, u64) -> Site,
    /// Whether the bytes before an address may end in padding, or in an instruction that does not run on.
    pub(crate) may_end_code: fn(&Tail, u64) -> bool,
    /// Finds the long jumps in some bytes at an address that land in a range, and gives each
    /// one's address and target.
    pub(crate) each_long_jump: EachJump,
    /// Whether an address among the code holds a constant.
    pub(crate) is_literal: fn(&Program, u64) -> bool,
    /// A condition that holds in an interrupted thread, and on which its frame depends.
    pub(crate) settled_condition: fn(&Program, &Registers) -> Option<Condition>,
    /// Looks in the CPU's own kind of table, given the module's base.
    pub(crate) look_up: Option<LookUp>,
}

/// The bytes before an address.
pub(crate) type Tail = [u8; 6];
type EachJump = fn(&[u8], u64, &Range<u64>, &mut dyn FnMut(u64, u64));
