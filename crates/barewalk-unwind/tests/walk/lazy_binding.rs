//! A call through the PLT, at each stage of its binding. The PLT pushes two words that the resolver
//! removes, and here they look like return addresses.

use barewalk_unwind::{Arch, Register};

use crate::{
    listing::{CALLER, Listing, STALE},
    made_up::MadeUp,
    verdict::{
        Verdict::{Guess, Proved},
        assert_steps,
    },
};

fn x86_64() -> Listing {
    Listing::new(
        Arch::X86_64,
        "
        000 <first_entry>:
            ff 35 02 10 00 00        push qword [rip+link_map]
        006 <to_resolver>:
            ff 25 04 10 00 00        jmp qword [rip+resolver_slot]
        010 <entry>:
            ff 25 02 10 00 00        jmp qword [rip+slot]
        016 <unbound>:
            6a 00                    push 0
        018 <pushed>:
            e9 e3 ff ff ff           jmp first_entry
        040 <resolver>:
            53                       push rbx
            48 89 e3                 mov rbx, rsp
            48 83 e4 c0              and rsp, -64
            e8 33 00 00 00           call fix_up
        04d <resolved>:
            49 89 c3                 mov r11, rax
            48 89 dc                 mov rsp, rbx
            48 8b 1c 24              mov rbx, [rsp]
            48 83 c4 18              add rsp, 24
        05b <leaving>:
            41 ff e3                 jmp r11
        080 <fix_up>:
            48 89 f8                 mov rax, rdi
            c3                       ret
        0a0 <callee>:
            53                       push rbx
        0a1 <in_callee>:
            5b                       pop rbx
            c3                       ret
        0c0 <caller>:
            50                       push rax
            e8 4a ff ff ff           call entry
        0c6 <returned>:
            59                       pop rcx
            c3                       ret
        1008 <link_map>:
            00 00 00 00 00 00 00 00  .quad 0
        1010 <resolver_slot>:
            40 10 40 00 00 00 00 00  .quad resolver
        1018 <slot>:
            16 10 40 00 00 00 00 00  .quad unbound
        ",
    )
}

/// The resolver puts the callee's address on the stack, and enters it by a `ret`.
fn i386() -> Listing {
    Listing::new(
        Arch::X86,
        "
        000 <first_entry>:
            ff 35 04 20 40 00  push dword [link_map]
        006 <to_resolver>:
            ff 25 08 20 40 00  jmp dword [resolver_slot]
        010 <entry>:
            ff 25 0c 20 40 00  jmp dword [slot]
        016 <unbound>:
            6a 00              push 0
        018 <pushed>:
            e9 e3 ff ff ff     jmp first_entry
        040 <resolver>:
            50                 push eax
            51                 push ecx
            52                 push edx
            e8 38 00 00 00     call fix_up
        048 <resolved>:
            5a                 pop edx
            8b 0c 24           mov ecx, [esp]
            89 04 24           mov [esp], eax
            8b 44 24 04        mov eax, [esp+4]
        053 <leaving>:
            c2 0c 00           ret 12
        080 <fix_up>:
            89 d0              mov eax, edx
            c3                 ret
        0a0 <callee>:
            53                 push ebx
        0a1 <in_callee>:
            5b                 pop ebx
            c3                 ret
        0c0 <caller>:
            83 ec 0c           sub esp, 12
            e8 48 ff ff ff     call entry
        0c8 <returned>:
            83 c4 0c           add esp, 12
            c3                 ret
        1004 <link_map>:
            00 00 00 00        .long 0
        1008 <resolver_slot>:
            40 10 40 00        .long resolver
        100c <slot>:
            16 10 40 00        .long unbound
        ",
    )
}

fn bound(code: &Listing, program: MadeUp) -> MadeUp {
    program.with(code.at("slot"), &code.at("callee").to_le_bytes())
}

#[test]
fn each_instruction_of_the_plt_has_pushed_so_many_words() {
    let stages = [
        ("entry", 0),
        ("unbound", 0),
        ("pushed", 1),
        ("first_entry", 1),
        ("to_resolver", 2),
        ("resolver", 2),
    ];
    for code in [x86_64(), i386()] {
        for (pc, pushed) in stages {
            let words = [&[STALE; 2][..pushed], &[code.at("returned"), STALE, STALE]].concat();
            assert_steps(&code.stopped(pc, &words), &[Proved(pushed as u64)]);
        }
    }
}

#[test]
fn a_bound_entry_leads_to_its_callee() {
    for code in [x86_64(), i386()] {
        let returned = code.at("returned");
        assert_steps(&bound(&code, code.stopped("entry", &[returned, STALE])), &[Proved(0)]);
        assert_steps(&bound(&code, code.stopped("in_callee", &[STALE, returned])), &[Proved(1)]);
    }
}

#[test]
fn the_x86_64_resolver_is_passed_before_and_after_it_binds_the_slot() {
    let code = x86_64();
    let words = [code.at("resolved"), STALE, 0, STALE, STALE, code.at("returned"), 0, CALLER];
    let rbx = Register(3);
    let program = || code.stopped("fix_up", &words).with_register(rbx, code.slot(2));
    for program in [program(), bound(&code, program())] {
        assert_steps(&program, &[Proved(0), Proved(5), Proved(7)]);
    }
}

/// Stopped in the resolver's callee, with `pushed` in each word of the resolver's frame.
fn in_i386_fix_up(code: &Listing, pushed: u64) -> MadeUp {
    let above = [code.at("returned"), 0, 0, 0, CALLER];
    code.stopped("fix_up", &[&[code.at("resolved")][..], &[pushed; 5], &above].concat())
}

#[test]
fn the_i386_resolver_is_passed_before_and_after_it_binds_the_slot() {
    let code = i386();
    for program in [in_i386_fix_up(&code, 0), bound(&code, in_i386_fix_up(&code, 0))] {
        assert_steps(&program, &[Proved(0), Proved(6), Proved(10)]);
    }
    // The call no longer leads to the resolver, whose own call is not aligned: no fact is left.
    assert_steps(&bound(&code, in_i386_fix_up(&code, STALE)), &[Proved(0), Guess(6)]);
}

#[test]
fn a_call_through_an_unbound_slot_proves_the_i386_resolvers_frame() {
    assert_steps(&in_i386_fix_up(&i386(), STALE), &[Proved(0), Proved(6), Proved(10)]);
}

#[test]
fn the_i386_resolvers_ret_is_a_jump() {
    let code = i386();
    let words = [code.at("callee"), STALE, STALE, STALE, code.at("returned")];
    assert_steps(&bound(&code, code.stopped("leaving", &words)), &[Proved(4)]);
}
