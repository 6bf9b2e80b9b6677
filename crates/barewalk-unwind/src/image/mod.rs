//! The headers of a loaded module, read from memory without a heap.

mod elf;
mod exports;
mod identity;
mod pe;
mod version;

pub use exports::{Export, Exports};
pub use identity::{CodeId, DebugId};

use core::ops::Range;

pub use version::FileVersion;

use crate::{Arch, Memory};

/// A loaded ELF or PE module.
#[derive(Clone, Copy, Debug)]
pub struct Image {
    base: u64,
    arch: Arch,
    headers: Headers,
}

#[derive(Clone, Copy, Debug)]
enum Headers {
    Elf(elf::Headers),
    Pe(pe::Headers),
}

/// Where a module keeps its unwind table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Table {
    EhFrameHdr(u64),
    EhFrame(Range<u64>),
    Pdata(Range<u64>),
    /// The CPU's own kind, which holds only at calls.
    Index(Range<u64>),
}

impl Image {
    /// Reads the file header at `base`; `None` if it is no module of a supported CPU.
    pub fn at(memory: &dyn Memory, base: u64) -> Option<Self> {
        // Far above any user address; below it, header offsets cannot overflow an address.
        if base >= 1 << 62 {
            return None;
        }
        let (arch, headers) = match memory.array(base)? {
            [0x7f, b'E', b'L', b'F'] => {
                elf::Headers::read(memory, base).map(|(arch, elf)| (arch, Headers::Elf(elf)))?
            }
            [b'M', b'Z', ..] => {
                pe::Headers::read(memory, base).map(|(arch, pe)| (arch, Headers::Pe(pe)))?
            }
            _ => return None,
        };
        Some(Self { base, arch, headers })
    }

    /// The CPU that the module was built for.
    pub fn arch(&self) -> Arch {
        self.arch
    }

    /// The bytes from the base to the end of the last segment.
    pub fn size(&self) -> u64 {
        match &self.headers {
            Headers::Elf(elf) => elf.size,
            Headers::Pe(pe) => pe.size.into(),
        }
    }

    /// The ELF build id, or the PE timestamp and size.
    pub fn code_id(&self, memory: &dyn Memory) -> Option<CodeId> {
        match &self.headers {
            Headers::Elf(elf) => elf.build_id(memory, self.base),
            Headers::Pe(pe) => Some(CodeId::pe(pe.timestamp, pe.size)),
        }
    }

    /// The PDB's GUID and age, or Breakpad's form of the ELF build id.
    pub fn debug_id(&self, memory: &dyn Memory) -> Option<DebugId> {
        match &self.headers {
            Headers::Elf(elf) => {
                Some(DebugId::of_build_id(elf.build_id(memory, self.base)?.build_id()?))
            }
            Headers::Pe(_) => {
                DebugId::of_codeview(&memory.array::<24>(self.codeview(memory)?.start)?)
            }
        }
    }

    /// Where a PE module's CodeView record lies. From its byte 24 on it holds the PDB's path.
    pub fn codeview(&self, memory: &dyn Memory) -> Option<Range<u64>> {
        match &self.headers {
            Headers::Elf(_) => None,
            Headers::Pe(pe) => pe.codeview(memory, self.base),
        }
    }

    /// The version in a PE module's resources.
    #[doc(hidden)]
    pub fn file_version(&self, memory: &dyn Memory) -> Option<FileVersion> {
        match &self.headers {
            Headers::Elf(_) => None,
            Headers::Pe(pe) => pe.file_version(memory, self.base),
        }
    }

    /// What to add to an address in the module's file to get the address in memory.
    pub fn bias(&self) -> u64 {
        match &self.headers {
            Headers::Elf(elf) => elf.bias,
            Headers::Pe(pe) => self.base.wrapping_sub(pe.preferred_base),
        }
    }

    pub(crate) fn entry(&self) -> u64 {
        match &self.headers {
            Headers::Elf(elf) => elf.entry,
            Headers::Pe(pe) => self.base + u64::from(pe.entry),
        }
    }

    pub(crate) fn table(&self, memory: &dyn Memory) -> Option<Table> {
        match &self.headers {
            Headers::Elf(elf) => {
                let index = |kind: u32| elf.filled_segment(memory, kind.into());
                (self.arch.cpu().formats.elf_index_segment.and_then(index).map(Table::Index))
                    .or_else(|| {
                        Some(Table::EhFrameHdr(
                            elf.filled_segment(memory, elf::PT_GNU_EH_FRAME)?.start,
                        ))
                    })
            }
            Headers::Pe(pe) => pe.table(memory, self.base, self.arch),
        }
    }

    /// The address of an ELF module's dynamic section.
    pub fn dynamic_section(&self, memory: &dyn Memory) -> Option<u64> {
        let Headers::Elf(elf) = &self.headers else { return None };
        Some(elf.dynamic_section(memory)?.start)
    }

    /// The value of a tag in an ELF module's dynamic section.
    pub fn dynamic_value(&self, memory: &dyn Memory, tag: u64) -> Option<u64> {
        let Headers::Elf(elf) = &self.headers else { return None };
        elf.dynamic(memory, tag)
    }

    /// Likewise for a tag that points into the module.
    pub fn dynamic_address(&self, memory: &dyn Memory, tag: u64) -> Option<u64> {
        let address = self.dynamic_value(memory, tag)?;
        // glibc relocates the dynamic section in place; musl and files do not.
        Some(if address < self.base { address.wrapping_add(self.bias()) } else { address })
    }

    /// The address of an ELF module's `.got.plt`.
    pub(crate) fn plt_got(&self, memory: &dyn Memory) -> Option<u64> {
        self.dynamic_address(memory, elf::DT_PLTGOT)
    }

    /// Whether the headers would have code among `addresses`, if those map the module's file from
    /// `file_offset` on.
    pub fn has_code_at(
        &self,
        memory: &dyn Memory,
        addresses: &Range<u64>,
        file_offset: u64,
    ) -> bool {
        match &self.headers {
            Headers::Elf(elf) => elf.has_code_at(memory, addresses, file_offset),
            Headers::Pe(pe) => addresses.start.wrapping_sub(self.base) < pe.size.into(),
        }
    }

    /// Whether the word at `address` is set by the loader alone, as an import's is.
    pub(crate) fn is_bound_by_loader(&self, memory: &dyn Memory, address: u64) -> bool {
        match &self.headers {
            Headers::Elf(elf) => elf.is_in_got(memory, self.plt_got(memory), address),
            Headers::Pe(pe) => {
                pe.import_slots(memory, self.base).is_some_and(|it| it.contains(&address))
            }
        }
    }

    /// Whether this is one of the three DLLs that Windows starts threads in and never unloads.
    pub fn is_windows_itself(&self, memory: &dyn Memory) -> bool {
        ["ntdll.dll", "kernel32.dll", "kernelbase.dll"]
            .iter()
            .any(|name| self.is_named(memory, name))
    }

    /// Whether a PE module calls itself `name` in its export table, in any letter case.
    pub(crate) fn is_named(&self, memory: &dyn Memory, name: &str) -> bool {
        self.exports(memory).is_some_and(|exports| exports.is_named(name))
    }

    /// The address that a PE module exports as `name`.
    pub fn export(&self, memory: &dyn Memory, name: &str) -> Option<u64> {
        let Export::Own(address) = self.exports(memory)?.by_name(name.as_bytes())? else {
            return None;
        };
        Some(address)
    }

    /// A PE module's export table.
    pub fn exports<'a>(&self, memory: &'a dyn Memory) -> Option<Exports<'a>> {
        let Headers::Pe(pe) = &self.headers else { return None };
        Exports::read(memory, self.base, pe.exports(memory, self.base)?)
    }

    /// The segment or section that holds `address`.
    pub(crate) fn segment(&self, memory: &dyn Memory, address: u64) -> Option<Segment> {
        match &self.headers {
            Headers::Elf(elf) => elf.segment(memory, address),
            Headers::Pe(pe) => pe.section(memory, self.base, address),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Segment {
    pub(crate) addresses: Range<u64>,
    pub(crate) executable: bool,
}

/// The little-endian number of `N` bytes at `offset`; 0 beyond the end.
fn field<const N: usize>(bytes: &[u8], offset: usize) -> u64 {
    let field = bytes.get(offset..offset + N).unwrap_or_default();
    field.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}
