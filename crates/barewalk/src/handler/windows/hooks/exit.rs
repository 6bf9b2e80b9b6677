//! `ExitProcess`, which ends all other threads before any callback hears of it, and tells none
//! the status.
//!
//! Only after a crash or a panic, each module's import of it is pointed here. Then a `main` that
//! returns waits for the report, and a panic's exit status is seen.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::{mem, ptr};

use windows_sys::Win32::System::Memory::{
    PAGE_EXECUTE_READWRITE, PAGE_READWRITE, PAGE_TARGETS_NO_UPDATE, VirtualProtect,
};

use super::super::ending;
use crate::handler;
use crate::sys::Pages;
use crate::sys::platform::{memory, modules, nt};

static EXIT_PROCESS: AtomicUsize = AtomicUsize::new(0);
static CALLBACK: OnceLock<fn(i32)> = OnceLock::new();

pub(super) fn prepare() {
    let address = nt::system_function(c"kernel32.dll", c"ExitProcess");
    EXIT_PROCESS.store(address.map_or(0, |address| address.expose_provenance()), SeqCst);
}

pub(crate) fn at_exit(callback: fn(i32)) {
    _ = CALLBACK.set(callback);
    divert();
}

pub(in super::super) fn divert() {
    let (real, pages) = (EXIT_PROCESS.load(SeqCst), Pages::new());
    modules::each(&pages, &mut |base, _| {
        let slots = modules::import_slots(&pages, base).unwrap_or_default();
        for slot in slots.step_by(size_of::<usize>()) {
            if real != 0 && modules::word(&pages, slot) == Some(real) {
                replace(slot, real);
            }
        }
    });
}

fn replace(slot: usize, real: usize) {
    let (slot, bytes) = (ptr::with_exposed_provenance_mut::<usize>(slot), size_of::<usize>());
    // Some linkers put the imports on a page of code, which other threads may be running. Without the
    // flag, Control Flow Guard would afterwards allow a call to any byte of that page.
    let (open, flag) = match memory::is_executable(slot.addr()) {
        true => (PAGE_EXECUTE_READWRITE, PAGE_TARGETS_NO_UPDATE),
        false => (PAGE_READWRITE, 0),
    };
    let mut before = 0;
    // SAFETY: the slot is aligned and made writable, and gets a function of the same type.
    unsafe {
        if slot.is_aligned() && VirtualProtect(slot.cast(), bytes, open | flag, &mut before) != 0 {
            let ours = exit_process as *const () as usize;
            _ = AtomicUsize::from_ptr(slot).compare_exchange(real, ours, SeqCst, SeqCst);
            VirtualProtect(slot.cast(), bytes, before | flag, &mut before);
        }
    }
}

extern "system" fn exit_process(status: u32) -> ! {
    handler::wait_for_report();
    ending::wait();
    if let Some(callback) = CALLBACK.get() {
        callback(status as i32);
    }
    // SAFETY: imports lead here only once this is the address of `ExitProcess`.
    unsafe {
        mem::transmute::<usize, extern "system" fn(u32) -> !>(EXIT_PROCESS.load(SeqCst))(status)
    }
}
