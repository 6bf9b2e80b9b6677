//! AArch64.

mod details;
mod lower;

use core::{fmt, ops::Range};

use super::{
    Register, WindowsContext,
    context::{Layout, Layouts},
    description::{Alignment, Convention, Cpu, Decoder, Formats, SignalReturn},
    word::Word,
};
use crate::{
    call_site::{Callee, Site},
    instruction::{Operand, Transfer},
    program::Program,
};

const FP: Register = Register(29);
const LR: Register = Register(30);
const SP: Register = Register(31);

const IN_ORDER: &[u8] = &[
    0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25,
    26, 27, 28, 29, 30, 31,
];

const AAPCS64: Convention = Convention {
    callee_saved: &[29, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28],
    arguments: &[0, 1, 2, 3],
    object_register: None,
    results: &[0, 1],
    system_call_arguments: Some([0, 1, 2, 3]),
    addresses_by_got: false,
    call_alignment_bytes: 16,
    home_bytes: 0,
    has_red_zone: false,
    has_nop_before_epilogue: false,
    popping: None,
    exit_calls: Some((Register(8), [93, 94])),
    has_exact_tables: true,
    must_align_calls: true,
    reserves_fp: true,
};

pub(super) static AARCH64: Cpu = Cpu {
    name: "aarch64",
    word_bytes: 8,
    register_names: &[
        "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13",
        "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26",
        "x27", "x28", "fp", "lr", "sp",
    ],
    pc_name: "pc",
    sp: SP,
    fp: FP,
    link: Some(LR),
    saves_link_on_top: false,
    mode: None,
    alignment: Alignment { instruction_bytes: 4, function_bytes: 16 },
    // The sizes of user address space that kernels are built with. No register records which.
    signed_address_bits: &[52, 48, 47, 42, 39],
    formats: Formats {
        elf_machine: 183,
        pe_machine: Some(0xaa64),
        minidump_processor: 12,
        dwarf_numbers: IN_ORDER,
        dwarf_vendor: gimli::Vendor::AArch64,
        dwarf_vector_granules: Some(46),
        has_pdata: false,
        elf_index_segment: None,
    },
    contexts: Layouts {
        windows: Layout { start_bytes: 8, pc: 32, registers: IN_ORDER },
        linux_signal: Layout { start_bytes: 184, pc: 32, registers: IN_ORDER },
        linux_user: Layout { start_bytes: 0, pc: 32, registers: IN_ORDER },
        windows_whole: WindowsContext {
            bytes: 912,
            flags_at: 0,
            flags: 0x0040_0003,
            control: &[SP, FP, LR],
        },
        is_dispatched_by_pointer: false,
    },
    signal_returns: &[
        // mov x8, #139; svc #0. A siginfo_t comes first.
        SignalReturn { code: b"\x68\x11\x80\xd2\x01\0\0\xd4", contexts: &[(0, 128), (4, 128)] },
    ],
    linux: AAPCS64,
    windows: Convention { exit_calls: None, ..AAPCS64 },
};

pub(super) static DECODER: Decoder = Decoder {
    lead_bytes: 0,
    lower: lower::lower,
    details: |_, bytes, _| details::details(bytes),
    call_before,
    may_end_code: |&[_, _, last @ ..], _| {
        let (condition, transfer) = Word(u32::from_le_bytes(last)).transfer(0);
        condition.is_none() && transfer != Transfer::Next
    },
    each_long_jump,
    is_literal: |_, _| false,
    settled_condition: |_, _| None,
    look_up: None,
};

fn call_before(program: &Program, return_address: u64) -> Site {
    let call = return_address.wrapping_sub(4);
    match program.memory().u32(call).map(|word| Word(word).transfer(call).1) {
        _ if !call.is_multiple_of(4) => Site::NoCall,
        None => Site::Unreadable,
        Some(Transfer::Call(Operand::Constant(entry))) => {
            Site::Call(Callee { entry: entry as u64, pointer: None })
        }
        Some(Transfer::Call(_)) => Site::IndirectCall,
        Some(_) => Site::NoCall,
    }
}

fn each_long_jump(
    bytes: &[u8],
    address: u64,
    targets: &Range<u64>,
    found: &mut dyn FnMut(u64, u64),
) {
    for (index, &word) in bytes.as_chunks().0.iter().enumerate() {
        let source = address.wrapping_add(4 * index as u64);
        if let (_, Transfer::Jump(Operand::Constant(target))) =
            Word(u32::from_le_bytes(word)).transfer(source)
            && targets.contains(&(target as u64))
        {
            found(source, target as u64);
        }
    }
}

pub(super) fn spell(program: &Program, address: u64, out: &mut fmt::Formatter<'_>) -> fmt::Result {
    write!(out, ".inst {:#x}", program.memory().u32(address).unwrap_or(0))
}
