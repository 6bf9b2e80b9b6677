//! Jumps through tables. Were such a jump taken for a tail call, the top word would be the caller.

use barewalk_unwind::Arch;

use crate::{
    listing::{CALLER, Listing, STALE},
    verdict::{Verdict::Proved, assert_steps},
};

#[test]
fn a_table_is_read_up_to_its_range_check_and_no_further() {
    let code = Listing::new(
        Arch::X86_64,
        "
        000 <function>:
            53                       push rbx
        001 <pc>:
            83 ff 01                 cmp edi, 1
            77 09                    ja dies
            89 ff                    mov edi, edi
            ff 24 fd 00 20 40 00     jmp qword [table+rdi*8]
        00f <dies>:
            0f 0b                    ud2
        011 <done>:
            5b                       pop rbx
            c3                       ret
        040 <other_function>:
            c3                       ret
        1000 <table>:
            0f 10 40 00 00 00 00 00  .quad dies
            11 10 40 00 00 00 00 00  .quad done
        1010 <other_table>:
            40 10 40 00 00 00 00 00  .quad other_function
        ",
    );
    assert_steps(&code.stopped("pc", &[STALE, CALLER]), &[Proved(1)]);
}

#[test]
fn the_entry_after_a_bounded_table_is_not_a_way_out() {
    let code = Listing::new(
        Arch::X86_64,
        "
        000 <function>:
            53                       push rbx
        001 <pc>:
            83 ff 01                 cmp edi, 1
            77 09                    ja dies
            89 ff                    mov edi, edi
            ff 24 fd 00 20 40 00     jmp qword [table+rdi*8]
        00f <dies>:
            0f 0b                    ud2
        040 <other_function>:
            c3                       ret
        080 <caller>:
            50                       push rax
            e8 7a ff ff ff           call function
        086 <returned>:
            59                       pop rcx
            c3                       ret
        1000 <table>:
            0f 10 40 00 00 00 00 00  .quad dies
            0f 10 40 00 00 00 00 00  .quad dies
        1010 <other_table>:
            40 10 40 00 00 00 00 00  .quad other_function
        ",
    );
    assert_steps(&code.stopped("pc", &[STALE, code.at("returned")]), &[Proved(1)]);
}

#[test]
fn a_table_with_no_range_check_leads_to_its_first_case() {
    let code = Listing::new(
        Arch::X86,
        "
        000 <function>:
            53                    push ebx
        001 <pc>:
            ff 24 85 00 20 40 00  jmp dword [table+eax*4]
        008 <done>:
            5b                    pop ebx
            c3                    ret
        040 <other_function>:
            c3                    ret
        1000 <table>:
            08 10 40 00           .long done
        1004 <other_table>:
            40 10 40 00           .long other_function
        ",
    );
    assert_steps(&code.stopped("pc", &[STALE, CALLER]), &[Proved(1)]);
}

#[test]
fn a_table_that_may_have_ended_gives_way_to_the_call_on_the_stack() {
    let code = Listing::new(
        Arch::X86,
        "
        000 <function>:
            53                    push ebx
        001 <pc>:
            ff 24 85 00 20 40 00  jmp dword [table+eax*4]
        008 <dies>:
            0f 0b                 ud2
        040 <other_function>:
            c3                    ret
        080 <caller>:
            83 ec 0c              sub esp, 12
            e8 78 ff ff ff        call function
        088 <returned>:
            83 c4 0c              add esp, 12
            c3                    ret
        1000 <table>:
            08 10 40 00           .long dies
        1004 <other_table>:
            40 10 40 00           .long other_function
        ",
    );
    assert_steps(&code.stopped("pc", &[STALE, code.at("returned")]), &[Proved(1)]);
}

#[test]
fn a_position_independent_table_counts_from_itself_on_x86_64() {
    let code = Listing::new(
        Arch::X86_64,
        "
        000 <function>:
            53                    push rbx
        001 <pc>:
            83 ff 01              cmp edi, 1
            77 12                 ja dies
            48 8d 15 f3 0f 00 00  lea rdx, [rip+table]
            89 ff                 mov edi, edi
            48 63 04 ba           movsxd rax, dword [rdx+rdi*4]
            48 01 d0              add rax, rdx
        016 <jump>:
            ff e0                 jmp rax
        018 <dies>:
            0f 0b                 ud2
        01a <done>:
            5b                    pop rbx
            c3                    ret
        1000 <table>:
            18 f0 ff ff           .long dies-table
            1a f0 ff ff           .long done-table
        ",
    );
    // At the jump, only the path from the entry has seen the table.
    for pc in ["pc", "jump"] {
        assert_steps(&code.stopped(pc, &[STALE, CALLER]), &[Proved(1)]);
    }
}

#[test]
fn a_position_independent_table_counts_from_the_got_on_i386() {
    let code = Listing::new(
        Arch::X86,
        "
        000 <function>:
            53                    push ebx
        001 <pc>:
            e8 3a 00 00 00        call get_pc
        006 <here>:
            81 c3 fa 0f 00 00     add ebx, got-here
            83 f8 01              cmp eax, 1
            77 0b                 ja dies
            8b 94 83 04 00 00 00  mov edx, [ebx+eax*4+table-got]
            01 da                 add edx, ebx
            ff e2                 jmp edx
        01c <dies>:
            0f 0b                 ud2
        01e <done>:
            5b                    pop ebx
            c3                    ret
        040 <get_pc>:
            8b 1c 24              mov ebx, [esp]
            c3                    ret
        1000 <got>:
            00 00 00 00           .long 0
        1004 <table>:
            1c f0 ff ff           .long dies-got
            1e f0 ff ff           .long done-got
        ",
    );
    assert_steps(&code.stopped("pc", &[STALE, CALLER]), &[Proved(1)]);
}

#[test]
fn computed_gotos_are_followed_from_handler_to_handler() {
    let code = Listing::new(
        Arch::X86_64,
        "
        000 <interpreter>:
            53                       push rbx
            48 8d 1d f8 0f 00 00     lea rbx, [rip+handlers]
        008 <dispatch>:
            0f b6 07                 movzx eax, byte [rdi]
            ff 24 c3                 jmp qword [rbx+rax*8]
        00e <advance>:
            48 ff c7                 inc rdi
            0f b6 07                 movzx eax, byte [rdi]
            ff 24 c3                 jmp qword [rbx+rax*8]
        017 <stop>:
            5b                       pop rbx
            c3                       ret
        080 <caller>:
            50                       push rax
            e8 7a ff ff ff           call interpreter
        086 <returned>:
            59                       pop rcx
            c3                       ret
        1000 <handlers>:
            0e 10 40 00 00 00 00 00  .quad advance
            17 10 40 00 00 00 00 00  .quad stop
        ",
    );
    for pc in ["dispatch", "advance"] {
        assert_steps(&code.stopped(pc, &[STALE, code.at("returned")]), &[Proved(1)]);
    }
}

#[test]
fn a_table_behind_one_of_bytes_has_only_the_cases_that_those_name() {
    // The range check allows two values, and both name the first case.
    let code = Listing::new(
        Arch::X86_64,
        "
        000 <function>:
            53                       push rbx
        001 <pc>:
            83 f8 01                 cmp eax, 1
            77 1b                    ja dies
            48 8d 15 f3 ef ff ff     lea rdx, [module]
            0f b6 84 02 38 10 00 00  movzx eax, byte [rdx+rax+indices]
            8b 8c 82 30 10 00 00     mov ecx, [rdx+rax*4+table]
            48 01 d1                 add rcx, rdx
            ff e1                    jmp rcx
        021 <dies>:
            0f 0b                    ud2
        030 <table>:
            21 10 00 00              .long dies-module
        034 <other_table>:
            40 10 00 00              .long other_function-module
        038 <indices>:
            00 00                    .byte 0, 0
        040 <other_function>:
            c3                       ret
        080 <caller>:
            50                       push rax
            e8 7a ff ff ff           call function
        086 <returned>:
            59                       pop rcx
            c3                       ret
        ",
    );
    assert_steps(&code.stopped("pc", &[STALE, code.at("returned")]), &[Proved(1)]);
}
