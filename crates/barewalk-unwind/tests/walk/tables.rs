use barewalk_unwind::{Arch, End, Method, Os, Register};

use crate::made_up::{CODE, MODULE, MadeUp, STACK};

pub(crate) const TABLE: u64 = MODULE + 0x2000;
const CALLER: u64 = CODE + 0x802;

pub(crate) fn le32(values: &[u32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

/// An x64 PE module with two functions: at `CODE`, and a chained part of it at `CODE + 0x100`.
pub(crate) fn with_pdata(program: MadeUp) -> MadeUp {
    program
        .on(Os::Windows)
        .with(MODULE, b"MZ")
        .with(MODULE + 0x3c, &[0x40])
        .with(MODULE + 0x40, b"PE\0\0\x64\x86")
        .with(MODULE + 0x58, b"\x0b\x02")
        .with(MODULE + 0x58 + 108, &le32(&[16, 0, 0, 0, 0, 0, 0, 0x2000, 24]))
        .with(TABLE, &le32(&[0x1000, 0x1100, 0x2100, 0x1100, 0x1200, 0x2200]))
        // push rbx (ends at 1); sub rsp, 0x10 (ends at 5)
        .with(TABLE + 0x100, b"\x01\x05\x02\0\x05\x12\x01\x30")
        // push rsi (ends at 1): an odd count, so a slot of padding precedes the chained entry.
        .with(TABLE + 0x200, b"\x21\x01\x01\0\x01\x60\0\0")
        .with(TABLE + 0x208, &le32(&[0x1000, 0x1100, 0x2100]))
}

/// An x86-64 ELF module whose one FDE covers 0x100 bytes at `CODE`.
pub(crate) fn with_eh_frame(program: MadeUp, instructions: &[u8]) -> MadeUp {
    // "zR", with rsp+8 as the CFA and the return address just below it.
    let cie = b"\x14\0\0\0\0\0\0\0\x01zR\0\x01\x78\x10\x01\x1b\x0c\x07\x08\x90\x01\0\0";
    let fde_at = TABLE + 0x100 + cie.len() as u64;
    let from = |origin: u64, address: u64| address.wrapping_sub(origin) as u32;
    let head = le32(&[
        13 + instructions.len() as u32,
        cie.len() as u32 + 4,
        from(fde_at + 8, CODE),
        0x100,
    ]);
    program
        .with(MODULE, b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0\x03\0\x3e")
        .with(MODULE + 32, &[64])
        .with(MODULE + 56, &[2])
        .with(MODULE + 64, &le32(&[1, 5, 0, 0, 0, 0, 0, 0, 0x3000, 0, 0x3000]))
        .with(MODULE + 120, &le32(&[0x6474_e550, 4, 0x2000, 0, 0x2000, 0, 0, 0, 20, 0, 20]))
        .with(TABLE, b"\x01\x1b\x03\x3b")
        .with(TABLE + 4, &le32(&[0xfc, 1, from(TABLE, CODE), from(TABLE, fde_at)]))
        .with(TABLE + 0x100, cie)
        .with(fde_at, &[&head, &[0][..], instructions].concat())
}

/// Every word is a return address, so that only the table can pick the slot.
fn stopped_at(offset: u64) -> MadeUp {
    MadeUp::new(Arch::X86_64, CODE + offset, &[CALLER; 8]).with(CALLER - 2, b"\xff\xd0")
}

fn slot_by_table(program: &MadeUp) -> u64 {
    let (frames, _) = program.walk();
    assert_eq!((frames[1].pc, frames[1].method), (CALLER, Method::Table));
    (frames[0].frame.unwrap() + 8 - STACK) / 8
}

#[test]
fn pdata_undoes_only_what_the_prologue_has_done() {
    let slots = [0, 1, 5, 0x50].map(|offset| slot_by_table(&with_pdata(stopped_at(offset))));
    assert_eq!(slots, [0, 1, 3, 3]);
}

#[test]
fn pdata_follows_a_chain_of_odd_length() {
    assert_eq!([0x100, 0x101].map(|offset| slot_by_table(&with_pdata(stopped_at(offset)))), [3, 4]);
}

#[test]
fn pdata_reads_epilogues_from_the_code() {
    let cases: [(&[u8], u64); 5] = [
        (b"\x5b\xf3\xc3", 1), // pop rbx; rep ret
        (b"\x5b\xeb\x7f", 1), // pop rbx; jmp: a tail call
        (b"\xeb\x10", 3),     // a local jump
        (b"\x48\xff\xe0", 0), // rex.w jmp rax: a tail call
        (b"\xff\xe0", 3),     // jmp rax: a switch
    ];
    for (code, slot) in cases {
        assert_eq!(
            slot_by_table(&with_pdata(stopped_at(0x50)).with(CODE + 0x50, code)),
            slot,
            "{code:x?}"
        );
    }
}

#[test]
fn a_table_that_points_below_the_stack_pointer_gives_way_to_the_code() {
    // def_cfa_offset 0, at a `pop rbx; ret`. The stale slot holds a return address too.
    let program = with_eh_frame(stopped_at(0), b"\x0e\x00").with(CODE, b"\x5b\xc3");
    let (frames, _) = program.with_register(Arch::X86_64.sp(), STACK + 8).walk();
    assert_eq!((frames[1].method, frames[1].guess), (Method::Code, false));
    assert_eq!(frames[0].frame, Some(STACK + 8));
}

#[test]
fn eh_frame_rows_change_with_the_pc() {
    // advance 4; def_cfa_offset 24
    let slots =
        [3, 4].map(|offset| slot_by_table(&with_eh_frame(stopped_at(offset), b"\x44\x0e\x18")));
    assert_eq!(slots, [0, 2]);
}

#[test]
fn eh_frame_expressions_see_the_pc() {
    // As a PLT's: the CFA is rsp + 8 + ((rip & 15) >= 11 ? 8 : 0).
    let expression = b"\x0f\x0b\x77\x08\x80\0\x3f\x1a\x3b\x2a\x33\x24\x22";
    let slots = [6, 11].map(|offset| slot_by_table(&with_eh_frame(stopped_at(offset), expression)));
    assert_eq!(slots, [0, 1]);
}

#[test]
fn an_eh_frame_hdr_may_have_any_encoding() {
    // Eight bytes for the pointer and the count; then no count and no index.
    for encodings in [b"\x01\x1c\x04\x3c", b"\x01\x1b\xff\xff"] {
        let program = with_eh_frame(stopped_at(0), b"\x0e\x18")
            .with(TABLE, encodings)
            .with(TABLE + 4, &le32(&[0xfc, 0, 1, 0]));
        assert_eq!(slot_by_table(&program), 2, "{encodings:x?}");
    }
}

#[test]
fn aarch64s_augmentations_change_no_rule() {
    // "zRBG", with sp as the CFA.
    let cie = b"\x01zRBG\0\x04\x78\x1e\x01\x1b\x0c\x1f\0\0\0";
    // def_cfa_offset 32; x30 is at CFA - 8
    let program = MadeUp::new(Arch::Aarch64, CODE, &[0, 0, 0, CODE + 0x804]);
    let program = with_eh_frame(program, b"\x0e\x20\x9e\x01")
        .with(MODULE + 18, &[183])
        .with(TABLE + 0x108, cie)
        .with(CODE + 0x800, b"\0\0\x3f\xd6"); // blr x0
    assert_eq!(program.callers()[0], (CODE + 0x804, Method::Table, false));
}

#[test]
fn a_table_that_never_reads_the_stack_does_not_lead_on_for_ever() {
    // The return address is in rbx, which leads back here.
    let program = with_eh_frame(stopped_at(2), b"\x09\x10\x03").with(CODE, b"\xff\xd0");
    let (frames, end) = program.with_register(Register(3), CODE + 2).walk();
    assert_eq!((frames.len(), end), (256, End::UnreadableStack));
}

#[test]
fn an_undefined_return_address_is_the_root() {
    let (frames, end) = with_eh_frame(stopped_at(0), b"\x07\x10").walk();
    assert_eq!((frames.len(), end), (1, End::Root));
}

#[test]
fn machine_code_wins_over_a_table_that_leads_to_no_call() {
    // The table leaves out a push. pop rbx; ret
    let program = MadeUp::new(Arch::X86_64, CODE, &[7, CALLER])
        .with(CALLER - 2, b"\xff\xd0")
        .with(CODE, b"\x5b\xc3");
    assert_eq!(with_eh_frame(program, b"").callers()[0], (CALLER, Method::Code, false));
}
