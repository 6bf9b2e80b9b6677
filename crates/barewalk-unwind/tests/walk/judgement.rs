//! What must not be called proved, though a rule or the stack speaks for it.

use barewalk_unwind::{Arch, End, Method, Os};

use crate::{
    headers::as_dll,
    listing::{CALLER, Listing, STALE},
    tables::with_eh_frame,
    verdict::{
        Verdict::{Ends, Guess, Proved},
        assert_proved_callers, assert_steps, explanation,
    },
};

/// def_cfa_offset 16
const ONE_PUSH: &[u8] = b"\x0e\x10";

#[test]
fn a_table_that_saves_a_register_above_its_return_address_is_not_used() {
    let code = Listing::new(
        Arch::X86_64,
        "
        000 <function>:
            53  push rbx
        001 <pc>:
            5b  pop rbx
            c3  ret
        ",
    );
    // The return address is on top, and rbx is at CFA + 8: offset_extended_sf rbx, -1
    let program = with_eh_frame(code.stopped("pc", &[STALE, CALLER, 0]), b"\x11\x03\x7f");
    assert_steps(&program, &[Proved(1)]);
    assert_eq!(program.callers()[0].1, Method::Code);
}

#[test]
fn nor_is_a_path_that_restores_a_register_from_above_its_return_address() {
    // The callee does not return, and behind it lies a block of some other function.
    let code = Listing::new(
        Arch::X86_64,
        "
        000 <function>:
            48 83 ec 18     sub rsp, 24
        004 <pc>:
            ff d0           call rax
        006 <other_block>:
            48 8b 5c 24 20  mov rbx, [rsp+32]
            59              pop rcx
            c3              ret
        ",
    );
    assert_steps(&code.stopped("pc", &[0, STALE, 0, CALLER, 0]), &[Proved(3)]);
}

/// Only `function` has a table.
fn three_callees() -> Listing {
    Listing::new(
        Arch::X86_64,
        "
        000 <function>:
            53                 push rbx
        001 <pc>:
            5b                 pop rbx
            c3                 ret
        100 <unrelated>:
            31 c0              xor eax, eax
            c3                 ret
        120 <forwarder>:
            85 ff              test edi, edi
            0f 85 d8 fe ff ff  jne function
            c3                 ret
        140 <caller>:
            50                 push rax
            e8 ba ff ff ff     call unrelated
        146 <after_unrelated>:
            e8 d5 ff ff ff     call forwarder
        14b <after_forwarder>:
            59                 pop rcx
            c3                 ret
        ",
    )
}

#[test]
fn a_return_address_whose_call_cannot_lead_to_the_function_is_a_guess() {
    let code = three_callees();
    let program = || code.stopped("pc", &[0, code.at("after_unrelated"), 0, 0]);
    assert_steps(&program(), &[Guess(1)]);
    assert_steps(&with_eh_frame(program(), ONE_PUSH), &[Guess(1)]);
}

#[test]
fn a_return_address_whose_call_leads_there_by_a_tail_call_is_proved() {
    let code = three_callees();
    let program = || code.stopped("pc", &[STALE, code.at("after_forwarder"), STALE, CALLER]);
    assert_steps(&program(), &[Proved(1), Proved(3)]);
    assert_steps(&with_eh_frame(program(), ONE_PUSH), &[Proved(1), Proved(3)]);
}

#[test]
fn a_damaged_saved_frame_pointer_gives_no_unmarked_frame() {
    let code = Listing::new(
        Arch::X86_64,
        "
        000 <middle>:
            55              push rbp
            48 89 e5        mov rbp, rsp
            48 83 ec 20     sub rsp, 32
            e8 f3 00 00 00  call inner
        00d <in_middle>:
            c9              leave
            c3              ret
        100 <inner>:
            55              push rbp
            48 89 e5        mov rbp, rsp
        104 <pc>:
            5d              pop rbp
            c3              ret
        120 <recursive>:
            55              push rbp
            48 89 e5        mov rbp, rsp
            ff cf           dec edi
            74 05           je in_recursive
            e8 f3 ff ff ff  call recursive
        12d <in_recursive>:
            5d              pop rbp
            c3              ret
        ",
    );
    // An earlier recursion has left two frame records among the locals of `middle`.
    let (in_middle, dead) = (code.at("in_middle"), code.at("in_recursive"));
    let with_saved_fp = |index| {
        let words =
            [code.slot(index), in_middle, code.slot(4), dead, code.slot(6), dead, 0, CALLER];
        code.stopped("pc", &words).with_fp(code.slot(0))
    };
    // def_cfa rbp, 16; rbp is at CFA - 16
    let with_table = |program| with_eh_frame(program, b"\x0c\x06\x10\x86\x02");
    for program in [with_saved_fp(6), with_table(with_saved_fp(6))] {
        assert_steps(&program, &[Proved(1), Proved(7)]);
    }
    for program in [with_saved_fp(2), with_table(with_saved_fp(2))] {
        // The frame's size is fixed, so its true caller may still be proved.
        let callers = program.callers();
        let unmarked = Vec::from_iter(callers.iter().filter(|it| !it.2).map(|it| it.0));
        let is_true = unmarked == [in_middle] || unmarked == [in_middle, CALLER];
        assert!(is_true, "{}", explanation(&program));
    }
}

#[test]
fn a_guessed_entry_does_not_overrule_a_table_whose_slot_is_smashed() {
    // The aligned block could pass for a function with one word in its frame.
    let code = Listing::new(
        Arch::X86_64,
        "
        000 <function>:
            48 83 ec 20                       sub rsp, 32
            66 66 2e 0f 1f 84 00 00 00 00 00  .nops 11
            90                                nop
        010 <aligned_block>:
            50                                push rax
        011 <pc>:
            e8 ea 00 00 00                    call die
        100 <die>:
            0f 0b                             ud2
        ",
    );
    let words = [0, STALE, 0, 0x4141_4141, 0x4141_4141, 0x4141_4141];
    // def_cfa_offset 48
    let program = with_eh_frame(code.stopped("pc", &words), b"\x0e\x30");
    assert_steps(&program, &[Ends(End::BadReturnAddress)]);
}

#[test]
fn a_frame_record_is_no_proof_without_code_where_a_return_address_lies_below_it() {
    let code = Listing::new(
        Arch::X86,
        "
        000 <pc>:
            c3  ret
        ",
    );
    let with_top = |top| {
        let words = [0, top, code.slot(4), STALE, code.slot(6), STALE, 0, 0];
        let mut program = code.stopped("pc", &words).on(Os::Windows);
        program.has_code = false;
        program.with_fp(code.slot(2))
    };
    assert_steps(&with_top(0), &[Proved(3)]);
    assert_proved_callers(&with_top(CALLER), &[]);
}

#[test]
fn a_zero_return_address_is_the_root_only_in_ntdll_and_with_no_frame_above() {
    let code = Listing::new(
        Arch::X86,
        "
        000 <function>:
            53  push ebx
        001 <pc>:
            5b  pop ebx
            c3  ret
        ",
    );
    let in_dll = |name, above| as_dll(code.stopped("pc", &[0, 0, 0, above]), name);
    assert_steps(&in_dll("ntdll.dll", 0), &[Ends(End::Root)]);
    assert_steps(&in_dll("ntdll.dll", CALLER), &[Ends(End::BadReturnAddress)]);
    assert_steps(&in_dll("other.dll", 0), &[Ends(End::BadReturnAddress)]);
}
