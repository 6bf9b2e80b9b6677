//! A program with no allocator, which rustc refuses to link if the walker needs one.
#![no_std]
#![no_main]

use barewalk_unwind::{Registers, Scratch, Target, Walk};

#[panic_handler]
fn stop(_: &core::panic::PanicInfo<'_>) -> ! {
    loop {}
}

#[unsafe(no_mangle)]
fn count_frames(target: &dyn Target, scratch: &mut Scratch, registers: Registers) -> usize {
    Walk::new(target, scratch, registers).count()
}
