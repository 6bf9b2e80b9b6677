//! rusty CASE. With `WITHOUT` in the environment it does not install barewalk.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::{c_int, c_void};
use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Barrier, Mutex};
use std::{env, panic, thread};

unsafe extern "C" {
    fn setrlimit(resource: c_int, limits: &[usize; 2]) -> c_int;
    fn dl_iterate_phdr(visit: extern "C" fn(usize, usize, usize) -> c_int, data: *mut c_void);
}

/// An allocator whose lock a thread can be stopped in.
struct Locked(Mutex<()>);

#[global_allocator]
static ALLOCATOR: Locked = Locked(Mutex::new(()));

unsafe impl GlobalAlloc for Locked {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let _lock = self.0.lock();
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let _lock = self.0.lock();
        unsafe { System.dealloc(block, layout) }
    }
}

#[inline(never)]
#[unsafe(no_mangle)]
fn crash() {
    *black_box(unsafe { &mut *black_box(8 as *mut u8) }) = 1;
}

#[inline(never)]
#[unsafe(no_mangle)]
fn recurse(depth: usize) -> usize {
    if black_box(true) { black_box(recurse(depth + 1)) } else { depth }
}

#[inline(never)]
#[unsafe(no_mangle)]
fn fail() {
    // On Arm, LLVM loses the return address of a function whose only call cannot return.
    if std::process::id() != 0 {
        panic!("the kettle is {}", black_box("empty"));
    }
}

extern "C" fn cannot_unwind() {
    fail();
}

static HELD: Barrier = Barrier::new(2);
static DONE: AtomicBool = AtomicBool::new(false);

#[inline(never)]
#[unsafe(no_mangle)]
extern "C" fn hold_loader(_: usize, _: usize, _: usize) -> c_int {
    HELD.wait();
    while !DONE.load(SeqCst) {
        thread::sleep(std::time::Duration::from_millis(1));
    }
    1
}

#[inline(never)]
#[unsafe(no_mangle)]
fn churn() {
    HELD.wait();
    while !DONE.load(SeqCst) {
        black_box(vec![0u8; 100_000]);
    }
}

#[inline(never)]
#[unsafe(no_mangle)]
fn watchdog() {
    let start = |name: &str, work: fn()| {
        let thread = thread::Builder::new().name(name.into()).spawn(work).unwrap();
        HELD.wait();
        thread
    };
    let allocator = start("allocator", churn);
    let loader = start("loader", || unsafe { dl_iterate_phdr(hold_loader, std::ptr::null_mut()) });
    let rival = thread::spawn(|| (0..10).for_each(|_| drop(barewalk::all_threads())));
    for _ in 0..20 {
        let stacks = barewalk::all_threads().unwrap();
        let first = stacks.threads().next().unwrap();
        assert_eq!(first.id(), std::process::id().into());
        assert!(first.frames().next().unwrap().module.unwrap().0.ends_with("/rusty"));
        println!("{}", stacks.to_json());
    }
    DONE.store(true, SeqCst);
    [allocator, loader, rival].map(|thread| thread.join().unwrap());
}

fn main() {
    const RLIMIT_CORE: c_int = 4;
    unsafe { setrlimit(RLIMIT_CORE, &[0, 0]) };
    if env::var_os("WITHOUT").is_none() {
        barewalk::Builder::new().version("3.1").install().unwrap();
        barewalk::set_note("tea", "green");
    }
    match &*env::args().nth(1).unwrap() {
        "crash" => crash(),
        "overflow" => _ = recurse(0),
        "overflow_in_thread" => _ = thread::spawn(|| recurse(0)).join(),
        "eight_threads" => thread::scope(|scope| {
            static TOGETHER: Barrier = Barrier::new(8);
            (0..8).for_each(|_| _ = scope.spawn(|| (TOGETHER.wait(), crash())));
        }),
        "panic" => fail(),
        "panic_in_callback" => black_box(cannot_unwind as extern "C" fn())(),
        "panic_passed_on" => _ = thread::spawn(fail).join().map_err(panic::resume_unwind),
        "panic_caught" => _ = (panic::catch_unwind(fail), thread::spawn(fail).join()),
        "panic_caught_then_abort" => {
            _ = panic::catch_unwind(fail).map_err(|_| std::process::abort())
        }
        _ => watchdog(),
    }
    black_box(());
}
