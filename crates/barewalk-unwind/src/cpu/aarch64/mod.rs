//! AArch64.

pub(crate) mod leaf;

use super::{
    Register, WindowsContext,
    context::{Layout, Layouts},
    description::{Convention, Cpu, Formats, InstructionSet, SignalReturn},
};
use crate::{call_site::Site, program::Program};

const FP: Register = Register(29);
const LR: Register = Register(30);
const SP: Register = Register(31);

const IN_ORDER: &[u8] = &[
    0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25,
    26, 27, 28, 29, 30, 31,
];

const AAPCS64: Convention = Convention {
    callee_saved: &[29, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28],
    call_alignment_bytes: 16,
    home_bytes: 0,
    has_red_zone: false,
    has_nop_before_epilogue: false,
    popping: None,
    exit_calls: Some((Register(8), [93, 94])),
    has_exact_tables: true,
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
    // The sizes of user address space that kernels are built with. No register records which.
    signed_address_bits: &[52, 48, 47, 42, 39],
    formats: Formats {
        elf_machine: 183,
        pe_machine: 0xaa64,
        minidump_processor: 12,
        dwarf_numbers: IN_ORDER,
        dwarf_vendor: gimli::Vendor::AArch64,
        pdata: None,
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
    code: InstructionSet {
        alignment_bytes: 4,
        function_alignment_bytes: 4,
        lower: |_, _, _, _| None,
        spell: |_, _, _| Ok(()),
        call_before,
        may_end_code: |_| false,
        each_long_jump: |_, _, _, _| {},
    },
};

fn call_before(program: &Program, return_address: u64) -> Site {
    let call = return_address.wrapping_sub(4);
    match program.memory().u32(call) {
        _ if !call.is_multiple_of(4) => Site::NoCall,
        None => Site::Unreadable,
        // bl
        Some(word) if word >> 26 == 0b10_0101 => {
            let distance = ((word << 6) as i32 >> 4).into();
            Site::Call { target: call.wrapping_add_signed(distance) }
        }
        // blr, and its forms that authenticate the target
        Some(word) if word & 0xfeff_f000 == 0xd63f_0000 => Site::IndirectCall,
        Some(_) => Site::NoCall,
    }
}
