//! 32-bit Arm: A32 and Thumb-2, mixed in one process. An odd code address means Thumb, as it does
//! to the CPU in a return address.

mod a32;
mod backwards;
mod exidx;
mod it_block;
mod lower;
mod op;
mod thumb;
mod vector;

use core::fmt;

use super::{
    Register, WindowsContext,
    context::{Layout, Layouts},
    description::{Alignment, Convention, Cpu, Decoder, Formats, Mode, SignalReturn},
};
use crate::program::Program;

const SP: Register = Register(13);
const LR: Register = Register(14);
/// In an instruction, 15 is the pc. Among a thread's registers it is the status register.
const PC: Register = Register(15);
const CPSR: Register = Register(15);

/// The status register follows the pc.
const IN_ORDER: &[u8] = &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 16];

const AAPCS: Convention = Convention {
    callee_saved: &[11, 4, 5, 6, 7, 8, 9, 10],
    arguments: &[0, 1, 2, 3],
    object_register: None,
    results: &[0, 1],
    system_call_arguments: Some([0, 1, 2, 3]),
    addresses_by_got: false,
    call_alignment_bytes: 8,
    must_align_calls: true,
    reserves_fp: false,
    home_bytes: 0,
    has_red_zone: false,
    has_nop_before_epilogue: false,
    popping: None,
    exit_calls: Some((Register(7), [1, 248])),
    has_exact_tables: true,
};

/// `rt_sigreturn` finds a `siginfo_t` before the context, and `sigreturn` none.
const RT: i16 = 128;

pub(super) static ARM: Cpu = Cpu {
    name: "arm",
    word_bytes: 4,
    register_names: &[
        "r0", "r1", "r2", "r3", "r4", "r5", "r6", "r7", "r8", "r9", "r10", "r11", "r12", "sp",
        "lr", "cpsr",
    ],
    pc_name: "pc",
    sp: SP,
    fp: Register(11),
    link: Some(LR),
    saves_link_on_top: true,
    mode: Some(Mode { status: CPSR, flag: 1 << 5 }),
    signed_address_bits: &[],
    alignment: Alignment { instruction_bytes: 2, function_bytes: 4 },
    formats: Formats {
        elf_machine: 40,
        pe_machine: None,
        minidump_processor: 5,
        dwarf_numbers: &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14],
        dwarf_vendor: gimli::Vendor::Default,
        dwarf_vector_granules: None,
        has_pdata: false,
        elf_index_segment: Some(0x7000_0001),
    },
    contexts: Layouts {
        windows: Layout { start_bytes: 4, pc: 15, registers: IN_ORDER },
        linux_signal: Layout { start_bytes: 32, pc: 15, registers: IN_ORDER },
        linux_user: Layout { start_bytes: 0, pc: 15, registers: IN_ORDER },
        // Breakpad's form, which has no flag for the control registers.
        windows_whole: WindowsContext {
            bytes: 368,
            flags_at: 0,
            flags: 0x4000_0002,
            control: &[SP, LR, CPSR],
        },
        is_dispatched_by_pointer: false,
    },
    // Each sets r7 and calls the kernel, which also puts the call's number into its own A32 `svc`.
    signal_returns: &[
        SignalReturn { code: b"\xad\x70\xa0\xe3\0\0\0\xef", contexts: &[(0, RT), (4, RT)] },
        SignalReturn { code: b"\xad\x70\xa0\xe3\xad\0", contexts: &[(0, RT), (4, RT)] },
        SignalReturn { code: b"\x4f\xf0\xad\x07\0\xdf", contexts: &[(0, RT), (4, RT)] },
        SignalReturn { code: b"\xad\x27\0\xdf", contexts: &[(0, RT), (2, RT)] },
        SignalReturn { code: b"\x77\x70\xa0\xe3\0\0\0\xef", contexts: &[(0, 0), (4, 0)] },
        SignalReturn { code: b"\x77\x70\xa0\xe3\x77\0", contexts: &[(0, 0), (4, 0)] },
        SignalReturn { code: b"\x4f\xf0\x77\x07\0\xdf", contexts: &[(0, 0), (4, 0)] },
        SignalReturn { code: b"\x77\x27\0\xdf", contexts: &[(0, 0), (2, 0)] },
    ],
    linux: AAPCS,
    windows: Convention { exit_calls: None, ..AAPCS },
};

pub(super) static DECODER: Decoder = Decoder {
    lead_bytes: it_block::LEAD_BYTES,
    lower: lower::lower,
    details: lower::details,
    call_before: backwards::call_before,
    may_end_code: backwards::may_end_code,
    each_long_jump: backwards::each_long_jump,
    is_literal: backwards::is_literal,
    settled_condition: it_block::settled_condition,
    look_up: Some(exidx::look_up),
};

fn is_thumb(address: u64) -> bool {
    address & 1 == 1
}

pub(super) fn spell(program: &Program, address: u64, out: &mut fmt::Formatter<'_>) -> fmt::Result {
    let word = program.memory().u32(address & !1).unwrap_or(0);
    match word as u16 {
        _ if !is_thumb(address) => write!(out, ".inst {word:#x}"),
        first if thumb::begins_wide(first) => write!(out, ".inst.w {:#x}", word.rotate_left(16)),
        only => write!(out, ".inst.n {only:#x}"),
    }
}
