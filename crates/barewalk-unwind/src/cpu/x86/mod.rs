//! x86 and x86-64, which share a decoder.

mod backwards;
pub(super) mod decode;
mod details;
mod lower;
mod maps;
mod modrm;
pub(super) mod op;
mod opcode;
mod operands;
mod pdata;
mod pops;
mod reader;

use core::fmt;

use super::{
    Register, WindowsContext,
    context::{Layout, Layouts},
    description::{Alignment, Convention, Cpu, Decoder, Formats, Popping, SignalReturn},
};
use crate::program::Program;

const AX: Register = Register(0);
const BX: Register = Register(3);
const SP: Register = Register(4);
const BP: Register = Register(5);

const ALIGNMENT: Alignment = Alignment { instruction_bytes: 1, function_bytes: 16 };

const DECODER: Decoder = Decoder {
    lead_bytes: 0,
    lower: lower::lower,
    details: details::details,
    call_before: backwards::call_before,
    may_end_code: |tail, _| backwards::may_end_code(tail),
    each_long_jump: backwards::each_long_jump,
    is_literal: |_, _| false,
    settled_condition: |_, _| None,
    look_up: None,
};
pub(super) static DECODER_32: Decoder = DECODER;
pub(super) static DECODER_64: Decoder = Decoder { look_up: Some(pdata::look_up), ..DECODER };

const SYSTEM_V_32: Convention = Convention {
    callee_saved: &[5, 3, 6, 7],
    arguments: &[],
    object_register: None,
    results: &[0, 2],
    system_call_arguments: Some([3, 1, 2, 6]),
    addresses_by_got: true,
    call_alignment_bytes: 16,
    must_align_calls: true,
    reserves_fp: false,
    home_bytes: 0,
    has_red_zone: false,
    has_nop_before_epilogue: false,
    popping: Some(Popping { is_common: false, estimate: pops::on_linux }),
    exit_calls: Some((AX, [1, 252])),
    has_exact_tables: true,
};

pub(super) static X86: Cpu = Cpu {
    name: "x86",
    word_bytes: 4,
    register_names: &["eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi"],
    pc_name: "eip",
    sp: SP,
    fp: BP,
    link: None,
    saves_link_on_top: true,
    mode: None,
    alignment: ALIGNMENT,
    signed_address_bits: &[],
    formats: Formats {
        elf_machine: 3,
        pe_machine: Some(0x14c),
        minidump_processor: 0,
        dwarf_numbers: &[0, 1, 2, 3, 4, 5, 6, 7],
        dwarf_vendor: gimli::Vendor::Default,
        dwarf_vector_granules: None,
        has_pdata: false,
        elf_index_segment: None,
    },
    contexts: Layouts {
        windows: Layout { start_bytes: 156, pc: 7, registers: &[5, 4, 3, 2, 10, 6, 1, 0] },
        linux_signal: Layout { start_bytes: 20, pc: 14, registers: &[11, 10, 9, 8, 7, 6, 5, 4] },
        linux_user: Layout { start_bytes: 0, pc: 12, registers: &[6, 1, 2, 0, 15, 5, 3, 4] },
        windows_whole: WindowsContext {
            bytes: 716,
            flags_at: 0,
            flags: 0x0001_0003,
            control: &[SP, BP],
        },
        is_dispatched_by_pointer: true,
    },
    signal_returns: &[
        // mov eax, 173; int 0x80. Three arguments and a siginfo_t come first.
        SignalReturn { code: b"\xb8\xad\0\0\0\xcd\x80", contexts: &[(0, 140), (5, 140)] },
        // pop eax; mov eax, 119; int 0x80. One argument, then the bare sigcontext, which would lie
        // 20 bytes into a ucontext_t.
        SignalReturn {
            code: b"\x58\xb8\x77\0\0\0\xcd\x80",
            contexts: &[(0, -16), (1, -20), (6, -20)],
        },
    ],
    linux: SYSTEM_V_32,
    windows: Convention {
        object_register: Some(Register(1)),
        must_align_calls: false,
        system_call_arguments: None,
        addresses_by_got: false,
        popping: Some(Popping { is_common: true, estimate: pops::on_windows }),
        exit_calls: None,
        // Only MinGW writes any.
        has_exact_tables: false,
        ..SYSTEM_V_32
    },
};

const SYSTEM_V_64: Convention = Convention {
    callee_saved: &[5, 3, 12, 13, 14, 15],
    arguments: &[7, 6, 2, 1],
    system_call_arguments: Some([7, 6, 2, 10]),
    addresses_by_got: false,
    has_red_zone: true,
    popping: None,
    exit_calls: Some((AX, [60, 231])),
    ..SYSTEM_V_32
};

pub(super) static X86_64: Cpu = Cpu {
    name: "x86_64",
    word_bytes: 8,
    register_names: &[
        "rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12",
        "r13", "r14", "r15",
    ],
    pc_name: "rip",
    sp: SP,
    fp: BP,
    link: None,
    saves_link_on_top: true,
    mode: None,
    alignment: ALIGNMENT,
    signed_address_bits: &[],
    formats: Formats {
        elf_machine: 62,
        pe_machine: Some(0x8664),
        minidump_processor: 9,
        dwarf_numbers: &[0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15],
        dwarf_vendor: gimli::Vendor::Default,
        dwarf_vector_granules: None,
        has_pdata: true,
        elf_index_segment: None,
    },
    contexts: Layouts {
        windows: Layout {
            start_bytes: 120,
            pc: 16,
            registers: &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15],
        },
        linux_signal: Layout {
            start_bytes: 40,
            pc: 16,
            registers: &[13, 14, 12, 11, 15, 10, 9, 8, 0, 1, 2, 3, 4, 5, 6, 7],
        },
        linux_user: Layout {
            start_bytes: 0,
            pc: 16,
            registers: &[10, 11, 12, 5, 19, 4, 13, 14, 9, 8, 7, 6, 3, 2, 1, 0],
        },
        windows_whole: WindowsContext {
            bytes: 1232,
            flags_at: 0x30,
            flags: 0x0010_0003,
            control: &[SP],
        },
        is_dispatched_by_pointer: false,
    },
    signal_returns: &[
        // mov rax, 15; syscall
        SignalReturn { code: b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05", contexts: &[(0, 0), (7, 0)] },
        // mov eax, 15; syscall
        SignalReturn { code: b"\xb8\x0f\0\0\0\x0f\x05", contexts: &[(0, 0), (5, 0)] },
    ],
    linux: SYSTEM_V_64,
    windows: Convention {
        callee_saved: &[5, 3, 6, 7, 12, 13, 14, 15],
        arguments: &[1, 2, 8, 9],
        system_call_arguments: None,
        home_bytes: 32,
        has_nop_before_epilogue: true,
        exit_calls: None,
        ..SYSTEM_V_64
    },
};

pub(super) fn spell(program: &Program, address: u64, out: &mut fmt::Formatter<'_>) -> fmt::Result {
    let decoded = decode::decode_at(program, address);
    decoded.map_or(Ok(()), |decoded| write!(out, "{}", decoded.op.display(program.arch)))
}
