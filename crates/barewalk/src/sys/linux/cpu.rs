//! What only some CPUs ask of a signal handler.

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
    }
    _ => {
        pub(crate) fn allow_misaligned_access() {}

        pub(crate) unsafe fn had_protection_fault(_context: *const libc::ucontext_t) -> bool {
            false
        }
    }
}
