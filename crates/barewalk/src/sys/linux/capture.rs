//! What a capture needs to know of modules, without /proc and without a lock.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use barewalk_unwind::Memory;

use super::loader;
use crate::sys::{Module, PAGE_BYTES, Pages};

/// glibc's `struct dl_find_object`, with room to spare on every CPU.
#[repr(C)]
struct FoundObject {
    flags: u64,
    start: usize,
    end: usize,
    rest: [u64; 12],
}

type FindObject = unsafe extern "C" fn(*const c_void, *mut FoundObject) -> c_int;

// glibc has had the function since 2.35, and stable Rust has no other way to a weak reference.
// The pointer is weak too, so that a program can link two versions of this crate.
std::arch::global_asm!(
    ".pushsection .data.rel.ro.barewalk_find_object, \"aw\"",
    ".balign 8",
    ".weak _dl_find_object, barewalk_find_object",
    ".hidden barewalk_find_object",
    "barewalk_find_object: .dc.a _dl_find_object",
    ".popsection",
);

unsafe extern "C" {
    #[link_name = "barewalk_find_object"]
    safe static FIND_OBJECT: Option<FindObject>;
}

fn found_by_glibc(find: FindObject, address: usize) -> Option<Range<usize>> {
    let mut found = std::mem::MaybeUninit::<FoundObject>::uninit();
    // SAFETY: it is documented as async-signal-safe, and fills in the range where it returns 0.
    unsafe {
        let found = found.as_mut_ptr();
        (find(address as *const c_void, found) == 0).then(|| (*found).start..(*found).end)
    }
}

/// `copier` reads what `dlclose` may be freeing.
pub(crate) fn module_at(pages: &Pages, copier: &dyn Memory, address: usize) -> Option<Module> {
    // For a program whose segments have gaps, glibc gives one segment's range.
    if let Range { start, end } = program()
        && (start..end).contains(&address)
    {
        return Some(Module { start, end, is_lasting: true });
    }
    let Some(find) = FIND_OBJECT else { return listed_module_at(pages, copier, address) };
    let found = found_by_glibc(find, address)?;
    let ours = [module_at as *const () as usize, libc::getauxval as *const () as usize];
    let is_lasting = ours.iter().any(|code| found.contains(code))
        || loader::lasting_libraries(pages).any(|(_, dynamic)| found.contains(&dynamic));
    Some(Module { start: found.start, end: found.end, is_lasting })
}

fn listed_module_at(pages: &Pages, copier: &dyn Memory, address: usize) -> Option<Module> {
    // musl never unloads a library.
    let copier = if cfg!(target_env = "musl") { pages } else { copier };
    let is_below = |base: &usize| *base <= address;
    let vdso = loader::auxiliary(libc::AT_SYSINFO_EHDR);
    let lasting = loader::lasting_libraries(pages).map(|(base, _)| base).chain([vdso]);
    let holding = |base| Module::holding(pages, base, address, true);
    lasting.filter(is_below).max().and_then(holding).or_else(|| {
        let base = loader::library_bases(copier).filter(is_below).max()?;
        Module::holding(copier, base, address, false)
    })
}

fn program() -> Range<usize> {
    loader::program_base()..loader::program_end()
}

/// As far as can be told without a system call.
pub(crate) fn may_be_in_module(address: usize) -> bool {
    program().contains(&address)
        || FIND_OBJECT.is_none_or(|find| found_by_glibc(find, address).is_some())
}

/// Linux tells of execute permission through /proc alone, so any readable memory may be code.
pub(crate) fn may_be_generated_code(address: usize) -> bool {
    address >= PAGE_BYTES
}

pub(crate) fn unindexed_eh_frame(module_base: u64) -> Option<Range<u64>> {
    /// The section's offset from the base and its size; 1 if there is none, 0 until it is known.
    static SECTION: AtomicU64 = AtomicU64::new(0);
    if module_base != loader::program_base() as u64 {
        return None;
    }
    if SECTION.load(Relaxed) == 0 {
        let pack = |section: Range<u64>| {
            let offset = u32::try_from(section.start.checked_sub(module_base)?).ok()?;
            Some(
                u64::from(offset) << 32
                    | u64::from(u32::try_from(section.end - section.start).ok()?),
            )
        };
        // Opening may fail for now only, as when no descriptor is free.
        let section = loader::program_eh_frame().ok()?;
        SECTION.store(section.and_then(pack).unwrap_or(1), Relaxed);
    }
    let (offset, size) = (SECTION.load(Relaxed) >> 32, u64::from(SECTION.load(Relaxed) as u32));
    (offset != 0).then(|| module_base + offset..module_base + offset + size)
}

/// The address and value of the last whole word of a library's build id.
///
/// Linkers put the note in the first page, so that core files keep it.
pub(crate) fn signature(memory: &dyn Memory, base: usize) -> Option<(usize, u32)> {
    let word = |address: usize| {
        let mut bytes = [0; 4];
        (memory.read(address as u64, &mut bytes) == 4).then_some(u32::from_ne_bytes(bytes))
    };
    let name = u32::from_ne_bytes(*b"GNU\0");
    (base..base + PAGE_BYTES).step_by(4).filter(|&note| word(note + 12) == Some(name)).find_map(
        |note| {
            let (4, id_bytes @ 4..=64, 3) = (word(note)?, word(note + 4)?, word(note + 8)?) else {
                return None;
            };
            let last = note + 12 + id_bytes as usize / 4 * 4;
            Some((last, word(last)?))
        },
    )
}

/// Whether [`signature`] would still give these.
pub(crate) fn has_signature(address: usize, signature: u32) -> bool {
    super::holds_word(address, signature) == Some(true)
}

#[cfg(all(test, target_env = "gnu"))]
mod tests {
    use super::*;

    #[test]
    fn the_loaders_list_gives_the_same_modules_as_glibc() {
        let (pages, copier) = (Pages::new(), crate::sys::Copier::new());
        // SAFETY: it is a part of glibc, and the function is not called.
        let opened = unsafe {
            libc::dlsym(
                libc::dlopen(c"libresolv.so.2".as_ptr(), libc::RTLD_NOW),
                c"ns_parserr".as_ptr(),
            )
        };
        for (code, is_lasting) in
            [(libc::getpid as *const () as usize, true), (opened.addr(), false)]
        {
            let listed = listed_module_at(&pages, &copier, code).unwrap();
            let start = module_at(&pages, &copier, code).unwrap().start;
            assert_eq!((listed.start, listed.is_lasting), (start, is_lasting));
        }
        assert!(listed_module_at(&pages, &copier, (&raw const pages).addr()).is_none());
    }
}
