//! rust_program CASE: barewalk as a Rust program uses it. The allocator aborts once it is barred.

use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::Duration;
use std::{env, io, panic, process, thread};

#[link(name = "kernel32")]
unsafe extern "system" {
    safe fn GetProcessHeap() -> isize;
    safe fn HeapLock(heap: isize) -> i32;
    safe fn HeapUnlock(heap: isize) -> i32;
    safe fn TerminateProcess(process: isize, code: u32) -> i32;
    fn LoadLibraryA(name: *const u8) -> isize;
    safe fn FreeLibrary(module: isize) -> i32;
}

static BARRED: AtomicBool = AtomicBool::new(false);
static READY: AtomicU32 = AtomicU32::new(0);

struct Watched;

#[global_allocator]
static ALLOCATOR: Watched = Watched;

fn refuse_if_barred() {
    if BARRED.load(SeqCst) {
        TerminateProcess(-1, 99);
    }
}

unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        refuse_if_barred();
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        refuse_if_barred();
        unsafe { System.dealloc(block, layout) }
    }
}

#[inline(never)]
fn divide() {
    unsafe { std::arch::asm!("idiv {:e}", in(reg) 0, inout("eax") 1 => _, inout("edx") 0 => _) };
}

#[inline(never)]
fn recurse(depth: u32) -> u32 {
    black_box(if black_box(true) { recurse(depth + 1) } else { 0 })
}

#[inline(never)]
fn give_up() {
    if black_box(true) {
        panic!("no such key");
    }
}

#[inline(never)]
extern "C" fn cannot_unwind() {
    give_up();
    black_box(());
}

#[inline(never)]
fn hold_locks() {
    READY.fetch_add(1, SeqCst);
    loop {
        HeapLock(GetProcessHeap());
        thread::sleep(Duration::from_millis(2));
        HeapUnlock(GetProcessHeap());
        FreeLibrary(unsafe { LoadLibraryA(c"version.dll".as_ptr().cast()) });
    }
}

#[inline(never)]
fn watch() {
    thread::Builder::new().name("holder".into()).spawn(hold_locks).unwrap();
    while READY.load(SeqCst) == 0 {
        thread::yield_now();
    }
    // Two watchdogs at once must not stop one another.
    let second = thread::spawn(|| (0..10).for_each(|_| drop(barewalk::all_threads().unwrap())));
    for _ in 0..20 {
        println!("{}", barewalk::all_threads().unwrap().to_json());
    }
    second.join().unwrap();
    TerminateProcess(-1, 0);
}

fn main() {
    let case = env::args().nth(1).unwrap();
    // Wine makes this variable itself.
    if let Some(folder) = env::var_os("SPARE") {
        unsafe { env::set_var("LOCALAPPDATA", folder) };
    }
    if case != "watch" {
        barewalk::Builder::new().version("1.2").minidump(true).install().unwrap();
        barewalk::set_note("document", "draft");
    }
    match &*case {
        "divide" => {
            BARRED.store(true, SeqCst);
            divide();
        }
        "overflow" => _ = recurse(0),
        "panic" => give_up(),
        "panic-and-close" => {
            let _closed_by_unwinding =
                unsafe { OwnedHandle::from_raw_handle(io::stderr().as_raw_handle()) };
            give_up();
        }
        "cannot-unwind" => cannot_unwind(),
        "caught" => _ = panic::catch_unwind(give_up),
        "worker" => _ = thread::spawn(give_up).join(),
        "watch" => watch(),
        "list" => println!("{} earlier", barewalk::earlier_reports().unwrap().len()),
        _ => process::exit(2),
    }
    black_box(());
}
