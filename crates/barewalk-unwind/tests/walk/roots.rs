//! The first frames of fibers and of Go's threads.

use barewalk_unwind::{Arch, End, Register};

use crate::{
    made_up::{CODE, MODULE, MadeUp, STACK},
    tables::{TABLE, with_eh_frame},
};

const STUB: u64 = CODE + 0x100;
const RET: &[u8] = &[0xc3];

const START_CONTEXT_64: &[u8] = &[
    0x48, 0x89, 0xdc, // mov rsp, rbx
    0x48, 0x8b, 0x3c, 0x24, // mov rdi, [rsp]
    0x48, 0x85, 0xff, // test rdi, rdi
    0x74, 0x08, // je +8
    0xe8, 0x00, 0x02, 0, 0, // call setcontext
    0x48, 0x89, 0xc7, // mov rdi, rax
    0xe8, 0x00, 0x03, 0, 0,    // call exit
    0xf4, // hlt
];
const START_CONTEXT_32: &[u8] = &[
    0x8d, 0x24, 0x9c, // lea esp, [esp+ebx*4]
    0x83, 0x3c, 0x24, 0x00, // cmp dword [esp], 0
    0x74, 0x07, // je +7
    0xe8, 0x00, 0x02, 0, 0, // call setcontext
    0xeb, 0x02, // jmp +2
    0x31, 0xc0, // xor eax, eax
    0x83, 0xe4, 0xf0, // and esp, -16
    0x83, 0xec, 0x0c, // sub esp, 12
    0x50, // push eax
    0xe8, 0x00, 0x03, 0, 0,    // call exit
    0xf4, // hlt
];
const BOOST_FINISH: &[u8] = &[
    0x48, 0x31, 0xff, // xor rdi, rdi
    0xe8, 0x00, 0x03, 0, 0,    // call _exit
    0xf4, // hlt
];
const GOEXIT: &[u8] = &[
    0x90, // nop
    0xe8, 0x00, 0x03, 0, 0,    // call goexit1
    0x90, // nop
];

/// Each caller's address and whether it is a guess, and how the walk ended.
fn outcome(program: &MadeUp) -> (Vec<(u64, bool)>, End) {
    let (frames, end) = program.walk();
    (frames[1..].iter().map(|frame| (frame.pc, frame.guess)).collect(), end)
}

/// Stopped at a return, with `words` on the stack and `stub` in place.
fn returning(arch: Arch, words: &[u64], stub: &[u8]) -> MadeUp {
    MadeUp::new(arch, CODE, words).with(CODE, RET).with(STUB, stub)
}

#[test]
fn a_fiber_or_a_goroutine_ends_at_the_stub_that_it_would_return_to() {
    for (arch, stub, address) in [
        (Arch::X86_64, START_CONTEXT_64, STUB),
        (Arch::X86, START_CONTEXT_32, STUB),
        (Arch::X86_64, BOOST_FINISH, STUB),
        (Arch::X86_64, GOEXIT, STUB + 1),
    ] {
        let program = returning(arch, &[address, 0], stub);
        assert_eq!(outcome(&program), (vec![(address, false)], End::Root), "{stub:02x?}");
    }
}

#[test]
fn an_aarch64_fiber_ends_at_a_function_that_tests_a_callee_saved_register() {
    const START: u64 = CODE + 0x10;
    const MOV_X0_X19: u32 = 0xaa13_03e0;
    const MOV_X0_X1: u32 = 0xaa01_03e0;
    for (first, is_root) in [(MOV_X0_X19, true), (MOV_X0_X1, false)] {
        let start_context = [
            0xd503_201f, // nop
            first,
            0xb500_0400, // cbnz x0, setcontext
            0x1400_0040, // b exit
        ];
        let program = MadeUp::new(Arch::Aarch64, STUB, &[0, 0])
            .with(STUB, &0xd65f_03c0_u32.to_le_bytes()) // ret
            .with(START, start_context.map(u32::to_le_bytes).as_flattened())
            .with_register(Register(30), START);
        let program = with_eh_frame(program, &[])
            .with(MODULE + 18, &[183]) // EM_AARCH64
            .with(TABLE + 12, &[0x10]) // the index has the FDE begin at START
            .with(TABLE + 0x120, &[0xf0]) // and so does the FDE
            .with(TABLE + 0x10e, &[30]) // the return address is in x30
            .with(TABLE + 0x111, &[0x0c, 31, 0, 0, 0]); // the CFA is sp
        let is_proved_root = outcome(&program) == (vec![(START, false)], End::Root);
        assert_eq!(is_proved_root, is_root, "{:?}", outcome(&program));
    }
}

#[test]
fn an_entry_point_is_a_root_also_behind_a_jump_but_nothing_returns_to_it() {
    let entered_at = |program, entry: u64| {
        with_eh_frame(program, &[]).with(MODULE + 24, &(entry - MODULE).to_le_bytes())
    };
    let rt0_go = [
        0x48, 0x83, 0xe4, 0xf0, // and rsp, -16
        0xe8, 0xf7, 0xfe, 0xff, 0xff, // call schedinit
        0xcc, // int3
    ];
    let program = returning(Arch::X86_64, &[STUB + 9, 1, 1], &rt0_go)
        .with(STUB + 0x100, &[0xe9, 0xfb, 0xfe, 0xff, 0xff]); // jmp rt0_go
    assert_eq!(outcome(&entered_at(program, STUB + 0x100)), (vec![(STUB + 9, false)], End::Root));

    let program = entered_at(returning(Arch::X86_64, &[STUB, 0], BOOST_FINISH), STUB);
    assert_eq!(outcome(&program).0[0], (STUB, true));
}

#[test]
fn code_that_is_only_like_such_a_stub_is_no_root() {
    let trap_after_call = [
        0x31, 0xff, // xor edi, edi
        0xe8, 0x00, 0x03, 0, 0, // call exit
        0x0f, 0x0b, // ud2
    ];
    let call_after_nop = [
        0x90, // nop
        0xe8, 0x00, 0x03, 0, 0,    // call f
        0xc3, // ret
    ];
    let padding_before_stub = [&[0x90, 0x90, 0x90][..], BOOST_FINISH].concat();
    for (stub, address) in [
        (&trap_after_call[..], STUB),
        (&call_after_nop, STUB + 1),
        (&padding_before_stub, STUB + 2),
        (START_CONTEXT_64, STUB + 3),
    ] {
        let (callers, end) = outcome(&returning(Arch::X86_64, &[address, 0], stub));
        assert_eq!(callers[0], (address, true), "{stub:02x?}");
        assert_ne!(end, End::Root, "{stub:02x?}");
    }
}

#[test]
fn nothing_lies_beyond_a_frame_that_left_its_stack_for_good() {
    const STALE: u64 = CODE + 0x22;
    let mcall = [
        0x49, 0x8b, 0x66, 0x38, // mov rsp, [r14+0x38]
        0x50, // push rax
        0x41, 0xff, 0xd4, // call r12
        0x58, // pop rax
        0xe9, 0x00, 0x03, 0, 0, // jmp badmcall2
    ];
    let morestack = [
        0x48, 0x8b, 0x63, 0x38, // mov rsp, [rbx+0x38]
        0xe8, 0xf7, 0xfe, 0xff, 0xff, // call newstack
        0xe8, 0x00, 0x03, 0, 0,    // call abort
        0xc3, // ret
    ];
    let clone = [
        0x48, 0x89, 0xf4, // mov rsp, rsi
        0x41, 0xff, 0xd4, // call r12
        0xbf, 0x6f, 0, 0, 0, // mov edi, 111
        0xb8, 0x3c, 0, 0, 0, // mov eax, SYS_exit
        0x0f, 0x05, // syscall
    ];
    for (stub, address) in [(&mcall[..], STUB + 8), (&morestack, STUB + 9), (&clone, STUB + 6)] {
        let program = returning(Arch::X86_64, &[address, STALE, STALE], stub)
            .with(STALE - 2, &[0xff, 0xd0]) // call rax
            .with_fp(STACK + 0x1000);
        assert_eq!(outcome(&program), (vec![(address, false)], End::Root), "{stub:02x?}");
    }
}

#[test]
fn a_frame_that_comes_back_to_its_stack_leads_to_its_caller_there() {
    const CALLER: u64 = CODE + 0x200;
    const EXIT: u64 = CODE + 0x300;
    let systemstack = [
        0x48, 0x8b, 0x62, 0x38, // mov rsp, [rdx+0x38]
        0xff, 0xd7, // call rdi
        0xff, 0xd0, // call rax, as time.now calls twice
        0x64, 0x48, 0x8b, 0x04, 0x25, 0xf8, 0xff, 0xff, 0xff, // mov rax, fs:[-8]
        0x48, 0x8b, 0x60, 0x38, // mov rsp, [rax+0x38]
        0xc3, // ret
    ];
    let caller = [
        0xe8, 0xfb, 0xfe, 0xff, 0xff, // call systemstack
        0x48, 0x83, 0xc4, 0x10, // add rsp, 16
        0x5d, // pop rbp
        0xc3, // ret
    ];
    // The goroutine's stack begins at the third word. Its frame holds a stale return address.
    let words = [STUB + 6, 0, CALLER + 5, 0, CALLER + 5, 0, EXIT + 1];
    let program = returning(Arch::X86_64, &words, &systemstack)
        .with(CALLER, &caller)
        .with(EXIT, GOEXIT)
        .with_fp(STACK + 5 * 8);
    let callers = vec![(STUB + 6, false), (CALLER + 5, false), (EXIT + 1, false)];
    assert_eq!(outcome(&program), (callers, End::Root));
    assert_eq!(program.walk().0[1].frame, Some(STACK + 8));
}

#[test]
fn the_system_call_of_exit_begins_no_thread() {
    let code = [
        0x0f, 0x05, // syscall
        0xf4, // hlt
    ];
    let program = MadeUp::new(Arch::X86_64, STUB, &[0]).with(STUB, &code).with_fp(0);
    assert_ne!(program.walk().1, End::Root);
}
