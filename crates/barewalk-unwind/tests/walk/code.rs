use std::{cell::RefCell, fmt};

use barewalk_unwind::{Arch, End, Method, Os, Scratch, Walk, Witness};

use crate::made_up::{CODE, MadeUp, STACK};

/// Both follow `call eax`, so either passes for a return address.
const TRUE_CALLER: u64 = CODE + 0x802;
const STALE_CALLER: u64 = CODE + 0x812;

fn x86(arch: Arch, pc_offset: u64, code: &[u8], words: &[u64]) -> MadeUp {
    let program = MadeUp::new(arch, CODE + pc_offset, words).with(CODE, code);
    program.with(TRUE_CALLER - 2, b"\xff\xd0").with(STALE_CALLER - 2, b"\xff\xd0")
}

struct Lines(RefCell<Vec<String>>);
impl Witness for Lines {
    fn note(&self, depth: usize, line: fmt::Arguments<'_>) {
        self.0.borrow_mut().extend((depth == 1).then(|| line.to_string()));
    }
}

fn assert_proved(program: &MadeUp, slot_index: u64) {
    let (frames, _) = program.walk();
    assert_eq!(program.callers().first(), Some(&(TRUE_CALLER, Method::Code, false)));
    let word = program.registers.arch().word_bytes();
    assert_eq!(frames[0].frame, Some(STACK + slot_index * word - word));
}

#[test]
fn the_epilogue_shows_the_slot_past_a_stale_return_address() {
    // add rsp, 16; pop rbx; ret
    let code = b"\x48\x83\xc4\x10\x5b\xc3";
    assert_proved(&x86(Arch::X86_64, 0, code, &[STALE_CALLER, 0, 0, TRUE_CALLER]), 3);
}

#[test]
fn a_callees_ret_n_is_counted() {
    // push eax; call +2; pop esi; ret; callee: ret 4
    let code = b"\x50\xe8\x02\0\0\0\x5e\xc3\xc2\x04\0";
    assert_proved(&x86(Arch::X86, 0, code, &[STALE_CALLER, TRUE_CALLER]).on(Os::Windows), 1);
}

#[test]
fn the_code_after_a_call_that_never_returns_is_another_function() {
    // sub esp, 8; call +1; other function: ret; callee: jmp callee
    let code = b"\x83\xec\x08\xe8\x01\0\0\0\xc3\xeb\xfe";
    assert_proved(&x86(Arch::X86, 3, code, &[STALE_CALLER, 0, TRUE_CALLER]).on(Os::Windows), 2);
}

#[test]
fn a_start_that_breaks_the_abis_alignment_gives_only_a_guess() {
    // sub esp, 8; call +1; other function: ret; callee: jmp callee
    let code = b"\x83\xec\x08\xe8\x01\0\0\0\xc3\xeb\xfe";
    let program = x86(Arch::X86, 3, code, &[STALE_CALLER, 0, TRUE_CALLER]);
    assert_eq!(program.callers()[0], (TRUE_CALLER, Method::Code, true));
}

#[test]
fn a_prologue_that_realigns_the_stack_is_read_half_way() {
    // lea ecx, [esp+4]; and esp, -16; push [ecx-4]; push ebp; mov ebp, esp
    // pc: push ecx; mov ecx, [ebp-4]; leave; lea esp, [ecx-4]; ret
    let code =
        b"\x8d\x4c\x24\x04\x83\xe4\xf0\xff\x71\xfc\x55\x89\xe5\x51\x8b\x4d\xfc\xc9\x8d\x61\xfc\xc3";
    let program = x86(Arch::X86, 13, code, &[0, TRUE_CALLER, 0, 0, TRUE_CALLER]);
    assert_proved(
        &program.with_fp(STACK).with_register(barewalk_unwind::Register(1), STACK + 20),
        4,
    );
}

#[test]
fn a_stack_probe_that_subtracts_without_borrow_is_derived() {
    // mov eax, 8; call probe; pc: jmp pc
    let function = b"\xb8\x08\0\0\0\xe8\x02\0\0\0\xeb\xfe";
    // probe: lea edx, [esp+4]; sub edx, eax; sbb eax, eax; not eax; and edx, eax;
    //        mov eax, [esp]; mov esp, edx; push eax; ret
    let probe = b"\x8d\x54\x24\x04\x29\xc2\x19\xc0\xf7\xd0\x21\xc2\x8b\x04\x24\x89\xd4\x50\xc3";
    let code = [&function[..], probe].concat();
    assert_proved(&x86(Arch::X86, 10, &code, &[STALE_CALLER, 0, TRUE_CALLER]).on(Os::Windows), 2);
}

#[test]
fn avx512_mask_instructions_are_passed() {
    // kmovd k1, ecx; kortestd k0, k1; kmovd eax, k0; pop rbx; ret
    let code = b"\xc5\xfb\x92\xc9\xc4\xe1\xf9\x98\xc1\xc5\xfb\x93\xc0\x5b\xc3";
    assert_proved(&x86(Arch::X86_64, 0, code, &[STALE_CALLER, TRUE_CALLER]), 1);
}

#[test]
fn a_call_through_null_has_its_return_address_on_top() {
    let mut program = x86(Arch::X86_64, 0, b"", &[TRUE_CALLER]);
    program.registers.set_pc(0);
    assert_proved(&program, 0);
}

#[test]
fn a_smashed_slot_ends_the_stack_and_is_not_scanned_past() {
    for (os, smashed) in [(Os::Linux, 0x4141_4141), (Os::Linux, 0)] {
        // pop rbx; ret
        let program = x86(Arch::X86_64, 0, b"\x5b\xc3", &[0, smashed, STALE_CALLER]).on(os);
        assert_eq!((program.callers(), program.walk().1), (vec![], End::BadReturnAddress));
    }
}

#[test]
fn a_scanned_frame_is_a_guess_and_so_is_all_beyond_it() {
    // The pc is at bytes that decode to nothing. The caller: call eax; ret
    let program =
        x86(Arch::X86_64, 0x400, b"", &[0, TRUE_CALLER, STALE_CALLER]).with(TRUE_CALLER, b"\xc3");
    let callers = [(TRUE_CALLER, Method::Scan, true), (STALE_CALLER, Method::Code, true)];
    assert_eq!(program.callers(), callers);
}

#[test]
fn the_explanation_names_the_instructions_the_slot_and_the_method_that_failed() {
    let program = x86(Arch::X86_64, 0, b"\x48\x83\xc4\x10\x5b\xc3", &[0, 0, 0, TRUE_CALLER]);
    let lines = Lines(RefCell::default());
    Walk::new(&program, &mut Box::new(Scratch::new()), program.registers)
        .explained_to(&lines)
        .for_each(drop);
    let expected = [
        "table: no entry covers 0x401000",
        "code: forward from the pc at 0x401000:",
        "    0x401000  add rsp, 0x10",
        "    0x401004  pop rbx",
        "    0x401005  ret",
        "code: rule 1: return address = [rsp+0x18], caller's sp = rsp+0x20, rbx = [rsp+0x10]",
        "check: 0x70000018 holds 0x401802, which follows an indirect call",
        "check: the path keeps to the calling convention",
        "choice: rule 1 is proved",
    ];
    assert_eq!(lines.0.into_inner(), expected);
}

#[test]
fn an_explained_walk_uses_the_rules_that_a_plain_one_does() {
    // pop rbx; ret. The `pop` is then overwritten, so that the kept rule and a new one differ.
    let mut program = x86(Arch::X86_64, 0, b"\x5b\xc3", &[STALE_CALLER, TRUE_CALLER]);
    program.kept = Some(RefCell::default());
    assert_proved(&program, 1);
    let program = program.with(CODE, b"\x90");
    let (lines, mut scratch) = (Lines(RefCell::default()), Box::new(Scratch::new()));
    let explained = Walk::new(&program, &mut scratch, program.registers).explained_to(&lines);
    assert_eq!(Vec::from_iter(explained), program.walk().0);
    assert!(
        lines
            .0
            .borrow()
            .iter()
            .any(|line| line.starts_with("cache: rule 1: return address = [rsp+0x8]"))
    );
}
