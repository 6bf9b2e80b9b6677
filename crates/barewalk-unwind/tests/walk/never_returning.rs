//! Calls that never return, and the cold halves that compilers move them to.

use barewalk_unwind::Arch;

use crate::{
    listing::{CALLER, Listing, STALE},
    verdict::{Verdict::Proved, assert_steps},
};

#[test]
fn a_callee_that_only_traps_does_not_lead_on_into_the_next_function() {
    let code = Listing::new(
        Arch::X86_64,
        "
        000 <function>:
            48 83 ec 18     sub rsp, 24
        004 <pc>:
            e8 37 00 00 00  call die
        009 <next_function>:
            53              push rbx
            5b              pop rbx
            c3              ret
        040 <die>:
            50              push rax
        041 <in_die>:
            0f 0b           ud2
        ",
    );
    assert_steps(&code.stopped("pc", &[STALE, STALE, 0, CALLER]), &[Proved(3)]);
    let words = [STALE, code.at("next_function"), STALE, STALE, 0, CALLER];
    assert_steps(&code.stopped("in_die", &words), &[Proved(1), Proved(5)]);
}

#[test]
fn padding_after_an_unknown_callee_ends_the_function() {
    let code = Listing::new(
        Arch::X86_64,
        "
        000 <function>:
            48 83 ec 18                    sub rsp, 24
        004 <pc>:
            ff d0                          call rax
            66 2e 0f 1f 84 00 00 00 00 00  .nops 10
        010 <next_function>:
            31 c0                          xor eax, eax
            c3                             ret
        ",
    );
    assert_steps(&code.stopped("pc", &[STALE, 0, 0, CALLER]), &[Proved(3)]);
}

#[test]
fn a_callee_that_can_return_does_not_where_the_next_function_follows() {
    // As glibc's `error`, which exits unless its first argument is 0.
    let code = Listing::new(
        Arch::X86_64,
        "
        000 <function>:
            48 83 ec 18     sub rsp, 24
            bf 01 00 00 00  mov edi, 1
        009 <pc>:
            e8 32 00 00 00  call error
        00e <next_function>:
            31 c0           xor eax, eax
            c3              ret
        040 <error>:
            85 ff           test edi, edi
            75 01           jne exits
            c3              ret
        045 <exits>:
            0f 0b           ud2
        080 <caller>:
            50              push rax
            e8 7a ff ff ff  call function
        086 <returned>:
            59              pop rcx
            c3              ret
        ",
    );
    let words = [STALE, 0, 0, code.at("returned"), 0, CALLER];
    assert_steps(&code.stopped("pc", &words), &[Proved(3), Proved(5)]);
}

#[test]
fn a_branch_that_returns_is_preferred_to_one_that_dies() {
    let code = Listing::new(
        Arch::X86_64,
        "
        000 <function>:
            53              push rbx
        001 <pc>:
            85 c0           test eax, eax
            74 06           je done
            e8 36 00 00 00  call die
        00a <next_function>:
            c3              ret
        00b <done>:
            5b              pop rbx
            c3              ret
        040 <die>:
            0f 0b           ud2
        ",
    );
    assert_steps(&code.stopped("pc", &[STALE, CALLER]), &[Proved(1)]);
}

/// Two cold halves side by side, whose functions have frames of different sizes.
fn cold_halves() -> Listing {
    Listing::new(
        Arch::X86_64,
        "
        000 <small_cold>:
            31 ff              xor edi, edi
            e8 39 00 00 00     call die
        007 <large_cold>:
            bf 01 00 00 00     mov edi, 1
        00c <dying>:
            e8 2f 00 00 00     call die
        011 <large_rare>:
            ff c0              inc eax
            e9 3a 04 00 00     jmp done
        040 <die>:
            0f 0b              ud2
        400 <small>:
            53                 push rbx
            85 ff              test edi, edi
            0f 85 f7 fb ff ff  jne small_cold
            5b                 pop rbx
            c3                 ret
        440 <large>:
            48 83 ec 18        sub rsp, 24
            85 ff              test edi, edi
            0f 88 bb fb ff ff  js large_cold
            0f 85 bf fb ff ff  jne large_rare
        452 <done>:
            48 83 c4 18        add rsp, 24
            c3                 ret
        480 <caller>:
            50                 push rax
            e8 ba ff ff ff     call large
        486 <returned>:
            59                 pop rcx
            c3                 ret
        ",
    )
}

#[test]
fn a_cold_half_that_jumps_back_has_its_functions_frame() {
    assert_steps(&cold_halves().stopped("large_rare", &[STALE, STALE, 0, CALLER]), &[Proved(3)]);
}

#[test]
fn a_cold_half_that_dies_is_reached_from_the_call_on_the_stack() {
    let code = cold_halves();
    assert_steps(&code.stopped("dying", &[STALE, STALE, 0, code.at("returned")]), &[Proved(3)]);
}

#[test]
fn a_cold_half_that_dies_is_traced_back_through_the_jump_into_it() {
    assert_steps(&cold_halves().stopped("dying", &[STALE, STALE, 0, CALLER]), &[Proved(3)]);
}
