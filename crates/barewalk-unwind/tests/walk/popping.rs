//! Callees that pop their arguments, on 32-bit x86.

use barewalk_unwind::{Arch, Method};

use crate::{
    headers::as_dll,
    listing::{CALLER, Listing, STALE},
    verdict::{Verdict::Proved, assert_steps},
};

#[test]
fn each_known_callee_pops_what_its_ret_says() {
    let code = Listing::new(
        Arch::X86,
        "
        000 <function>:
            56              push esi
        001 <pc>:
            6a 01           push 1
            6a 02           push 2
            e8 36 00 00 00  call pops_two
            6a 03           push 3
            e8 3f 00 00 00  call pops_none
            59              pop ecx
            5e              pop esi
            c3              ret
        040 <pops_two>:
            8b 44 24 04     mov eax, [esp+4]
            c2 08 00        ret 8
        050 <pops_none>:
            c3              ret
        ",
    );
    let program = as_dll(code.stopped("pc", &[STALE, CALLER, STALE]), "a.dll");
    assert_steps(&program, &[Proved(1)]);
}

#[test]
fn a_callee_is_read_through_a_thunk_and_an_import() {
    // Nothing is pushed, so an estimate would be that nothing is popped.
    let code = Listing::new(
        Arch::X86,
        "
        000 <function>:
            83 ec 08           sub esp, 8
            89 04 24           mov [esp], eax
            89 44 24 04        mov [esp+4], eax
        00a <pc>:
            e8 31 00 00 00     call thunk
            c3                 ret
        040 <thunk>:
            eb 0e              jmp stub
        050 <stub>:
            ff 25 00 20 40 00  jmp dword [import]
        060 <callee>:
            c2 08 00           ret 8
        1000 <import>:
            60 10 40 00        .long callee
        ",
    );
    assert_steps(&as_dll(code.stopped("pc", &[STALE, 0, CALLER]), "a.dll"), &[Proved(2)]);
}

#[test]
fn an_unknown_callee_pops_what_was_pushed_unless_its_caller_does() {
    let code = Listing::new(
        Arch::X86,
        "
        000 <function>:
            56              push esi
            6a 01           push 1
            6a 02           push 2
        005 <first>:
            ff 50 08        call dword [eax+8]
            6a 03           push 3
            6a 04           push 4
        00c <second>:
            ff d6           call esi
            83 c4 08        add esp, 8
            5e              pop esi
            c3              ret
        040 <caller>:
            e8 bb ff ff ff  call function
        045 <returned>:
            c3              ret
        ",
    );
    let words = [STALE, STALE, STALE, code.at("returned"), STALE, STALE];
    for pc in ["first", "second"] {
        assert_steps(&as_dll(code.stopped(pc, &words), "a.dll"), &[Proved(3)]);
    }
}

#[test]
fn a_wrong_estimate_gives_way_to_the_call_on_the_stack() {
    // The first callee seems to pop its argument, but leaves it for the epilogue.
    let code = Listing::new(
        Arch::X86,
        "
        000 <function>:
            56              push esi
        001 <pc>:
            6a 01           push 1
            ff d0           call eax
            89 c6           mov esi, eax
            85 c0           test eax, eax
            74 01           je done
            46              inc esi
        00c <done>:
            89 f0           mov eax, esi
            5a              pop edx
            5e              pop esi
            c3              ret
        040 <caller>:
            e8 bb ff ff ff  call function
        045 <returned>:
            c3              ret
        ",
    );
    let words = [STALE, code.at("returned"), STALE];
    assert_steps(&as_dll(code.stopped("pc", &words), "a.dll"), &[Proved(1)]);
}

#[test]
fn on_linux_a_callee_pops_the_address_of_the_struct_that_it_returns() {
    let code = Listing::new(
        Arch::X86,
        "
        000 <function>:
            83 ec 18        sub esp, 24
            50              push eax
        004 <pc>:
            e8 37 00 00 00  call make
            83 c4 18        add esp, 24
            c3              ret
        040 <make>:
            8b 44 24 04     mov eax, [esp+4]
            c2 04 00        ret 4
        ",
    );
    assert_steps(&code.stopped("pc", &[0, 0, 0, 0, 0, 0, STALE, CALLER]), &[Proved(7)]);
}

#[test]
fn an_unknown_callee_also_pops_the_room_of_an_argument_that_is_passed_by_value() {
    let code = Listing::new(
        Arch::X86,
        "
        000 <pc>:
            57        push edi
            83 ec 08  sub esp, 8
            51        push ecx
            ff d2     call edx
            5e        pop esi
            c3        ret
        ",
    );
    let program = as_dll(code.stopped("pc", &[0, CALLER, 0, 0]), "a.dll");
    assert_eq!(program.callers()[0], (CALLER, Method::Code, false));
}

#[test]
fn a_stale_frame_record_does_not_bear_out_one_of_many_amounts_that_might_be_popped() {
    // The path runs on into the next function. If its callee popped, it would end at `main`'s record.
    let code = Listing::new(
        Arch::X86,
        "
        000 <function>:
            83 ec 0c  sub esp, 12
        003 <pc>:
            ff d0     call eax
        005 <next_function>:
            83 ec 0c  sub esp, 12
            50        push eax
            50        push eax
            50        push eax
            50        push eax
            50        push eax
            50        push eax
            50        push eax
            ff d1     call ecx
            90        nop
            eb 00     jmp epilogue
        014 <epilogue>:
            83 c4 28  add esp, 40
            c3        ret
        ",
    );
    let program = code.stopped("pc", &[0, 0, 0, CALLER, 0, 0, 0, STALE]).with_fp(code.slot(6));
    assert!(!program.callers().first().is_some_and(|&(pc, _, guess)| pc == STALE && !guess));
}
