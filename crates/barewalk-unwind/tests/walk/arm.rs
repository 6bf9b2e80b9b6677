//! A32 and Thumb code. `outer` is found only if its callee's rule gives the right stack pointer.

use barewalk_unwind::{Arch, Method, Register};

use crate::{
    listing::{CALLER, Listing, STALE},
    made_up::{MODULE, MadeUp, STACK},
    tables::le32,
    verdict::assert_proved_callers,
};

const LINK: Register = Register(14);
const STATUS: Register = Register(15);
const THUMB: u64 = 1;

fn functions() -> Listing {
    Listing::new(
        Arch::Arm,
        "
        000 <outer>:
            10 40 2d e9  push {r4, lr}
            33 ff 2f e1  blx r3
        008 <in_outer>:
            10 80 bd e8  pop {r4, pc}
        020 <variadic>:
            0c b4        push {r2, r3}
        022 <pushed_arguments>:
            00 b5        push {lr}
            2d ed 02 8b  vpush {d8}
            81 b0        sub sp, 4
            98 47        blx r3
        02c <in_variadic>:
            01 b0        add sp, 4
            bd ec 02 8b  vpop {d8}
            5d f8 04 eb  pop {lr}
        036 <popped_link>:
            02 b0        add sp, 8
            70 47        bx lr
        040 <predicated>:
            10 b5        push {r4, lr}
            82 b0        sub sp, 8
        044 <before_block>:
            00 28        cmp r0, 0
            04 bf        itt eq
            02 b0        addeq sp, 8
        04a <in_block>:
            10 bd        popeq {r4, pc}
            02 b0        add sp, 8
            10 bd        pop {r4, pc}
        060 <switching>:
            10 b5        push {r4, lr}
        062 <before_switch>:
            01 28        cmp r0, 1
            03 d8        bhi 06e
            df e8 00 f0  tbb [pc, r0]
            02 03        the table
            10 bd        an instruction that nothing reaches
            ff de        udf
            10 bd        pop {r4, pc}
        080 <dying>:
            10 b5        push {r4, lr}
            82 b0        sub sp, 8
            00 48        ldr r0, [pc]
            98 47        blx r3
        088 <in_dying>:
            00 bd 00 00  a constant that reads as pop {pc}
        ",
    )
}

fn in_thumb(code: &Listing, label: &str, frame: &[u64]) -> MadeUp {
    let mut program = code.stopped(label, &[frame, &[0, CALLER]].concat());
    program.registers.set_pc(code.at(label) | THUMB);
    program.with_register(LINK, STALE).with_register(STATUS, 0)
}

#[test]
fn a_thumb_frame_returns_to_a32_from_anywhere_in_its_function() {
    let code = functions();
    let back = code.at("in_outer");
    for (label, frame, link) in [
        ("variadic", &[][..], back),
        ("pushed_arguments", &[STALE, STALE], back),
        ("in_variadic", &[STALE, STALE, STALE, back, STALE, STALE], STALE),
        ("popped_link", &[STALE, STALE], back),
        ("before_block", &[STALE, STALE, STALE, back], STALE),
        ("before_switch", &[STALE, back], STALE),
    ] {
        let program = in_thumb(&code, label, frame).with_register(LINK, link);
        assert_proved_callers(&program, &[back, CALLER]);
        assert_eq!(program.walk().0[0].pc, code.at(label), "the Thumb bit is left out");
    }
}

#[test]
fn within_a_conditional_epilogue_the_flags_decide() {
    const ZERO: u64 = 1 << 30;
    let code = functions();
    let back = code.at("in_outer");
    for (flags, frame) in [(ZERO, &[STALE, back][..]), (0, &[STALE, STALE, STALE, back])] {
        let program = in_thumb(&code, "in_block", frame).with_register(STATUS, flags);
        assert_proved_callers(&program, &[back, CALLER]);
    }
}

#[test]
fn a_constant_after_a_call_is_not_run() {
    let code = functions();
    let (dying, back) = (code.at("in_dying"), code.at("in_outer"));
    let program =
        in_thumb(&code, "variadic", &[STALE, 0, 0, back]).with_register(LINK, dying | THUMB);
    assert_proved_callers(&program, &[dying, back, CALLER]);
}

/// Gives the whole module one entry.
fn with_index(program: MadeUp, entry: &[u32]) -> MadeUp {
    const PT_ARM_EXIDX: u32 = 0x7000_0001;
    let to_code = 0x1000u32.wrapping_sub(0x2000) & 0x7fff_ffff;
    program
        .with(MODULE + 64 + 3 * 32, &le32(&[PT_ARM_EXIDX, 0x2000, 0x2000, 0, 8, 8, 4, 4]))
        .with(MODULE + 0x2000, &le32(&[&[to_code], entry].concat()))
}

#[test]
fn the_index_serves_callers_and_never_ends_a_stack() {
    const CANNOT_UNWIND: u32 = 1;
    let code = functions();
    let back = code.at("in_outer");
    for (entry, method) in [
        // pop {r4, lr}: in the index itself, in the long form, and after a language's routine.
        (&[0x80a8_b0b0][..], Method::Table),
        (&[4, 0x8101_0040, 0x8401_b0b0], Method::Table),
        (&[4, 0x100, 0x00a8_b0b0], Method::Table),
        (&[CANNOT_UNWIND], Method::Code),
    ] {
        let program = with_index(in_thumb(&code, "variadic", &[]).with_register(LINK, back), entry);
        assert_eq!(program.callers()[..2], [(back, Method::Code, false), (CALLER, method, false)]);
    }
}

#[test]
fn each_signal_return_resumes_in_the_interrupted_instruction_set() {
    let code = functions();
    let (back, trampoline) = (code.at("in_outer"), MODULE + 0x1800);
    for (bytes, mark, info_words) in [
        (&b"\xad\x70\xa0\xe3\0\0\0\xef"[..], 0, 32),
        (b"\x77\x70\xa0\xe3\x77\0\x90\xef", 0, 0),
        (b"\x4f\xf0\xad\x07\0\xdf", THUMB, 32),
        (b"\x77\x27\0\xdf", THUMB, 0),
    ] {
        let mut words = vec![0; info_words + 8 + 13];
        let sp = STACK + 4 * (words.len() as u64 + 4);
        words.extend([sp, back, code.at("variadic"), 1 << 5]);
        let program = in_thumb(&code, "variadic", &words).with(trampoline, bytes);
        let program = program.with_register(LINK, trampoline | mark);
        assert_proved_callers(&program, &[trampoline, code.at("variadic"), back, CALLER]);
    }
}
