//! Signals as the kernel has them. The C library's own calls hide those that it reserves.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::{io, mem, ptr};

use barewalk_report::Crash;
use barewalk_unwind::{Context, Registers};

use super::call::{Timespec, syscall};
use super::cpu;
use crate::sys::ARCH;

pub(crate) const FATAL: [c_int; 7] = [
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGILL,
    libc::SIGABRT,
    libc::SIGTRAP,
    libc::SIGSYS,
];

pub(crate) const SA_RESTORER: c_int = 0x0400_0000;
/// The value of a queued signal that stands for one whose own information was lost.
pub(crate) const CAUSE_UNKNOWN: usize = 0x6c6f_7374;
const CLAIMED: usize = 0x7761_6c6b;
const GIVEN_BACK: usize = 0x6261_636b;

/// A program's handler may throw, as under GCC's `-fnon-call-exceptions`.
pub(crate) type Handler = extern "C-unwind" fn(c_int, *mut libc::siginfo_t, *mut c_void);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Mask(pub(crate) u64);

impl Mask {
    pub(crate) const ALL: Self = Self(!0);

    pub(crate) fn of(signals: &[c_int]) -> Self {
        Self(signals.iter().fold(0, |bits, signal| bits | 1 << ((signal - 1) & 63)))
    }

    pub(crate) fn all_but(signals: &[c_int]) -> Self {
        Self(!Self::of(signals).0)
    }

    pub(crate) fn set(self) -> Self {
        self.apply(libc::SIG_SETMASK)
    }

    pub(crate) fn block(self) -> Self {
        self.apply(libc::SIG_BLOCK)
    }

    fn apply(self, how: c_int) -> Self {
        let mut old = Self(0);
        // SAFETY: the kernel reads one mask and writes the other.
        _ = unsafe { syscall!(SYS_rt_sigprocmask, how, &raw const self, &raw mut old, 8) };
        old
    }

    pub(crate) fn is_pending(self) -> bool {
        let mut pending = Self(0);
        // SAFETY: the kernel writes one mask.
        _ = unsafe { syscall!(SYS_rt_sigpending, &raw mut pending, 8) };
        pending.0 & self.0 != 0
    }

    pub(crate) fn discard_pending(self) {
        let at_once: Timespec = [0, 0];
        // SAFETY: the kernel only reads these two.
        _ = unsafe { syscall!(SYS_rt_sigtimedwait, &raw const self, 0, &raw const at_once, 8) };
    }
}

/// Puts the thread's signal mask back when it is dropped.
pub(crate) struct SavedMask(Mask);

impl SavedMask {
    pub(crate) fn adding(mask: Mask) -> Self {
        Self(mask.block())
    }

    pub(crate) fn replacing(mask: Mask) -> Self {
        Self(mask.set())
    }
}

impl Drop for SavedMask {
    fn drop(&mut self) {
        self.0.set();
    }
}

/// The kernel's `struct sigaction`. The default value is the default action.
#[derive(Clone, Copy, Default)]
// 32-bit Arm would align the mask to 8, and the kernel does not.
#[cfg_attr(target_arch = "arm", repr(C, packed(4)))]
#[cfg_attr(not(target_arch = "arm"), repr(C))]
pub(crate) struct Action {
    pub(crate) handler: usize,
    pub(crate) flags: usize,
    pub(crate) restorer: usize,
    pub(crate) mask: Mask,
}

const _: () = assert!(std::mem::offset_of!(Action, mask) == 3 * size_of::<usize>());

impl Action {
    /// The default action where a sandbox forbids the question.
    pub(crate) fn of(signal: c_int) -> Self {
        Self::read(signal).unwrap_or_default()
    }

    pub(crate) fn read(signal: c_int) -> io::Result<Self> {
        let mut action = Self::default();
        // SAFETY: the kernel writes one action.
        unsafe { syscall!(SYS_rt_sigaction, signal, 0, &raw mut action, 8) }.map(|_| action)
    }

    /// # Safety
    /// The handler and the restorer are fit for the signal.
    pub(crate) unsafe fn set(&self, signal: c_int) -> io::Result<()> {
        // SAFETY: the kernel only reads the action.
        unsafe { syscall!(SYS_rt_sigaction, signal, ptr::from_ref(self), 0, 8) }.map(drop)
    }

    /// With code for the handler to return to, where the C library would supply some.
    pub(super) fn with_own_restorer(self) -> Self {
        cfg_select! {
            any(target_arch = "x86_64", all(target_arch = "aarch64", target_env = "musl")) => {
                #[unsafe(naked)]
                extern "C" fn return_from_signal() {
                    cfg_select! {
                        target_arch = "x86_64" => { std::arch::naked_asm!("nop", "mov rax, 15", "syscall") }
                        _ => { std::arch::naked_asm!("nop", "mov x8, 139", "svc 0") }
                    }
                }
                // Unwinders look up the byte before it, which must be in no other function's table.
                let nop_bytes = if cfg!(target_arch = "x86_64") { 1 } else { 4 };
                let restorer = return_from_signal as extern "C" fn() as usize + nop_bytes;
                Self { flags: self.flags | SA_RESTORER as usize, restorer, ..self }
            }
            _ => { self }
        }
    }

    /// Through the C library, which supplies the code that a handler returns to.
    pub(crate) fn set_by_library(self, signal: c_int) -> io::Result<()> {
        // musl has no inner name, and a preloaded barewalk stands in for the usual one.
        if cfg!(target_env = "musl") {
            // SAFETY: as below.
            return unsafe { self.with_own_restorer().set(signal) };
        }
        unsafe extern "C" {
            /// Under glibc's inner name, no sanitizer and no preloaded barewalk stands in for it. They
            /// would keep the action in a table of their own, and show another than the kernel has.
            #[cfg_attr(target_env = "gnu", link_name = "__sigaction")]
            fn sigaction(signal: c_int, new: &libc::sigaction, old: *mut libc::sigaction) -> c_int;
        }
        // On i386 and AArch64 the library would pass this flag on, with whatever address.
        let new = Self { flags: self.flags & !(SA_RESTORER as usize), ..self }.to_library();
        // SAFETY: the handler is our own, or one that the program has chosen for the signal.
        let failed = unsafe { sigaction(signal, &new, ptr::null_mut()) != 0 };
        if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
    }

    pub(crate) fn to_library(self) -> libc::sigaction {
        // SAFETY: zeros are a valid `sigaction`, its mask is larger than ours, and the restorer is null
        // or a function.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            (action.sa_sigaction, action.sa_flags) = (self.handler, self.flags as c_int);
            action.sa_restorer = mem::transmute::<usize, Option<extern "C" fn()>>(self.restorer);
            (&raw mut action.sa_mask).cast::<Mask>().write_unaligned(self.mask);
            action
        }
    }

    pub(crate) fn from_library(action: &libc::sigaction) -> Self {
        // SAFETY: its mask is larger than ours.
        let mask = unsafe { (&raw const action.sa_mask).cast::<Mask>().read_unaligned() };
        Self {
            handler: action.sa_sigaction,
            flags: action.sa_flags as u32 as usize,
            restorer: 0,
            mask,
        }
    }

    pub(crate) fn has(&self, flag: c_int) -> bool {
        self.flags & flag as u32 as usize != 0
    }

    pub(crate) fn is_function(&self) -> bool {
        self.handler > libc::SIG_IGN
    }
}

/// An action that handlers on other threads may read while it is replaced.
pub(crate) struct KeptAction([AtomicUsize; 3], AtomicU64);

impl KeptAction {
    pub(crate) const fn new() -> Self {
        Self([const { AtomicUsize::new(0) }; 3], AtomicU64::new(0))
    }

    pub(crate) fn get(&self) -> Action {
        let [flags, restorer, handler] = self.0.each_ref().map(|field| field.load(SeqCst));
        Action { handler, flags, restorer, mask: Mask(self.1.load(SeqCst)) }
    }

    pub(crate) fn set(&self, action: Action) {
        self.1.store(action.mask.0, SeqCst);
        let values = [action.flags, action.restorer, action.handler];
        self.0.iter().zip(values).for_each(|(field, value)| field.store(value, SeqCst));
    }
}

/// Returns `false` where a sandbox forbids it.
pub(crate) fn restore_default(number: c_int) -> bool {
    let action = Action::default();
    // SAFETY: the kernel only reads the action, which has no handler.
    unsafe { syscall!(SYS_rt_sigaction, number, &raw const action, 0, 8) }.is_ok()
}

/// Ends the process with the status that a shell shows for the signal.
pub(crate) fn exit_as_if_by(number: c_int) {
    // SAFETY: no memory is involved.
    _ = unsafe { syscall!(SYS_exit_group, 128 + number) };
}

/// Sends one of this process's threads a signal with a value.
pub(crate) fn queue(thread: u32, number: c_int, value: usize) -> io::Result<usize> {
    /// `siginfo_t`, as `sigqueue` fills it in.
    #[repr(C)]
    struct Queued {
        number_error_code: [c_int; 3],
        _aligned: [usize; 0],
        process_and_user: [u32; 2],
        value: usize,
        _rest: [u8; 128],
    }
    let process = std::process::id();
    let info = Queued {
        number_error_code: [number, 0, libc::SI_QUEUE],
        _aligned: [],
        process_and_user: [process, 0],
        value,
        _rest: [0; 128],
    };
    // SAFETY: the kernel only reads the information.
    unsafe { syscall!(SYS_rt_tgsigqueueinfo, process, thread, number, &raw const info) }
}

/// # Safety
/// `context` is null or points to a `ucontext_t`.
pub(crate) unsafe fn registers(context: *const c_void) -> Option<Registers> {
    // The 32-bit structure is shorter than the longest that `Context` knows.
    let length = Context::MAX_BYTES.min(size_of::<libc::ucontext_t>());
    // SAFETY: as the caller promises.
    let bytes = unsafe { ptr::slice_from_raw_parts(context.cast::<u8>(), length).as_ref() }?;
    Context::LinuxSignal.read(ARCH, bytes)
}

/// A signal whose handler is running on this thread.
#[derive(Clone, Copy)]
pub(crate) struct Signal {
    pub(crate) number: c_int,
    pub(crate) code: c_int,
    pub(crate) info: *mut libc::siginfo_t,
    pub(crate) context: *mut c_void,
}

impl Signal {
    /// # Safety
    /// Each pointer is null, or stays what a handler receives for as long as the value is used.
    pub(crate) unsafe fn new(info: *mut libc::siginfo_t, context: *mut c_void) -> Option<Self> {
        // SAFETY: as the caller promises.
        let read = unsafe { info.as_ref() }.filter(|_| !context.is_null())?;
        Some(Self { number: read.si_signo, code: read.si_code, info, context })
    }

    pub(crate) fn registers(&self) -> Option<Registers> {
        // SAFETY: see `new`.
        unsafe { registers(self.context) }
    }

    /// Where a fault was.
    pub(crate) fn address(&self) -> usize {
        // SAFETY: see `new`; any bytes are a valid address.
        unsafe { (*self.info).si_addr() }.addr()
    }

    pub(crate) fn alternate_stack(&self) -> libc::stack_t {
        // SAFETY: see `new`.
        unsafe { (*self.context.cast::<libc::ucontext_t>()).uc_stack }
    }

    /// The kernel clears `uc_link` and never reads it. Copies of barewalk in one process use it to
    /// agree that only the last one installed, which is called first, reports.
    fn link_field(&self) -> *mut usize {
        self.context.wrapping_byte_add(std::mem::offset_of!(libc::ucontext_t, uc_link)).cast()
    }

    pub(crate) fn is_claimed(&self) -> bool {
        // SAFETY: see `new`.
        unsafe { self.link_field().read() == CLAIMED }
    }

    pub(crate) fn set_claimed(&self, claimed: bool) {
        // SAFETY: see `new`.
        unsafe { self.link_field().write(if claimed { CLAIMED } else { 0 }) };
    }

    /// Tells the copy that has claimed it that it must end the process.
    pub(crate) fn give_back(&self) {
        // SAFETY: see `new`.
        unsafe { self.link_field().write(GIVEN_BACK) };
    }

    pub(crate) fn is_given_back(&self) -> bool {
        // SAFETY: see `new`.
        unsafe { self.link_field().read() == GIVEN_BACK }
    }

    fn mask_field(&self) -> *mut Mask {
        self.context.wrapping_byte_add(std::mem::offset_of!(libc::ucontext_t, uc_sigmask)).cast()
    }

    pub(crate) fn interrupted_mask(&self) -> Mask {
        // SAFETY: see `new`.
        unsafe { self.mask_field().read_unaligned() }
    }

    pub(crate) fn resume_with_mask(&self, mask: Mask) {
        // SAFETY: see `new`.
        unsafe { self.mask_field().write_unaligned(mask) };
    }

    pub(crate) fn resume_with(&self, registers: &Registers) {
        let length = Context::MAX_BYTES.min(size_of::<libc::ucontext_t>());
        // SAFETY: see `new`; nothing else refers to the context meanwhile.
        let bytes = unsafe { std::slice::from_raw_parts_mut(self.context.cast(), length) };
        Context::LinuxSignal.write(registers, bytes);
    }

    /// Whether a process sent it, as opposed to the kernel.
    pub(crate) fn was_sent(&self) -> bool {
        self.code <= 0
    }

    pub(crate) fn was_raised(&self) -> bool {
        // SAFETY: see `new`; a signal that was sent has a sender.
        self.was_sent() && unsafe { (*self.info).si_pid() } as u32 == std::process::id()
    }

    /// Whether the kernel ends the process even if that ignores the signal. It does not for the few
    /// that tell of something in the past.
    pub(crate) fn is_forced(&self) -> bool {
        const SEGV_MTEAERR: c_int = 8;
        let is_notice = matches!(
            (self.number, self.code),
            (libc::SIGSEGV, SEGV_MTEAERR)
                | (libc::SIGBUS, libc::BUS_MCEERR_AO)
                | (libc::SIGTRAP, libc::TRAP_PERF)
        );
        !self.was_sent() && !is_notice
    }

    /// Whether the interrupted instruction causes it, and will do so again on return.
    pub(crate) fn recurs(&self) -> bool {
        self.is_forced()
            && ![libc::SIGABRT, libc::SIGTRAP, libc::SIGSYS].contains(&self.number)
            // SAFETY: see `new`.
            && (self.code != libc::SI_KERNEL || unsafe { cpu::had_protection_fault(self.context.cast()) })
    }

    /// Resumes at the `int3` or the forbidden system call that the thread has already passed. For
    /// such a call, the kernel has put its number and arguments back.
    pub(crate) fn repeat_trap(&self) {
        let Some(mut registers) = self.registers() else { return };
        let is_thumb = registers.marked_pc() != registers.pc();
        let instruction_bytes = match (self.number, self.code) {
            (libc::SIGSYS, _) if ARCH.link().is_some() && !is_thumb => 4,
            (libc::SIGSYS, _) => 2,
            (libc::SIGTRAP, libc::SI_KERNEL) => 1,
            _ => return,
        };
        registers.set_pc(registers.marked_pc().wrapping_sub(instruction_bytes));
        self.resume_with(&registers);
    }

    pub(crate) fn crash(&self) -> Option<(Crash<'static>, Registers)> {
        let registers = self.registers()?;
        // SAFETY: see `new`; any bytes are a valid value.
        let value = unsafe { (*self.info).si_value() };
        let is_known = (self.code, value.sival_ptr.addr()) != (libc::SI_QUEUE, CAUSE_UNKNOWN);
        let (code, address) = (is_known.then_some(self.code), self.address() as u64);
        let crash =
            Crash::of_signal(self.number as u32, code, address, super::thread_id(), registers.pc());
        Some((crash.with_sender(address, std::process::id()), registers))
    }
}
