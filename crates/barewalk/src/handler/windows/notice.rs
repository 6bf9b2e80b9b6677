//! What this process tells `barewalk run`, so that the two give one report between them.

use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use barewalk_report::notice;
use windows_sys::Win32::Foundation::INVALID_HANDLE_VALUE;
use windows_sys::Win32::System::Memory::{
    CreateFileMappingA, FILE_MAP_WRITE, MapViewOfFile, PAGE_READWRITE,
};

use crate::handler::{Fault, Origin};
use crate::sys::platform::nt::Handle;
use crate::sys::since_1970;

type Notice = notice::Notice<AtomicU64>;

static NOTICE: OnceLock<&Notice> = OnceLock::new();

/// Runs at install. Where it fails, `run` merely reports as well.
pub(super) fn prepare() {
    let name = notice::name(std::process::id());
    let (memory, bytes) = (INVALID_HANDLE_VALUE, size_of::<Notice>());
    // SAFETY: the name ends in a zero. The view is aligned, valid with any bits, and never unmapped.
    unsafe {
        let mapping =
            CreateFileMappingA(memory, ptr::null(), PAGE_READWRITE, 0, bytes as u32, name.as_ptr());
        // The name lasts only as long as a handle does.
        let Ok(mapping) = Handle::new(mapping).map(Handle::leak) else { return };
        let view = MapViewOfFile(mapping, FILE_MAP_WRITE, 0, 0, bytes).Value;
        _ = view.cast::<Notice>().as_ref().map(|notice| NOTICE.set(notice));
    }
}

pub(super) fn hooked() {
    if let Some(notice) = NOTICE.get() {
        notice.hooks.fetch_add(1, SeqCst);
    }
}

pub(super) fn unhooked() {
    if let Some(notice) = NOTICE.get() {
        notice.hooks.fetch_sub(1, SeqCst);
        notice.is_dying.store(0, SeqCst);
    }
}

pub(super) fn reported(fault: &Fault<'_>) {
    if let Some(notice) = NOTICE.get() {
        notice.reports.fetch_add(1, SeqCst);
        // We are not told whether a handler that asks for a report goes on to recover.
        notice.is_dying.fetch_or((fault.origin != Origin::Asked).into(), SeqCst);
        notice.thread.store(fault.crash.thread, SeqCst);
        notice.pc.store(fault.registers.pc(), SeqCst);
        notice.unix_seconds.store(since_1970().as_secs(), SeqCst);
    }
}

/// The program goes on after its report, so `run` must report a later fail-fast.
pub(super) fn recovered() {
    if let Some(notice) = NOTICE.get() {
        notice.is_dying.store(0, SeqCst);
        notice.thread.store(0, SeqCst);
    }
}
