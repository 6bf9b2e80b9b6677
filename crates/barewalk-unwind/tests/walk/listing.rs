//! Machine code, written with its disassembly.
//!
//! A line `010 <name>:` names the offset 0x10 from `CODE`, and goes on from there. Any other line
//! holds bytes, then two spaces or more, then what they mean.

use std::collections::HashMap;

use barewalk_unwind::Arch;

use crate::{
    headers::with_elf_headers,
    made_up::{CODE, MadeUp, STACK},
};

/// Both follow an indirect call, so nothing but their slots tells the true return address from
/// the one that an earlier call left.
pub(crate) const CALLER: u64 = CODE + 0xf04;
pub(crate) const STALE: u64 = CODE + 0xf14;

pub(crate) struct Listing {
    arch: Arch,
    lines: Vec<(u64, Vec<u8>)>,
    labels: HashMap<&'static str, u64>,
}

impl Listing {
    pub(crate) fn new(arch: Arch, text: &'static str) -> Self {
        let (mut lines, mut labels, mut address) = (Vec::new(), HashMap::new(), CODE);
        for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
            if let Some((offset, name)) = line.strip_suffix(">:").and_then(|it| it.split_once(" <"))
            {
                let place = CODE + u64::from_str_radix(offset, 16).unwrap();
                assert!(place >= address, "{name} overlaps the code before it");
                address = place;
                labels.insert(name, place);
            } else {
                let bytes = line.split("  ").next().unwrap().split(' ');
                let bytes = Vec::from_iter(bytes.map(|byte| u8::from_str_radix(byte, 16).unwrap()));
                let end = address + bytes.len() as u64;
                lines.push((address, bytes));
                address = end;
            }
        }
        Self { arch, lines, labels }
    }

    pub(crate) fn at(&self, label: &str) -> u64 {
        *self.labels.get(label).unwrap_or_else(|| panic!("there is no label {label}"))
    }

    /// An ELF module without tables, stopped at `label` with `words` on its stack.
    pub(crate) fn stopped(&self, label: &str, words: &[u64]) -> MadeUp {
        let mut program = with_elf_headers(MadeUp::new(self.arch, self.at(label), words));
        let indirect_call: &[u8] = match self.arch {
            Arch::Aarch64 => {
                // Linkers fill gaps with zeros, which are undefined instructions.
                program = program.with(CODE, &[0; 0x1000]);
                b"\x00\x00\x3f\xd6" // blr x0
            }
            Arch::Arm => {
                program = program.with(CODE, &b"\xfe\xde\xff\xe7".repeat(0x400)); // udf
                b"\x30\xff\x2f\xe1" // blx r0
            }
            _ => b"\xff\xd0", // call eax
        };
        for end in [CALLER, STALE] {
            program = program.with(end - indirect_call.len() as u64, indirect_call);
        }
        self.lines.iter().fold(program, |program, (address, bytes)| program.with(*address, bytes))
    }

    /// The address of the stack's word with this index.
    pub(crate) fn slot(&self, index: u64) -> u64 {
        STACK + index * self.arch.word_bytes()
    }
}
