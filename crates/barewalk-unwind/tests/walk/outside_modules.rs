//! A pc in generated code, or in no code at all.

use std::cell::RefCell;

use barewalk_unwind::{Arch, Scratch};

use crate::{
    headers::as_dll,
    listing::{CALLER, Listing, STALE},
    made_up::{GENERATED, MadeUp, STACK},
    verdict::{Verdict::Proved, assert_proved_callers, assert_steps},
};

const UNMAPPED: u64 = 0x1234_5678;

fn at(pc: u64, mut program: MadeUp) -> MadeUp {
    program.registers.set_pc(pc);
    program
}

fn calls_a_pointer() -> Listing {
    Listing::new(
        Arch::X86_64,
        "
        000 <function>:
            53     push rbx
            ff d0  call rax
        003 <returned>:
            5b     pop rbx
            c3     ret
        ",
    )
}

#[test]
fn a_call_through_a_bad_pointer_is_left_through_the_top_word() {
    let code = calls_a_pointer();
    for pc in [0, UNMAPPED, STACK] {
        let program = code.stopped("function", &[code.at("returned"), STALE, CALLER]);
        assert_steps(&at(pc, program.with_fp(STACK)), &[Proved(0), Proved(2)]);
    }
}

#[test]
fn a_return_to_a_bad_address_is_not_taken_for_a_call() {
    // The word on top is a local of the true caller, whose return address was smashed.
    let code = Listing::new(
        Arch::X86_64,
        "
        000 <earlier>:
            e8 3b 00 00 00  call leaf
        005 <returned_earlier>:
            c3              ret
        040 <leaf>:
            c3              ret
        ",
    );
    let program = code.stopped("leaf", &[UNMAPPED, code.at("returned_earlier"), CALLER]);
    let program = program.with_register(Arch::X86_64.sp(), code.slot(1));
    assert_proved_callers(&at(UNMAPPED, program), &[]);
}

#[test]
fn a_frame_pointer_is_no_proof_where_the_code_is_gone_and_a_return_address_lies_below_it() {
    // A library has unloaded itself. Neither it nor its caller keeps a frame pointer.
    let code = Listing::new(
        Arch::X86,
        "
        000 <closes_library>:
            56     push esi
            ff d0  call eax
        003 <returned>:
            5e     pop esi
            c3     ret
        ",
    );
    let words = [UNMAPPED, 0, 0, code.at("returned"), 0, CALLER, code.slot(8), STALE, 0, CALLER];
    let program = as_dll(code.stopped("returned", &words), "a.dll").with_fp(code.slot(6));
    assert_proved_callers(&at(UNMAPPED, program.with_register(Arch::X86.sp(), code.slot(2))), &[]);
}

#[test]
fn generated_code_is_followed_like_any_other() {
    let code = calls_a_pointer();
    let mut program = code.stopped("function", &[STALE, 0, 0, code.at("returned"), STALE, CALLER]);
    program.generated = b"\x48\x83\xc4\x18\xc3".into(); // add rsp, 24; ret
    assert_steps(&at(GENERATED, program), &[Proved(3), Proved(5)]);
}

#[test]
fn no_rule_for_generated_code_outlasts_its_walk() {
    let mut program = at(GENERATED, calls_a_pointer().stopped("function", &[STALE, CALLER]));
    program.kept = Some(RefCell::default());
    let mut scratch = Box::new(Scratch::new());
    let versions = [
        (b"\x90\xc3", STALE),  // nop; ret
        (b"\x5b\xc3", CALLER), // pop rbx; ret
    ];
    for (code, caller) in versions {
        program.generated = code.into();
        let (frames, _) = program.walk_in(&mut scratch);
        assert_eq!((frames[1].pc, frames[1].guess), (caller, false));
    }
}
