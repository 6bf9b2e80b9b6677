//! Functions with thousands of branches or calls.

use barewalk_unwind::Arch;

use crate::{
    listing::{CALLER, Listing, STALE},
    made_up::{MODULE, MORE_CODE, MadeUp},
    verdict::{Verdict::Proved, assert_steps},
};

const BRANCHES: u64 = 3000;
const BRANCH_BYTES: u64 = 8;
const BLOCK_BYTES: u64 = 5;
const BLOCKS: u64 = MORE_CODE + BRANCHES * BRANCH_BYTES + 2;

/// Its body lies at `MORE_CODE`.
fn outline() -> Listing {
    Listing::new(
        Arch::X86_64,
        "
        000 <function>:
            48 83 ec 18     sub rsp, 24
        004 <body>:
            e9 f7 1f 00 00  jmp function+0x2000
        020 <epilogue>:
            48 83 c4 18     add rsp, 24
            c3              ret
        040 <dies>:
            0f 0b           ud2
        080 <caller>:
            50              push rax
            e8 7a ff ff ff  call function
        086 <returned>:
            59              pop rcx
            c3              ret
        ",
    )
}

/// Each branch leads to a block of its own. Block `way_out` jumps to `target`, and the others trap.
fn with_body(mut program: MadeUp, way_out: u64, target: u64) -> MadeUp {
    let distance = |end: u64, target: u64| (target.wrapping_sub(end) as u32).to_le_bytes();
    let body = &mut program.module;
    for index in 0..BRANCHES {
        body.extend(b"\xff\xcf\x0f\x84"); // dec edi; je block
        body.extend(distance(MORE_CODE + (index + 1) * BRANCH_BYTES, BLOCKS + index * BLOCK_BYTES));
    }
    body.extend(b"\x0f\x0b"); // ud2
    for index in 0..BRANCHES {
        if index == way_out {
            body.push(0xe9); // jmp target
            body.extend(distance(BLOCKS + (index + 1) * BLOCK_BYTES, target));
        } else {
            body.extend(b"\x0f\x0b\xcc\xcc\xcc"); // ud2; padding
        }
    }
    program
}

#[test]
fn the_one_path_in_thousands_that_returns_is_found() {
    let code = outline();
    for way_out in [0, BRANCHES / 2, BRANCHES - 1] {
        let program = code.stopped("body", &[STALE, STALE, 0, CALLER]);
        assert_steps(&with_body(program, way_out, code.at("epilogue")), &[Proved(3)]);
    }
}

#[test]
fn the_one_path_in_thousands_that_leads_to_the_pc_is_found() {
    let code = outline();
    for way_out in [0, BRANCHES / 2, BRANCHES - 1] {
        let program = code.stopped("dies", &[STALE, STALE, 0, code.at("returned")]);
        assert_steps(&with_body(program, way_out, code.at("dies")), &[Proved(3)]);
    }
}

#[test]
fn the_entry_is_found_beyond_hundreds_of_blocks_that_could_pass_for_one() {
    let code = Listing::new(
        Arch::X86,
        "
        000 <get_pc>:
            8b 2c 24  mov ebp, [esp]
            c3        ret
        010 <returns>:
            83 ec 0c  sub esp, 12
            ff d0     call eax
            83 c4 0c  add esp, 12
            c3        ret
        ",
    );
    let mut program = code.stopped("returns", &[0, 0, 0, 0, 0, 0, 0, CALLER]);
    let call = |body: &mut Vec<u8>, callee| {
        let end = MODULE + body.len() as u64 + 5;
        body.push(0xe8);
        body.extend((code.at(callee).wrapping_sub(end) as u32).to_le_bytes());
    };
    let body = &mut program.module;
    body.extend([0xcc; 16]);
    body.push(0x55); // push ebp
    call(body, "get_pc");
    body.extend(b"\x57\x56\x83\xec\x10"); // push edi; push esi; sub esp, 16
    (0..1000).for_each(|_| call(body, "returns"));
    program.registers.set_pc(MODULE + body.len() as u64);
    body.extend(b"\x0f\x0b"); // ud2
    assert_steps(&program, &[Proved(7)]);
}

/// A stale word is a rival, and nothing is known of the frame of `CALLER`, as if it were damaged.
#[test]
fn a_distant_entry_proves_a_frame_without_the_callers_help() {
    let mut program = outline().stopped("body", &[STALE, 0, 0, CALLER]);
    let body = &mut program.module;
    body.extend([0xcc; 16]);
    body.extend(b"\x53\x55\x50"); // push rbx; push rbp; push rax
    body.extend(b"\xff\xc3".repeat(13_000)); // inc ebx
    program.registers.set_pc(MODULE + body.len() as u64);
    body.extend(b"\xff\xd0\x58\x5d\x5b\xc3"); // call rax; pop rax; pop rbp; pop rbx; ret
    assert_steps(&program, &[Proved(3)]);
}
