//! What the kernel and the dynamic loader left in memory, mostly read without the loader's lock.

use std::ffi::{CStr, c_ulong};
use std::io;
use std::mem::offset_of;
use std::ops::Range;
use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use barewalk_examine::modules::{Known, Link, Loader};
use barewalk_unwind::{Image, Memory};

use super::call::File;
use crate::sys::{Arena, pages::PAGE_BYTES};

cfg_select! {
    target_pointer_width = "64" => {
        use libc::{Elf64_Ehdr as Ehdr, Elf64_Phdr as Phdr, Elf64_Shdr as Shdr};
    }
    _ => {
        use libc::{Elf32_Ehdr as Ehdr, Elf32_Phdr as Phdr, Elf32_Shdr as Shdr};
    }
}

pub(crate) fn auxiliary(key: c_ulong) -> usize {
    let _errno = super::KeptError::new();
    // SAFETY: it only reads what the kernel passed at the start.
    unsafe { libc::getauxval(key) as usize }
}

/// Takes the loader's lock, so it is not for a handler.
///
/// # Safety
/// `F` is a pointer to the symbol's type.
pub(crate) unsafe fn symbol<F>(name: &CStr) -> Option<F> {
    // SAFETY: as the caller promises. `dlerror` clears the failure that the program might find.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        if address.is_null() {
            libc::dlerror();
            return None;
        }
        Some(std::mem::transmute_copy(&address))
    }
}

/// Keeps the library that we are part of mapped through `dlclose`: the kernel, other handlers and
/// exiting threads hold addresses in it.
pub fn stay_loaded() {
    static PINNED: Once = Once::new();
    // SAFETY: zeros are a valid `Dl_info`, and `RTLD_NOLOAD` runs no code.
    PINNED.call_once(|| unsafe {
        let mut module: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(stay_loaded as *const _, &mut module) != 0
            && module.dli_fbase as usize != program_base()
        {
            libc::dlopen(
                module.dli_fname,
                libc::RTLD_NOW | libc::RTLD_NOLOAD | libc::RTLD_NODELETE,
            );
        }
    });
}

fn program_headers() -> &'static [Phdr] {
    let start = auxiliary(libc::AT_PHDR) as *const Phdr;
    // SAFETY: the kernel says that they are mapped there.
    unsafe { std::ptr::slice_from_raw_parts(start, auxiliary(libc::AT_PHNUM)).as_ref() }
        .unwrap_or_default()
}

/// Where the program's file header is mapped.
pub(crate) fn program_base() -> usize {
    static BASE: AtomicUsize = AtomicUsize::new(0);
    if BASE.load(Relaxed) == 0 {
        BASE.store(base_by(program_headers(), auxiliary(libc::AT_PHDR)), Relaxed);
    }
    BASE.load(Relaxed)
}

/// Where the program's last segment ends.
pub(crate) fn program_end() -> usize {
    static END: AtomicUsize = AtomicUsize::new(0);
    if END.load(Relaxed) == 0 {
        let loads = program_headers().iter().filter(|header| header.p_type == libc::PT_LOAD);
        let end = loads.map(|load| load.p_vaddr.wrapping_add(load.p_memsz) as usize).max();
        END.store(program_bias().wrapping_add(end.unwrap_or(0)), Relaxed);
    }
    END.load(Relaxed)
}

/// Linkers put the program headers in the file header's page, but patchelf and BOLT move them.
/// Only a static program lacks the entry that says where they are.
fn base_by(headers: &[Phdr], mapped_at: usize) -> usize {
    match headers.iter().find(|header| header.p_type == libc::PT_PHDR) {
        Some(own) => {
            mapped_at.wrapping_sub(own.p_vaddr as usize).wrapping_add(linked_base(headers))
        }
        None => mapped_at & !(PAGE_BYTES - 1),
    }
}

fn linked_base(headers: &[Phdr]) -> usize {
    let first = headers.iter().find(|header| header.p_type == libc::PT_LOAD);
    first.map_or(0, |load| load.p_vaddr.wrapping_sub(load.p_offset) as usize)
}

fn program_bias() -> usize {
    program_base().wrapping_sub(linked_base(program_headers()))
}

/// The first link is gone once the main thread has ended, but is the only one that QEMU emulates.
pub(crate) fn with_program_link<T>(action: impl Fn(&CStr) -> io::Result<T>) -> io::Result<T> {
    action(c"/proc/self/exe").or_else(|_| action(c"/proc/thread-self/exe"))
}

pub(super) fn text<'a>(memory: &dyn Memory, address: usize, arena: &'a Arena) -> Option<&'a str> {
    let mut bytes = [0; libc::PATH_MAX as usize];
    memory.read(address as u64, &mut bytes);
    Some(arena.lossy(CStr::from_bytes_until_nul(&bytes).ok()?.to_bytes()))
        .filter(|text| !text.is_empty())
}

/// The path by which the program was started.
pub(crate) fn program_name<'a>(memory: &dyn Memory, arena: &'a Arena) -> Option<&'a str> {
    text(memory, auxiliary(libc::AT_EXECFN), arena)
}

pub(super) fn known(memory: &dyn Memory) -> Known {
    let started = program_base() as u64;
    let loader = Image::at(memory, started).and_then(|image| Loader::of_program(memory, &image));
    Known {
        started,
        vdso: auxiliary(libc::AT_SYSINFO_EHDR) as u64,
        loader: loader.unwrap_or_default(),
    }
}

pub(crate) fn library_bases(memory: &dyn Memory) -> impl Iterator<Item = usize> {
    links(memory).map(|link| link.bias as usize)
}

/// The base and the dynamic section of each library that is known to have come with the program, and
/// so never leaves. `dlopen` adds to the end of the list, so all that precede the loader itself did.
pub(crate) fn lasting_libraries(memory: &dyn Memory) -> impl Iterator<Item = (usize, usize)> {
    let loader = Some(auxiliary(libc::AT_BASE)).filter(|&base| base != 0);
    let last = loader.and_then(|loader| library_bases(memory).position(|base| base == loader));
    links(memory)
        .take(last.map_or(0, |last| last + 1))
        .map(|link| (link.bias as usize, link.dynamic as usize))
}

fn links(memory: &dyn Memory) -> impl Iterator<Item = Link> {
    known(memory).loader.links(memory)
}

/// Where the program's `.eh_frame` is mapped, by its file's section headers.
pub(crate) fn program_eh_frame() -> io::Result<Option<Range<u64>>> {
    with_program_link(File::to_read).map(|file| eh_frame_of(&file))
}

fn eh_frame_of(file: &File) -> Option<Range<u64>> {
    const NAME: &[u8; 10] = b".eh_frame\0";
    let word = |offset| file.read_at(offset).map(usize::from_ne_bytes);
    let half = |offset| file.read_at(offset).map(u16::from_ne_bytes).map(usize::from);
    // After `ld.so PROGRAM` the file is the loader's.
    let entry = word(offset_of!(Ehdr, e_entry))?.wrapping_add(program_bias());
    if entry != auxiliary(libc::AT_ENTRY) {
        return None;
    }
    let sections = word(offset_of!(Ehdr, e_shoff))?;
    let section = |index: usize| sections.wrapping_add(index * size_of::<Shdr>());
    let names = word(section(half(offset_of!(Ehdr, e_shstrndx))?) + offset_of!(Shdr, sh_offset))?;
    let found = (0..half(offset_of!(Ehdr, e_shnum))?).map(section).find(|&header| {
        let name =
            file.read_at(header).map(|name| names.wrapping_add(u32::from_ne_bytes(name) as usize));
        name.and_then(|name| file.read_at(name)) == Some(*NAME)
    })?;
    let start = word(found + offset_of!(Shdr, sh_addr))?.wrapping_add(program_bias()) as u64;
    Some(start..start.checked_add(word(found + offset_of!(Shdr, sh_size))? as u64)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    // A test for musl is static, and so has no library.
    #[cfg(target_env = "gnu")]
    #[test]
    fn only_libraries_that_came_with_the_program_count_as_such() {
        let pages = crate::sys::Pages::new();
        for (library, function, came) in
            [(c"libc.so.6", c"getpid", true), (c"libresolv.so.2", c"ns_parserr", false)]
        {
            // SAFETY: both are parts of glibc, and the function is not called.
            let code = unsafe {
                libc::dlsym(libc::dlopen(library.as_ptr(), libc::RTLD_NOW), function.as_ptr())
            };
            let module = crate::sys::module_at(&pages, &pages, code.addr()).unwrap();
            let is_listed = lasting_libraries(&pages).any(|(base, _)| base == module.start);
            assert_eq!((is_listed, module.is_lasting), (came, came), "{library:?}");
        }
    }

    #[test]
    fn the_base_is_found_wherever_the_program_headers_lie() {
        let header =
            |p_type, p_offset, p_vaddr| Phdr { p_type, p_offset, p_vaddr, ..program_headers()[0] };
        let load = header(libc::PT_LOAD, 0, 0x40_0000);
        let moved = header(libc::PT_PHDR, 0x5000, 0x60_8000);
        assert_eq!(base_by(&[moved, load], 0x1060_8000), 0x1040_0000);
        assert_eq!(base_by(&[load], 0x40_0040), 0x40_0000);
        // SAFETY: the program's file header stays mapped.
        assert_eq!(unsafe { *(program_base() as *const [u8; 4]) }, *b"\x7fELF");
    }
}
