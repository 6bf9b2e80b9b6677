//! Whether an address lies in a PE export. Exports have no size, and the nearest one is usually
//! not the function at all, so it takes proof: from `.pdata`, or by following the export's code.

use std::{cell::OnceCell, collections::HashSet};

use barewalk_unwind::{
    Arch,
    decoder::{Decoded, Op, decode},
};
use object::{
    Architecture, Object, ObjectSection, SectionKind,
    pe::IMAGE_DIRECTORY_ENTRY_EXCEPTION,
    read::pe::{ExportTarget, ImageNtHeaders, PeFile, SectionTable},
};

const MAX_FOLLOWED_INSTRUCTIONS: usize = 10_000;
const MAX_CHAINED_ENTRIES: usize = 32;
const UNW_FLAG_CHAININFO: u8 = 4;
const RUNTIME_FUNCTION_INDIRECT: u32 = 1;
const CALL: u8 = 0xe8;
const JUMP: u8 = 0xe9;
const SHORT_BRANCH_BYTES: u8 = 2;

/// What a PE file shows of where its functions are.
pub(super) struct Functions<'a> {
    /// Each named export's offset and name.
    pub(super) exports: Vec<(u64, &'a str)>,
    bytes: &'a [u8],
    sections: SectionTable<'a>,
    code: Vec<(u64, &'a [u8])>,
    pdata: &'a [[u8; 12]],
    architecture: Architecture,
    linked_base: u64,
    exported: Vec<u64>,
    referenced: OnceCell<References>,
}

/// Every function is reached somehow, so these hold every function's start, and more besides.
struct References {
    called_or_pointed_to: HashSet<u64>,
    jumped_to: HashSet<u64>,
}

fn word(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

impl<'a> Functions<'a> {
    pub(super) fn of(file: &object::File<'a>) -> Option<Self> {
        match file {
            object::File::Pe32(pe) => Some(Self::new(pe)),
            object::File::Pe64(pe) => Some(Self::new(pe)),
            _ => None,
        }
    }

    fn new<Pe: ImageNtHeaders>(pe: &PeFile<'a, Pe>) -> Self {
        let (bytes, sections, linked_base) =
            (pe.data(), pe.section_table(), pe.relative_address_base());
        let table = pe.export_table().ok().flatten().and_then(|table| table.exports().ok());
        let (mut exports, mut exported) = (Vec::new(), Vec::new());
        for export in table.unwrap_or_default() {
            let ExportTarget::Address(start) = export.target else { continue };
            exported.push(start.into());
            exports.extend(
                export.name.and_then(|name| Some((start.into(), str::from_utf8(name).ok()?))),
            );
        }
        let directory = pe.data_directory(IMAGE_DIRECTORY_ENTRY_EXCEPTION);
        let pdata = directory.and_then(|directory| directory.data(bytes, &sections).ok());
        let architecture = pe.architecture();
        let pdata = pdata
            .filter(|_| architecture == Architecture::X86_64)
            .unwrap_or_default()
            .as_chunks()
            .0;
        let code = pe.sections().filter(|section| section.kind() == SectionKind::Text);
        let code = code
            .filter_map(|each| Some((each.address().wrapping_sub(linked_base), each.data().ok()?)));
        let (code, referenced) = (code.collect(), OnceCell::new());
        Self {
            exports,
            bytes,
            sections,
            code,
            pdata,
            architecture,
            linked_base,
            exported,
            referenced,
        }
    }

    /// Whether `offset` belongs to the function that begins at `start`.
    pub(super) fn proves(&self, start: u64, offset: u64) -> bool {
        match self.listed_start(offset) {
            Some(own) => own == start,
            None => self.flows(start, offset).is_some(),
        }
    }

    /// Where `.pdata` says that the function at `offset` begins.
    pub(super) fn listed_start(&self, offset: u64) -> Option<u64> {
        let begun =
            self.pdata.partition_point(|entry| word(entry, 0).map(u64::from) <= Some(offset));
        let mut entry = &self.pdata[..begun].last()?[..];
        if offset >= word(entry, 4)?.into() {
            return None;
        }
        for _ in 0..MAX_CHAINED_ENTRIES {
            let link = word(entry, 8)?;
            let info = self.sections.pe_data_at(self.bytes, link & !RUNTIME_FUNCTION_INDIRECT)?;
            if link & RUNTIME_FUNCTION_INDIRECT != 0 {
                entry = info;
                continue;
            }
            let &[flags, _, code_count, ..] = info else { return None };
            if flags >> 3 & UNW_FLAG_CHAININFO == 0 {
                return word(entry, 0).map(u64::from);
            }
            entry = info.get(4 + usize::from(code_count).next_multiple_of(2) * 2..)?;
        }
        None
    }

    /// Follows the code without ever stepping onto what may be another function's start. Plain
    /// jumps end a path, for they may be tail calls.
    fn flows(&self, start: u64, offset: u64) -> Option<()> {
        let references = self.referenced.get_or_init(|| self.references());
        let (mut pending, mut seen) = (vec![start], HashSet::new());
        while let Some(at) = pending.pop().filter(|_| seen.len() < MAX_FOLLOWED_INSTRUCTIONS) {
            let is_foreign =
                at < start || (at > start && references.called_or_pointed_to.contains(&at));
            if is_foreign || !seen.insert(at) {
                continue;
            }
            let Some(Decoded { length, op, .. }) = self.instruction(at) else { continue };
            let next = at + u64::from(length);
            if (at..next).contains(&offset) {
                return Some(());
            }
            match op {
                Op::Return(_) | Op::Trap | Op::Breakpoint | Op::Jump(_) => {}
                // If the callee never returns, what follows is padding or another function.
                Op::Call(_) if references.jumped_to.contains(&next) || self.is_padding(next) => {}
                // A far branch past the address may be a conditional tail call.
                Op::Branch(_, target) if length <= SHORT_BRANCH_BYTES || target <= offset => {
                    pending.extend([target, next]);
                }
                _ => pending.push(next),
            }
        }
        None
    }

    fn code_at(&self, offset: u64) -> Option<&'a [u8]> {
        let within = |&(start, code): &(u64, &'a [u8])| {
            code.get(usize::try_from(offset.checked_sub(start)?).ok()?..)
        };
        self.code.iter().filter_map(within).find(|code| !code.is_empty())
    }

    fn is_padding(&self, offset: u64) -> bool {
        self.instruction(offset).is_some_and(|it| matches!(it.op, Op::Nop | Op::Breakpoint))
    }

    fn instruction(&self, offset: u64) -> Option<Decoded> {
        let arch = match self.architecture {
            Architecture::I386 => Arch::X86,
            Architecture::X86_64 => Arch::X86_64,
            _ => return None,
        };
        decode(arch, self.code_at(offset)?, offset)
    }

    fn references(&self) -> References {
        let is_code = |offset: &u64| self.code_at(*offset).is_some();
        let targets = |opcode| {
            let in_section = move |&(start, code): &(u64, &'a [u8])| {
                memchr::memchr_iter(opcode, code).filter_map(move |at| {
                    Some(
                        start
                            .wrapping_add(at as u64 + 5)
                            .wrapping_add_signed((word(code, at + 1)? as i32).into()),
                    )
                })
            };
            self.code.iter().flat_map(in_section).filter(is_code)
        };
        let words = (0..self.bytes.len()).filter_map(|at| word(self.bytes, at));
        let pointers = words.map(|word| word.wrapping_sub(self.linked_base as u32).into());
        // In x64 code every function that makes a call is in `.pdata`, and pointers are relative.
        let pointers =
            pointers.take_while(|_| self.architecture == Architecture::I386).filter(is_code);
        let listed = self.pdata.iter().filter_map(|entry| word(entry, 0).map(u64::from));
        let starts =
            targets(CALL).chain(pointers).chain(listed).chain(self.exported.iter().copied());
        References { called_or_pointed_to: starts.collect(), jumped_to: targets(JUMP).collect() }
    }
}
