//! Landing pads, which only the unwinder enters and which never return.

use barewalk_unwind::Arch;

use crate::{
    listing::{CALLER, Listing, STALE},
    verdict::{
        Verdict::{Guess, Proved},
        assert_steps,
    },
};

#[test]
fn a_landing_pad_has_the_frame_of_its_functions_calls() {
    let code = Listing::new(
        Arch::X86_64,
        "
        000 <function>:
            53              push rbx
            48 83 ec 10     sub rsp, 16
            ff d0           call rax
            48 83 c4 10     add rsp, 16
            5b              pop rbx
            c3              ret
        00d <landing_pad>:
            48 89 c3        mov rbx, rax
            ff d2           call rdx
        012 <cleaned>:
            48 89 df        mov rdi, rbx
            e8 26 00 00 00  call resume
        040 <resume>:
            0f 0b           ud2
        080 <caller>:
            50              push rax
            e8 7a ff ff ff  call function
        086 <returned>:
            59              pop rcx
            c3              ret
        ",
    );
    for pc in ["landing_pad", "cleaned"] {
        assert_steps(&code.stopped(pc, &[STALE, STALE, 0, code.at("returned")]), &[Proved(3)]);
    }
}

#[test]
fn a_landing_pad_leads_on_into_a_cold_half() {
    let code = Listing::new(
        Arch::X86_64,
        "
        000 <cold>:
            ff d2           call rdx
        002 <cleaned>:
            48 89 df        mov rdi, rbx
            e8 36 00 00 00  call resume
        040 <resume>:
            0f 0b           ud2
        400 <function>:
            53              push rbx
            48 83 ec 10     sub rsp, 16
            ff d0           call rax
            48 83 c4 10     add rsp, 16
            5b              pop rbx
            c3              ret
        40d <landing_pad>:
            48 89 c3        mov rbx, rax
            e9 eb fb ff ff  jmp cold
        480 <caller>:
            50              push rax
            e8 7a ff ff ff  call function
        486 <returned>:
            59              pop rcx
            c3              ret
        ",
    );
    assert_steps(&code.stopped("cleaned", &[STALE, STALE, 0, code.at("returned")]), &[Proved(3)]);
}

#[test]
fn on_i386_the_unwinder_has_removed_the_pushed_arguments() {
    let code = Listing::new(
        Arch::X86,
        "
        000 <function>:
            53              push ebx
            83 ec 08        sub esp, 8
            83 ec 08        sub esp, 8
            6a 01           push 1
            6a 02           push 2
            ff d0           call eax
            83 c4 18        add esp, 24
            5b              pop ebx
            c3              ret
        012 <landing_pad>:
            83 ec 0c        sub esp, 12
            50              push eax
        016 <resuming>:
            e8 25 00 00 00  call resume
        040 <resume>:
            0f 0b           ud2
        080 <caller>:
            83 ec 0c        sub esp, 12
            e8 78 ff ff ff  call function
        088 <returned>:
            83 c4 0c        add esp, 12
            c3              ret
        ",
    );
    let words = [STALE, 0, 0, STALE, STALE, 0, 0, code.at("returned"), 0, 0, 0, CALLER];
    assert_steps(&code.stopped("landing_pad", &words[4..]), &[Proved(3), Proved(7)]);
    assert_steps(&code.stopped("resuming", &words), &[Proved(7), Proved(11)]);
}

#[test]
fn the_next_function_is_not_taken_for_a_landing_pad() {
    // Were it a pad of the one before, the stale call of that one would fit the frame exactly.
    let code = Listing::new(
        Arch::X86_64,
        "
        000 <before>:
            53                                push rbx
            ff d0                             call rax
            5b                                pop rbx
            c3                                ret
            66 66 2e 0f 1f 84 00 00 00 00 00  .nops 11
        010 <function>:
            48 83 ec 28                       sub rsp, 40
        014 <pc>:
            e8 27 00 00 00                    call die
        040 <die>:
            0f 0b                             ud2
        080 <caller>:
            50                                push rax
            e8 7a ff ff ff                    call before
        086 <returned_earlier>:
            e8 85 ff ff ff                    call function
        08b <returned>:
            59                                pop rcx
            c3                                ret
        ",
    );
    let earlier = code.at("returned_earlier");
    assert_steps(&code.stopped("function", &[CALLER, earlier]), &[Proved(0)]);
    let words = [0, earlier, 0, 0, 0, code.at("returned"), earlier];
    assert_steps(&code.stopped("pc", &words), &[Proved(5)]);
}

#[test]
fn nor_is_one_that_follows_without_padding_and_saves_a_register() {
    let code = Listing::new(
        Arch::X86_64,
        "
        000 <before>:
            48 83 ec 08     sub rsp, 8
            ff d0           call rax
            48 83 c4 08     add rsp, 8
            c3              ret
        00b <function>:
            53              push rbx
        00c <pc>:
            e8 2f 00 00 00  call die
        040 <die>:
            0f 0b           ud2
        080 <caller>:
            50              push rax
            e8 7a ff ff ff  call before
        086 <returned_earlier>:
            59              pop rcx
            c3              ret
        ",
    );
    assert_steps(&code.stopped("pc", &[0, CALLER, code.at("returned_earlier")]), &[Proved(1)]);
}

#[test]
fn nor_is_one_that_follows_without_padding_and_saves_nothing() {
    // As in unoptimised code. Both frames together end just where the stale call lies.
    let code = Listing::new(
        Arch::X86_64,
        "
        000 <before>:
            48 83 ec 08     sub rsp, 8
            ff d0           call rax
            48 83 c4 08     add rsp, 8
            c3              ret
        00b <function>:
            48 83 ec 08     sub rsp, 8
        00f <pc>:
            e8 2c 00 00 00  call die
        040 <die>:
            0f 0b           ud2
        080 <caller>:
            50              push rax
            e8 7a ff ff ff  call before
        086 <returned_earlier>:
            59              pop rcx
            c3              ret
        ",
    );
    let earlier = code.at("returned_earlier");
    assert_steps(&code.stopped("pc", &[0, CALLER, earlier]), &[Proved(1)]);
}

#[test]
fn a_landing_pad_that_runs_on_into_its_callee_does_not_pass_over_a_damaged_frame() {
    let code = Listing::new(
        Arch::X86_64,
        "
        000 <function>:
            53              push rbx
            ff d0           call rax
            e8 04 00 00 00  call callee
            5b              pop rbx
            c3              ret
        00a <landing_pad>:
            89 c3           mov ebx, eax
        00c <callee>:
            48 83 ec 10     sub rsp, 16
        010 <in_callee>:
            48 83 c4 10     add rsp, 16
            c3              ret
        080 <caller>:
            50              push rax
            e8 7a ff ff ff  call function
        086 <returned>:
            59              pop rcx
            c3              ret
        ",
    );
    assert_steps(&code.stopped("in_callee", &[0, 0, 0x4141, code.at("returned")]), &[Guess(3)]);
}
