//! Each way to capture a stack, behind one signature.

use std::{
    arch::asm,
    cell::RefCell,
    ffi::{CStr, c_int, c_void},
    hint::black_box,
    slice,
    sync::LazyLock,
};

use framehop::{
    ExplicitModuleSectionInfo, Module, Unwinder,
    x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64},
};

pub(crate) const MAX_FRAMES: usize = 4096;

pub(crate) struct Contender {
    pub(crate) name: &'static str,
    pub(crate) capture: fn(&mut [usize]) -> usize,
}

pub(crate) static CONTENDERS: [Contender; 5] = [
    Contender { name: "barewalk", capture: |pcs| black_box(barewalk::capture(pcs)) },
    Contender { name: "libunwind", capture: |pcs| by_c_function(*LIBUNWIND, pcs) },
    Contender { name: "framehop", capture: by_framehop },
    Contender { name: "backtrace", capture: by_backtrace_crate },
    Contender { name: "glibc", capture: |pcs| by_c_function(*GLIBC, pcs) },
];

/// The calling stack. Ends the process unless all contenders agree on it, their own frames aside.
#[inline(never)]
pub(crate) fn agreed_stack(contenders: &[Contender]) -> Vec<usize> {
    let mut pcs = [0; MAX_FRAMES];
    let mut agreed: Option<Vec<usize>> = None;
    for contender in black_box(contenders) {
        let count = (contender.capture)(&mut pcs);
        // The backtrace crate ends with a 0.
        let stack = pcs[..count].strip_suffix(&[0]).unwrap_or(&pcs[..count]);
        let callers = agreed.get_or_insert_with(|| stack[2..].to_vec());
        assert!(
            stack.ends_with(callers) && count <= callers.len() + 6,
            "{}: {stack:x?} is not {callers:x?}",
            contender.name
        );
    }
    agreed.unwrap_or_default()
}

type Backtrace = unsafe extern "C" fn(*mut usize, c_int) -> c_int;

// Loaded privately, since libunwind also defines the functions that the other peers use.
static LIBUNWIND: LazyLock<Backtrace> = LazyLock::new(|| load(c"libunwind.so.8", c"unw_backtrace"));
static GLIBC: LazyLock<Backtrace> = LazyLock::new(|| load(c"libc.so.6", c"backtrace"));

fn load(library: &CStr, function: &CStr) -> Backtrace {
    // SAFETY: both functions have the signature of backtrace(3).
    let found: Option<Backtrace> = unsafe {
        std::mem::transmute(libc::dlsym(
            libc::dlopen(library.as_ptr(), libc::RTLD_NOW),
            function.as_ptr(),
        ))
    };
    found.unwrap_or_else(|| panic!("{library:?} is not installed"))
}

#[inline(always)]
fn by_c_function(function: Backtrace, pcs: &mut [usize]) -> usize {
    // SAFETY: the length is the buffer's.
    black_box(unsafe { function(pcs.as_mut_ptr(), pcs.len() as c_int) }) as usize
}

fn by_backtrace_crate(pcs: &mut [usize]) -> usize {
    let mut count = 0;
    backtrace::trace(|frame| {
        pcs[count] = frame.ip() as usize;
        count += 1;
        count < pcs.len()
    });
    count
}

type Framehop = UnwinderX86_64<&'static [u8]>;

thread_local! {
    static FRAMEHOP: RefCell<(Framehop, CacheX86_64)> = RefCell::new((framehop_of_this_process(), CacheX86_64::new()));
}

fn by_framehop(pcs: &mut [usize]) -> usize {
    FRAMEHOP.with_borrow_mut(|(unwinder, cache)| {
        let (pc, sp, fp): (u64, u64, u64);
        // SAFETY: it only reads registers.
        unsafe { asm!("lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp", out("rax") pc, out("rcx") sp, out("rdx") fp) };
        // SAFETY: the compiler's tables lead to this thread's stack alone.
        let mut read = |address: u64| Ok(unsafe { *(address as *const u64) });
        let mut frames = unwinder.iter_frames(pc, UnwindRegsX86_64::new(pc, sp, fp), cache, &mut read);
        let addresses = std::iter::from_fn(|| frames.next().ok().flatten());
        pcs.iter_mut().zip(addresses).map(|(pc, frame)| *pc = frame.address() as usize).count()
    })
}

fn framehop_of_this_process() -> Framehop {
    unsafe extern "C" fn add(
        info: *mut libc::dl_phdr_info,
        _: usize,
        unwinder: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a module's description, and the pointer given below.
        let (info, unwinder) = unsafe { (&*info, &mut *unwinder.cast::<Framehop>()) };
        // SAFETY: the loader says that the headers are there.
        let headers = unsafe { slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
        let Some(index) = headers.iter().find(|header| header.p_type == libc::PT_GNU_EH_FRAME)
        else {
            return 0;
        };
        // SAFETY: only ranges inside loaded segments are asked for, and no library is unloaded.
        let bytes = |start: u64, end: u64| unsafe {
            slice::from_raw_parts((info.dlpi_addr + start) as *const u8, (end - start) as usize)
        };
        let index = index.p_vaddr..index.p_vaddr + index.p_memsz;
        let distance =
            i32::from_le_bytes(*bytes(index.start + 4, index.end).first_chunk().unwrap());
        let table_start = (index.start + 4).wrapping_add_signed(distance.into());
        let loads = || {
            headers
                .iter()
                .filter(|header| header.p_type == libc::PT_LOAD)
                .map(|load| load.p_vaddr..load.p_vaddr + load.p_memsz)
        };
        let table_end = loads().find(|load| load.contains(&table_start)).unwrap().end;
        let sections = ExplicitModuleSectionInfo {
            eh_frame: Some(bytes(table_start, table_end)),
            eh_frame_svma: Some(table_start..table_end),
            eh_frame_hdr: Some(bytes(index.start, index.end)),
            eh_frame_hdr_svma: Some(index),
            ..ExplicitModuleSectionInfo::default()
        };
        let addresses = info.dlpi_addr + loads().next().unwrap().start
            ..info.dlpi_addr + loads().next_back().unwrap().end;
        unwinder.add_module(Module::new(String::new(), addresses, info.dlpi_addr, sections));
        0
    }
    let mut unwinder = Framehop::new();
    // SAFETY: `add` takes the pointer for what it is.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut unwinder).cast()) };
    unwinder
}
