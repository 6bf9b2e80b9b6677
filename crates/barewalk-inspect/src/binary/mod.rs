//! A module's file, and what a loader would change in it. One serves every dump that loaded it.

pub(crate) mod elf;
mod layout;
pub(crate) mod pe;

use std::{
    borrow::Cow,
    ops::Range,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use barewalk_files::{Identity, formats};
use barewalk_unwind::{CodeId, DebugId, Image};
use object::{Object, ObjectSection};

pub(crate) use layout::Layout;

use crate::{linux, rules::Rules};

/// Bounds what a compressed section's header can make us allocate.
const MAX_DEBUG_FRAME_BYTES: u64 = 256 << 20;

pub(crate) struct Binary {
    pub(crate) path: PathBuf,
    pub(crate) layout: Layout,
    pub(crate) format: Format,
    pub(crate) identity: Identity,
    pub(crate) size: u64,
    pub(crate) code_id: Option<CodeId>,
    pub(crate) debug_id: Option<DebugId>,
    pub(crate) rules: Rules,
    debug_frame: OnceLock<Option<Vec<u8>>>,
    eh_frame: OnceLock<Option<Range<u64>>>,
}

pub(crate) enum Format {
    Elf(elf::Elf),
    Pe(pe::Pe),
}

/// A word that the loader writes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fixup {
    pub(crate) offset: u64,
    pub(crate) value: Value,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Value {
    /// This address, moved by as much as the module was.
    Rebased(u64),
    Symbol(elf::Reference),
    Import(pe::Import),
    /// Only running the program would tell.
    Unknown,
}

impl Binary {
    /// `None` unless the file is an executable or a library of a supported CPU.
    pub(crate) fn open(path: &Path) -> Option<Self> {
        let (file, identity) = formats::open(path).ok()?;
        let (layout, format) = if file.starts_with(linux::elf::MAGIC) {
            elf::Elf::parse(file).map(|(layout, elf)| (layout, Format::Elf(elf)))?
        } else {
            pe::Pe::parse(file).map(|(layout, pe)| (layout, Format::Pe(pe)))?
        };
        let image = Image::at(&layout, 0).filter(|_| layout.has_all_its_code())?;
        Some(Self {
            path: path.to_owned(),
            size: image.size(),
            code_id: image.code_id(&layout),
            debug_id: image.debug_id(&layout),
            identity,
            layout,
            format,
            rules: Rules::default(),
            debug_frame: OnceLock::new(),
            eh_frame: OnceLock::new(),
        })
    }

    /// The fixups that touch `offsets`, which lie within one segment, of the module at `base`.
    pub(crate) fn fixups(&self, offsets: Range<u64>, base: u64) -> Vec<Fixup> {
        let layout = &self.layout;
        let is_writable = layout.segment(offsets.start).is_some_and(|segment| segment.writable);
        let starts = offsets.start.saturating_sub(layout.arch.word_bytes() - 1)..offsets.end;
        let mut fixups = Vec::new();
        match &self.format {
            Format::Elf(elf) if is_writable || elf.relocates_code => {
                elf.relocations(layout).within(layout, &starts, &mut fixups);
            }
            Format::Elf(_) => {}
            Format::Pe(pe) => {
                if base != layout.linked_base {
                    pe.base_relocations(layout, &starts, &mut fixups);
                }
                pe.imports(layout, &starts, &mut fixups);
            }
        }
        fixups
    }

    pub(crate) fn debug_frame(&self) -> Option<&[u8]> {
        let read = || {
            let object = object::File::parse(&*self.layout.file).ok()?;
            let packed = object.section_by_name(".debug_frame")?.compressed_data().ok()?;
            let fits = packed.uncompressed_size <= MAX_DEBUG_FRAME_BYTES;
            fits.then(|| packed.decompress().ok().map(Cow::into_owned))?
        };
        self.debug_frame.get_or_init(read).as_deref()
    }

    /// Counted from the module's base.
    pub(crate) fn eh_frame(&self) -> Option<Range<u64>> {
        self.eh_frame.get_or_init(|| section_offsets(&self.layout, ".eh_frame")).clone()
    }
}

fn section_offsets(layout: &Layout, name: &str) -> Option<Range<u64>> {
    let object = object::File::parse(&*layout.file).ok()?;
    let section = object.section_by_name(name)?;
    let start = section.address().checked_sub(layout.linked_base)?;
    Some(start..start.checked_add(section.size())?)
}
