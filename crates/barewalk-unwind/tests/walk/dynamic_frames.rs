//! Frames that a helper builds, or whose size is known only as they run.

use barewalk_unwind::{Arch, Register, Scratch, Walk};

use crate::{
    headers::as_dll,
    listing::{CALLER, Listing, STALE},
    verdict::{Verdict::Proved, assert_steps},
};

const RBX: Register = Register(3);

/// After the pattern of Visual C++'s `__SEH_prolog` and `__SEH_epilog`.
fn built_by_helpers() -> Listing {
    Listing::new(
        Arch::X86,
        "
        000 <function>:
            6a 08           push 8
            e8 39 00 00 00  call prolog
        007 <body>:
            31 c0           xor eax, eax
            e8 52 00 00 00  call epilog
        00e <left>:
            c3              ret
        040 <prolog>:
            8b 44 24 04     mov eax, [esp+4]
            89 6c 24 04     mov [esp+4], ebp
            8d 6c 24 04     lea ebp, [esp+4]
            29 c4           sub esp, eax
            53              push ebx
            ff 75 fc        push dword [ebp-4]
            c3              ret
        060 <epilog>:
            59              pop ecx
            5b              pop ebx
            89 ec           mov esp, ebp
            5d              pop ebp
            51              push ecx
            c3              ret
        ",
    )
}

#[test]
fn a_helper_that_removes_its_callers_frame_is_run_through() {
    let code = built_by_helpers();
    let words = [STALE, STALE, 0, code.at("body"), 0, CALLER];
    let program = as_dll(code.stopped("body", &words), "a.dll").with_fp(code.slot(4));
    assert_steps(&program, &[Proved(5)]);
}

#[test]
fn a_walk_from_inside_that_helper_finds_both_frames() {
    let code = built_by_helpers();
    let words = [code.at("left"), STALE, STALE, 0, code.at("body"), 0, CALLER];
    let program = as_dll(code.stopped("epilog", &words), "a.dll").with_fp(code.slot(5));
    assert_steps(&program, &[Proved(0), Proved(6)]);
}

#[test]
fn a_helper_that_builds_its_callers_frame_is_run_through() {
    let program = built_by_helpers().stopped("function", &[CALLER, STALE, STALE]);
    assert_steps(&as_dll(program, "a.dll"), &[Proved(0)]);
}

#[test]
fn a_stack_probe_moves_the_stack_pointer_by_its_argument() {
    let code = Listing::new(
        Arch::X86,
        "
        000 <function>:
            b8 0c 00 00 00  mov eax, 12
            e8 36 00 00 00  call probe
        00a <pc>:
            0f 0b           ud2
        040 <probe>:
            51              push ecx
            8d 4c 24 08     lea ecx, [esp+8]
            29 c1           sub ecx, eax
            89 e0           mov eax, esp
            89 cc           mov esp, ecx
            8b 08           mov ecx, [eax]
            8b 40 04        mov eax, [eax+4]
            50              push eax
            c3              ret
        080 <caller>:
            e8 7b ff ff ff  call function
        085 <returned>:
            c3              ret
        ",
    );
    let words = [STALE, 0, code.at("pc"), code.at("returned")];
    assert_steps(&as_dll(code.stopped("pc", &words), "a.dll"), &[Proved(3)]);
}

#[test]
fn after_alloca_the_frame_pointer_leads_to_the_slot() {
    let code = Listing::new(
        Arch::X86_64,
        "
        000 <function>:
            55           push rbp
            48 89 e5     mov rbp, rsp
            53           push rbx
            50           push rax
            48 29 fc     sub rsp, rdi
        009 <pc>:
            85 c0        test eax, eax
            75 07        jne dies
            48 8d 65 f8  lea rsp, [rbp-8]
            5b           pop rbx
            5d           pop rbp
            c3           ret
        014 <dies>:
            0f 0b        ud2
        ",
    );
    let words = [STALE, STALE, STALE, STALE, 0, 0, 0, CALLER];
    for pc in ["pc", "dies"] {
        assert_steps(&code.stopped(pc, &words).with_fp(code.slot(6)), &[Proved(7)]);
    }
}

#[test]
fn a_realigned_frame_is_left_through_the_slot_that_keeps_the_old_stack_pointer() {
    // The frame record holds a copy of the return address, whose true slot is further up.
    let code = Listing::new(
        Arch::X86,
        "
        000 <function>:
            8d 4c 24 04  lea ecx, [esp+4]
            83 e4 f0     and esp, -16
            ff 71 fc     push dword [ecx-4]
            55           push ebp
            89 e5        mov ebp, esp
            51           push ecx
            50           push eax
        00f <pc>:
            8b 4d fc     mov ecx, [ebp-4]
            c9           leave
            8d 61 fc     lea esp, [ecx-4]
            c3           ret
        ",
    );
    let words = [STALE, code.slot(8), 0, CALLER, STALE, 0, 0, CALLER];
    assert_steps(&code.stopped("pc", &words).with_fp(code.slot(2)), &[Proved(7)]);
}

#[test]
fn a_realigned_frame_is_left_through_any_register_that_keeps_the_old_stack_pointer() {
    let code = Listing::new(
        Arch::X86_64,
        "
        000 <function>:
            53           push rbx
            48 89 e3     mov rbx, rsp
            48 83 e4 e0  and rsp, -32
        008 <pc>:
            48 89 dc     mov rsp, rbx
            5b           pop rbx
            c3           ret
        ",
    );
    let program = code.stopped("pc", &[0, STALE, STALE, 0, CALLER]).with_fp(code.slot(0));
    assert_steps(&program.with_register(RBX, code.slot(3)), &[Proved(4)]);
}

#[test]
fn a_biased_frame_pointer_is_not_taken_for_a_frame_record() {
    let code = Listing::new(
        Arch::X86_64,
        "
        000 <function>:
            55              push rbp
            48 83 ec 20     sub rsp, 32
            48 8d 6c 24 10  lea rbp, [rsp+16]
            48 29 cc        sub rsp, rcx
        00d <pc>:
            48 8d 65 10     lea rsp, [rbp+16]
            5d              pop rbp
            c3              ret
        ",
    );
    let words = [0, 0, 0, 0, code.slot(6), STALE, 0, CALLER];
    assert_steps(&code.stopped("pc", &words).with_fp(code.slot(4)), &[Proved(7)]);
}

#[test]
fn the_frames_of_an_interpreter_that_drops_its_arguments_are_analysed_once() {
    let code = Listing::new(
        Arch::X86_64,
        "
        000 <interpreter>:
            55        push rbp
            48 89 e5  mov rbp, rsp
            ff d1     call rcx
        006 <returned>:
            c9        leave
            59        pop rcx
            48 01 dc  add rsp, rbx
            51        push rcx
            c3        ret
        ",
    );
    let work = |depth: u64| {
        let records = (1..=depth).flat_map(|next| [code.slot(2 * next), code.at("returned")]);
        let program = code.stopped("returned", &Vec::from_iter(records)).with_fp(code.slot(0));
        let mut scratch = Box::new(Scratch::new());
        let mut walk = Walk::new(&program, &mut scratch, program.registers).in_running_program();
        let proved = walk.by_ref().take(depth as usize).filter(|frame| !frame.guess).count();
        assert_eq!(proved as u64, depth);
        walk.followed_instructions()
    };
    assert_eq!(work(100), work(3));
}
