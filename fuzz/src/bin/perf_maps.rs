//! The maps in which runtimes name their generated code.
#![no_main]

use barewalk_report::{Arch, End, Frame, Method, Os, Report, Thread};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let frames = [0, 0x1000, 0x1010, u64::MAX].map(|pc| Frame::new(pc, Method::Scan));
    let threads = vec![Thread::new(1, frames.to_vec(), End::Root)].into();
    let mut report = Report { threads, ..Report::new(Os::Linux, Arch::X86_64) };
    assert!(barewalk_symbols::name_generated_code(&mut report, input));
});
