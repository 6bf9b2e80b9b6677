//! What a signal handler needs of the writers: no heap, little stack, no panic.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    fmt::{self, Write},
    hint::black_box,
};

use barewalk_report::*;

use crate::sample;

/// Measured without optimisation, which takes the most.
const MAX_STACK_BYTES: usize = 8 << 10;

thread_local!(static HEAP_CALLS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: every call is passed on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP_CALLS.set(HEAP_CALLS.get() + 1);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        HEAP_CALLS.set(HEAP_CALLS.get() + 1);
        // SAFETY: the block came from `alloc` above.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Takes `room` bytes and then fails. It notes how deep the stack was at any write.
struct Sink {
    room: usize,
    deepest: usize,
}

impl Write for Sink {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.deepest = self.deepest.min(black_box(&raw const text).addr());
        self.room = self.room.checked_sub(text.len()).ok_or(fmt::Error)?;
        Ok(())
    }
}

fn write_both(report: &Report<'_>, room: usize) -> (fmt::Result, usize) {
    let mut sink = Sink { room, deepest: usize::MAX };
    let result = write!(sink, "{}{}", Text::new(report).coloured(true), Json(report));
    (result, (&raw const sink).addr().saturating_sub(sink.deepest))
}

#[test]
fn collecting_and_writing_never_touch_the_heap() {
    let (report, mut storage) = (sample::full(), [Frame::EMPTY; MAX_FRAMES]);
    let before = HEAP_CALLS.get();
    assert!(before > 0, "the counter is not in use");
    let mut buffer = FrameBuffer::new(&mut storage);
    buffer.extend((0..5000).map(|depth| Frame::new(0x1000 + depth % 3, Method::Code)));
    let threads = [Thread::new(1, buffer.into_frames(), End::Limit)];
    let borrowed = Report { threads: threads[..].into(), ..Report::new(Os::Linux, Arch::X86_64) };
    write_both(&borrowed, usize::MAX).0.unwrap();
    write_both(&report, usize::MAX).0.unwrap();
    assert_eq!(HEAP_CALLS.get(), before);
}

#[test]
fn writing_takes_little_stack() {
    let (_, bytes) = write_both(&sample::full(), usize::MAX);
    assert!((1..MAX_STACK_BYTES).contains(&bytes), "{bytes}");
}

#[test]
fn a_full_output_is_an_error_wherever_it_strikes() {
    let report = sample::full();
    for room in (0..sample::TEXT.len() + sample::JSON.len()).step_by(7) {
        assert!(write_both(&report, room).0.is_err(), "{room}");
    }
}

#[test]
fn extreme_numbers_do_not_panic() {
    let mut report = sample::full();
    report.process.unix_seconds = Some(u64::MAX);
    report.modules.to_mut().push(Module {
        base: u64::MAX - 1,
        size: u64::MAX,
        ..Module::default()
    });
    let frame =
        Frame { omitted: u64::MAX, frame: Some(u64::MAX), ..Frame::new(u64::MAX, Method::Scan) };
    report.threads.to_mut().push(Thread::new(u64::MAX, vec![frame; 20], End::Root));
    assert!(write_both(&report, usize::MAX).0.is_ok());
}
