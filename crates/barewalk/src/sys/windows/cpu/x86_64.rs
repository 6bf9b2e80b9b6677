//! What differs on x64.

use std::arch::{asm, naked_asm};
use std::ops::Range;
use std::sync::OnceLock;
use std::{mem, ptr};

use windows_sys::Win32::System::Diagnostics::Debug::{
    CONTEXT_CONTROL_AMD64, CONTEXT_INTEGER_AMD64, RtlLookupFunctionEntry, RtlVirtualUnwind,
    UNW_FLAG_EHANDLER,
};
use windows_sys::Win32::System::Kernel::NT_TIB;

use super::nt::{self, AlignedContext, CONTEXT};
use super::stack::{Step, run_step};

pub(crate) const GENERAL_REGISTERS: u32 = CONTEXT_CONTROL_AMD64 | CONTEXT_INTEGER_AMD64;
/// Wine's search for a handler overflows the stack again where less than this is left.
pub(crate) const WINE_DISPATCH_BYTES: usize = 8 << 10;

/// Windows 11 has it. On Arm, an x64 process also holds ARM64EC code, whose tables have another form.
static IS_ARM_CODE: OnceLock<extern "system" fn(u64) -> u8> = OnceLock::new();

/// Runs at install.
pub(crate) fn prepare() {
    if let Some(function) = nt::system_function(c"ntdll.dll", c"RtlIsEcCode") {
        // SAFETY: that is the function's documented type.
        _ = IS_ARM_CODE
            .set(unsafe { mem::transmute::<*const _, extern "system" fn(_) -> _>(function) });
    }
}

pub(crate) fn thread_block() -> *mut NT_TIB {
    let block;
    // SAFETY: this reads `NT_TIB::Self`, as `NtCurrentTeb` does.
    unsafe { asm!("mov {}, gs:[0x30]", out(reg) block, options(nostack, readonly)) };
    block
}

// Each function here that moves the stack pointer has unwind data, as the x64 convention demands.

/// # Safety
/// `top` is the aligned end of an unused stack, which the thread block describes.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn call_on_stack(top: usize, step: &mut Step<'_>) {
    naked_asm!(
        ".seh_proc {this}",
        "push rbp", ".seh_pushreg rbp", "mov rbp, rsp", ".seh_setframe rbp, 0", ".seh_endprologue",
        "lea rsp, [rcx - 32]", "mov rcx, rdx", "call {run}",
        "mov rsp, rbp", "pop rbp", "ret",
        ".seh_endproc",
        this = sym call_on_stack, run = sym run_step,
    )
}

/// Stores a pc and a stack pointer in `point`, and calls `step`. Until that returns, giving them
/// to [`resume_at`] makes this function return.
///
/// # Safety
/// `point` is writable.
pub(crate) unsafe fn call_resumable(point: *mut [usize; 2], step: &mut Step<'_>) {
    // SAFETY: every register is restored from the stack or declared lost.
    unsafe {
        asm!(
            "call {resumable}", resumable = sym resumable, in("rcx") step, in("rdx") point,
            out("r12") _, out("r13") _, out("r14") _, out("r15") _, clobber_abi("sysv64"),
        );
    }
}

/// It needs no home space, and preserves only rbx and rbp.
///
/// A shadow stack demands that the stored pc be a return address, and that an abandoned step's own
/// be popped. Where there is none, `rdssp` does nothing.
#[unsafe(naked)]
unsafe extern "C" fn resumable() {
    naked_asm!(
        ".seh_proc {this}",
        "push rbx", ".seh_pushreg rbx", "push rbp", ".seh_pushreg rbp",
        "sub rsp, 40", ".seh_stackalloc 40", ".seh_endprologue",
        "xor eax, eax", "rdsspq rax", "mov [rsp + 32], rax",
        "lea rax, [rip + 2f]", "mov [rdx], rax", "mov [rdx + 8], rsp", "call {run}",
        "2:", "xor eax, eax", "rdsspq rax", "cmp rax, [rsp + 32]", "jae 3f",
        "mov eax, 1", "incsspq rax", "jmp 2b",
        "3:", "add rsp, 40", "pop rbp", "pop rbx", "ret",
        ".seh_endproc",
        this = sym resumable, run = sym run_step,
    )
}

pub(crate) fn resume_at(context: &mut CONTEXT, [pc, sp]: [usize; 2]) {
    (context.Rip, context.Rsp) = (pc as u64, sp as u64);
}

/// Whether the system's search will come upon any exception handler. It takes code without
/// `.pdata` for leaf functions, and if that leads it astray the process ends with no filter called.
/// Where the tables are of an unknown form the answer is yes, since a no makes a report.
///
/// This makes the calls that the search is about to make, so it risks no other lock or fault.
#[inline(never)]
pub(crate) fn dispatch_finds_a_handler(
    context: &CONTEXT,
    stack: Range<usize>,
    is_wine: bool,
) -> bool {
    let AlignedContext(frame) = &mut AlignedContext(*context);
    let on_stack = |address: u64| stack.contains(&(address as usize));
    // Wine keeps its own handlers in a chain on the stack, as x86 does. Windows has none there.
    // SAFETY: the block is this thread's.
    let wine_record = unsafe { (*thread_block()).ExceptionList }.addr() as u64;
    while on_stack(frame.Rsp) && frame.Rsp.is_multiple_of(8) {
        let (sp, mut base) = (frame.Rsp, 0);
        if on_stack(wine_record) && sp > wine_record {
            // SAFETY: the record is on this thread's stack.
            let handler = unsafe { (*(*thread_block()).ExceptionList).Handler };
            return handler.is_some_and(|handler| super::memory::is_executable(handler as usize));
        }
        if IS_ARM_CODE.get().is_some_and(|is_arm_code| is_arm_code(frame.Rip) != 0) {
            return true;
        }
        // SAFETY: any address may be looked up. An entry that is found is valid, as is the unwind
        // information that it names, and the stack and frame pointers are checked to be in range.
        unsafe {
            let Some(entry) =
                RtlLookupFunctionEntry(frame.Rip, &mut base, ptr::null_mut()).as_ref()
            else {
                // Windows gives up where a leaf would return to itself, as after an overrun. Wine goes on.
                if mem::replace(&mut frame.Rip, *(sp as *const u64)) == frame.Rip && !is_wine {
                    return false;
                }
                frame.Rsp = sp + 8;
                continue;
            };
            let header = (base + u64::from(entry.Anonymous.UnwindData)) as *const [u8; 4];
            let [version, prologue_bytes, count, frame_register] = *header;
            if !matches!(version & 7, 1 | 2) {
                return true;
            }
            let executed_bytes = frame.Rip - base - u64::from(entry.BeginAddress);
            let codes = std::slice::from_raw_parts(header.add(1).cast(), count.into());
            let number = barewalk_unwind::Register(frame_register & 0xf);
            let frame_pointer = nt::registers(frame).and_then(|registers| registers.get(number));
            let uses_frame_pointer = number.0 != 0 && executed_bytes >= prologue_bytes.into();
            // A dead frame may be larger than what is left of the stack, and unwinding it would fault.
            if !on_stack(sp + frame_bytes(codes, executed_bytes))
                || (uses_frame_pointer && !frame_pointer.is_some_and(|fp| on_stack(fp) && fp >= sp))
            {
                // A return or a tail call to a bad address faults once its frame is gone. Wine 8 still
                // goes by the frame pointer, and gives up.
                if sp != context.Rsp || is_wine || !ends_epilogue(frame.Rip) {
                    return false;
                }
                (frame.Rip, frame.Rsp) = (*(sp as *const u64), sp + 8);
                continue;
            }
            let (mut data, mut establisher) = (ptr::null_mut(), 0);
            let handler = RtlVirtualUnwind(
                UNW_FLAG_EHANDLER,
                base,
                frame.Rip,
                entry,
                frame,
                &mut data,
                &mut establisher,
                ptr::null_mut(),
            );
            let may_catch = handler.is_some_and(|handler| !ignores_faults(handler as usize));
            // The machine frame of an exception or a callback may lead anywhere.
            if may_catch || (frame.Rsp <= sp && on_stack(frame.Rsp)) {
                return true;
            }
        }
    }
    false
}

/// Whether a `ret` is at `pc`, or an indirect `jmp` with the prefix that marks a tail call.
fn ends_epilogue(pc: u64) -> bool {
    let byte = |index| {
        // SAFETY: the byte is first found to be executable, and so readable.
        super::memory::is_executable((pc + index) as usize)
            .then(|| unsafe { *((pc + index) as *const u8) })
    };
    match byte(0) {
        Some(0xc3) => true,
        Some(0xf3) => byte(1) == Some(0xc3),
        Some(0x48..=0x4f) => byte(1) == Some(0xff) && byte(2).is_some_and(|it| it & 0x38 == 0x20),
        _ => false,
    }
}

/// What a prologue with these unwind codes has pushed and allocated within its first `executed_bytes`.
fn frame_bytes(codes: &[[u8; 2]], executed_bytes: u64) -> u64 {
    let (mut slots, mut bytes) = (codes.iter().map(|&slot| u64::from(u16::from_le_bytes(slot))), 0);
    while let Some(code) = slots.next() {
        let mut operand = || slots.next().unwrap_or(0);
        let own = match (code >> 8 & 15, code >> 12) {
            (0, _) => 8,
            (1, 0) => 8 * operand(),
            (1, _) => operand() | operand() << 16,
            (2, info) => 8 * info + 8,
            // Saves, with an offset of one slot or two.
            (4 | 8, _) => slots.next().map_or(0, |_| 0),
            (5 | 9, _) => slots.nth(1).map_or(0, |_| 0),
            _ => 0,
        };
        bytes += if code & 0xff <= executed_bytes { own } else { 0 };
    }
    bytes
}

/// Rust's handler catches only panics. A search that has gone astray often meets it, in the dead
/// frames that barewalk's own calls have left on the stack.
fn ignores_faults(handler: usize) -> bool {
    unsafe extern "C" {
        /// LLVM knows it by this name. With MSVC, Rust shares the handler of C++ instead.
        #[cfg(target_env = "gnu")]
        fn rust_eh_personality();
    }
    #[cfg(target_env = "gnu")]
    let own = Some(rust_eh_personality as *const () as usize);
    #[cfg(not(target_env = "gnu"))]
    let own = None;
    own == Some(handler)
}

#[cfg(test)]
mod tests {
    use windows_sys::Win32::System::Diagnostics::Debug::{
        IMAGE_RUNTIME_FUNCTION_ENTRY, RtlAddFunctionTable,
    };
    use windows_sys::Win32::System::Memory::{MEM_COMMIT, PAGE_EXECUTE_READWRITE, VirtualAlloc};

    use super::*;

    /// An address 32 bytes into a made-up function with this unwind information.
    fn function(unwind_info: &[u8]) -> u64 {
        // SAFETY: it takes no pointer, and the page is never freed.
        let image = unsafe {
            let page = VirtualAlloc(ptr::null(), 256, MEM_COMMIT, PAGE_EXECUTE_READWRITE);
            &mut *page.cast::<[u8; 256]>()
        };
        // The handler's offset follows, and any will do.
        image[16..][..unwind_info.len() + 1].copy_from_slice(&[unwind_info, &[32]].concat());
        let mut entry = IMAGE_RUNTIME_FUNCTION_ENTRY {
            BeginAddress: 64,
            EndAddress: 128,
            ..Default::default()
        };
        entry.Anonymous.UnwindData = 16;
        let base = image.as_ptr().expose_provenance() as u64;
        // SAFETY: the entry and the image are never freed.
        assert!(unsafe { RtlAddFunctionTable(Box::leak(Box::new(entry)), 1, base) });
        base + 96
    }

    fn finds_a_handler(pc: u64, stack: &[u64]) -> bool {
        search(pc, stack, false)
    }

    fn search(pc: u64, stack: &[u64], is_wine: bool) -> bool {
        let stack = Vec::from_iter(stack.iter().copied().chain([0; 4]));
        let words = stack.as_ptr_range();
        let sp = words.start.expose_provenance();
        let context = CONTEXT { Rip: pc, Rsp: sp as u64, ..Default::default() };
        dispatch_finds_a_handler(&context, sp..words.end.addr(), is_wine)
    }

    #[test]
    fn the_search_ends_at_a_leaf_that_would_return_to_itself() {
        const OVERRUN: u64 = 0x4141_4141_4141_4141;
        let with_handler = function(&[1 | (UNW_FLAG_EHANDLER as u8) << 3, 0, 0, 0]);
        assert!(finds_a_handler(OVERRUN, &[OVERRUN + 1, with_handler]));
        assert!(!finds_a_handler(OVERRUN, &[OVERRUN, with_handler]));
    }

    #[test]
    fn a_frame_that_the_prologue_has_yet_to_make_hides_no_handler() {
        let with_handler = function(&[1 | (UNW_FLAG_EHANDLER as u8) << 3, 0, 0, 0]);
        let allocating_at = |offset| function(&[1, offset, 2, 0, offset, 1, 0xff, 0xff]);
        assert!(finds_a_handler(allocating_at(33), &[with_handler]));
        assert!(!finds_a_handler(allocating_at(32), &[with_handler]));
    }

    #[test]
    fn nor_does_the_frame_that_an_epilogue_has_left() {
        let with_handler = function(&[1 | (UNW_FLAG_EHANDLER as u8) << 3, 0, 0, 0]);
        let with_frame_register = function(&[1, 0, 0, 5]);
        assert!(!finds_a_handler(with_frame_register, &[with_handler]));
        // rex.W jmp [rax+8]; ret; rep ret
        for ending in [[0x48, 0xff, 0x60, 8], [0xc3, 0, 0, 0], [0xf3, 0xc3, 0, 0]] {
            // SAFETY: the page is writable.
            unsafe { *(with_frame_register as *mut [u8; 4]) = ending };
            assert!(finds_a_handler(with_frame_register, &[with_handler]));
            assert!(!search(with_frame_register, &[with_handler], true));
        }
    }

    #[test]
    fn unwind_information_of_a_later_version_makes_no_report() {
        // In version 1, the last byte names a frame register, which is 0 here.
        assert!(!finds_a_handler(function(&[1, 0, 0, 5]), &[]));
        assert!(finds_a_handler(function(&[3, 0, 0, 5]), &[]));
    }
}
