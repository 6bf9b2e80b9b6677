//! What only some CPUs ask of a signal handler.

use std::ffi::c_int;

use super::signal::Mask;

cfg_select! {
    any(target_arch = "x86", target_arch = "x86_64") => {
        /// The kernel leaves this flag set for a handler, whose own code would then fault. The
        /// return from the signal puts it back.
        #[inline(always)]
        pub(crate) fn allow_misaligned_access() {
            const ALIGNMENT_CHECK_BIT: u32 = 18;
            // SAFETY: it changes that one flag, and leaves the stack as it was.
            unsafe {
                cfg_select! {
                    target_arch = "x86" => {
                        std::arch::asm!("pushfd", "btr dword ptr [esp], {}", "popfd", const ALIGNMENT_CHECK_BIT);
                    }
                    _ => {
                        std::arch::asm!("pushfq", "btr dword ptr [rsp], {}", "popfq", const ALIGNMENT_CHECK_BIT);
                    }
                }
            }
        }

        /// Whether the thread's last exception was #SS or #GP, which come as plain `SI_KERNEL`.
        ///
        /// # Safety
        /// `context` is what a handler receives.
        pub(crate) unsafe fn had_protection_fault(context: *const libc::ucontext_t) -> bool {
            // SAFETY: as the caller promises.
            matches!(unsafe { (*context).uc_mcontext.gregs[libc::REG_TRAPNO as usize] }, 12 | 13)
        }

        fn word(memory: &dyn barewalk_unwind::Memory, address: usize) -> Option<usize> {
            memory.array(address as u64).map(usize::from_ne_bytes)
        }

        /// The signal, code and address of the fault that the context at this address was saved for,
        /// if it is one that `is_wanted`. `mask` is that of its handler.
        pub(crate) fn fault_in(
            context: usize,
            pc: u64,
            mask: Mask,
            is_wanted: &dyn Fn(c_int) -> bool,
        ) -> Option<(c_int, c_int, u64)> {
            /// The CPU sets it for a fault, but also for an interrupt within a `rep` instruction.
            const RESUME_FLAG: usize = 1 << 16;
            /// The old mask and `cr2` follow the registers and a pointer.
            const FAULT_ADDRESS: c_int = if cfg!(target_arch = "x86") { 21 } else { 22 };
            const INFO_OFFSET: isize = if cfg!(target_arch = "x86") { -128 } else { 304 };
            const FPE_INTDIV: c_int = 1;
            const ILL_ILLOPN: c_int = 2;
            const SEGV_MAPERR: c_int = 1;
            const SEGV_ACCERR: c_int = 2;
            let registers = context + std::mem::offset_of!(libc::ucontext_t, uc_mcontext);
            let pages = crate::sys::Pages::new();
            let saved = |index: c_int| {
                word(&pages, registers + index as usize * size_of::<usize>())
            };
            saved(libc::REG_EFL).filter(|flags| flags & RESUME_FLAG != 0)?;
            let fault = match saved(libc::REG_TRAPNO)? {
                0 => (libc::SIGFPE, FPE_INTDIV, pc),
                6 => (libc::SIGILL, ILL_ILLOPN, pc),
                13 => (libc::SIGSEGV, libc::SI_KERNEL, 0),
                14 => {
                    let address = saved(FAULT_ADDRESS)?;
                    let page = address & !(crate::sys::PAGE_BYTES - 1);
                    // SAFETY: with this flag the call only asks whether the page is mapped.
                    let is_mapped = unsafe { super::call::syscall!(SYS_msync, page, 1, libc::MS_ASYNC) }.is_ok();
                    match (is_wanted(libc::SIGSEGV), is_wanted(libc::SIGBUS) && is_mapped) {
                        (true, true) => return None,
                        (false, true) => (libc::SIGBUS, libc::BUS_ADRERR, address as u64),
                        _ => (libc::SIGSEGV, if is_mapped { SEGV_ACCERR } else { SEGV_MAPERR }, address as u64),
                    }
                }
                _ => return None,
            };
            // The exception outlasts its signal, so the frame might be a timer's. But that one's
            // handler would block more than fatal signals, and its information would differ.
            let blocked = mask.0 as u32 & !(saved(FAULT_ADDRESS - 1)? as u32);
            let is_informed = || {
                let number = word(&pages, context.wrapping_add_signed(INFO_OFFSET))?;
                Some(number as c_int == fault.0)
            };
            let is_own = blocked & Mask::all_but(&super::signal::FATAL).0 as u32 == 0 || is_informed()?;
            (is_own && is_wanted(fault.0)).then_some(fault)
        }
    }
    _ => {
        pub(crate) fn allow_misaligned_access() {}

        pub(crate) unsafe fn had_protection_fault(_context: *const libc::ucontext_t) -> bool {
            false
        }

        /// Nothing in a context tells a fault's own exception from an earlier one's.
        pub(crate) fn fault_in(_: usize, _: u64, _: Mask, _: &dyn Fn(c_int) -> bool) -> Option<(c_int, c_int, u64)> {
            None
        }
    }
}
