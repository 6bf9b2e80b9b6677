//! A64 code. The true return address lies in one place only, so the callers show which was read.

use barewalk_unwind::{Arch, Register};

use crate::{
    listing::{CALLER, Listing, STALE},
    made_up::{MODULE, MadeUp},
    tables::{TABLE, with_eh_frame},
    verdict::assert_proved_callers,
};

const LINK: Register = Register(30);
const SIGNATURE: u64 = 0x002a << 48;

/// `outer` makes no frame record, so it is found only if its callee's rule gives its stack pointer.
fn functions() -> Listing {
    Listing::new(
        Arch::Aarch64,
        "
        000 <recorded>:
            3f 23 03 d5  paciasp
        004 <signed>:
            fd 7b be a9  stp x29, x30, [sp, -32]!
        008 <stored>:
            fd 03 00 91  mov x29, sp
            5d 00 00 94  bl leaf
        010 <in_recorded>:
            fd 7b c2 a8  ldp x29, x30, [sp], 32
        014 <reloaded>:
            bf 23 03 d5  autiasp
        018 <returning>:
            c0 03 5f d6  ret
        100 <unrecorded>:
            ff 83 00 d1  sub sp, sp, 32
            fe 0b 00 f9  str x30, [sp, 16]
            1e 00 00 94  bl leaf
        10c <in_unrecorded>:
            fe 0b 40 f9  ldr x30, [sp, 16]
            ff 83 00 91  add sp, sp, 32
            c0 03 5f d6  ret
        140 <dying>:
            fe 0f 1f f8  str x30, [sp, -16]!
            ff 43 00 d1  sub sp, sp, 16
            0e 00 00 94  bl leaf
        14c <in_dying>:
            00 7d 20 d4  brk 1000
        180 <leaf>:
            ff 43 00 d1  sub sp, sp, 16
        184 <in_leaf>:
            ff 43 00 91  add sp, sp, 16
            c0 03 5f d6  ret
        1c0 <outer>:
            fe 0f 1f f8  str x30, [sp, -16]!
            8f ff ff 97  bl recorded
        1c8 <after_recorded>:
            ce ff ff 97  bl unrecorded
        1cc <after_unrecorded>:
            dd ff ff 97  bl dying
        1d0 <after_dying>:
            ec ff ff 97  bl leaf
        1d4 <after_leaf>:
            fe 07 41 f8  ldr x30, [sp], 16
            c0 03 5f d6  ret
        ",
    )
}

/// `words` lie below the frame of `outer`.
fn stopped(code: &Listing, pc: &str, link: u64, words: &[u64]) -> MadeUp {
    code.stopped(pc, &[words, &[CALLER, 0]].concat()).with_register(LINK, link).with_fp(0)
}

#[test]
fn a_leaf_returns_through_the_link_register_and_releases_its_frame() {
    let code = functions();
    let caller = code.at("after_leaf");
    assert_proved_callers(&stopped(&code, "leaf", caller, &[]), &[caller, CALLER]);
    assert_proved_callers(&stopped(&code, "in_leaf", caller, &[STALE, STALE]), &[caller, CALLER]);
}

/// The frame pointer leads past three frames, to the record of one that `STALE` called.
fn assert_not_skipped(in_function: &str, in_outer: &str) {
    let code = functions();
    let (inner, outer) = (code.at(in_function), code.at(in_outer));
    let program = code.stopped("leaf", &[0, STALE, outer, STALE, CALLER, 0, 0, STALE]);
    let program = program.with_register(LINK, inner).with_fp(code.slot(6));
    assert_proved_callers(&program, &[inner, outer, CALLER, STALE]);
}

#[test]
fn a_frame_without_a_record_is_not_skipped() {
    assert_not_skipped("in_unrecorded", "after_unrecorded");
}

#[test]
fn nor_is_one_that_never_returns() {
    assert_not_skipped("in_dying", "after_dying");
}

#[test]
fn each_place_in_a_prologue_and_an_epilogue_has_its_rule_with_or_without_a_signature() {
    let code = functions();
    let caller = code.at("after_recorded");
    for signed in [caller, caller | SIGNATURE] {
        let frame = [0, signed, STALE, STALE];
        let programs = [
            stopped(&code, "recorded", caller, &[]),
            stopped(&code, "signed", signed, &[]),
            stopped(&code, "stored", signed, &frame),
            // The link register still holds the address that the leaf returned to.
            stopped(&code, "in_recorded", code.at("in_recorded"), &frame).with_fp(code.slot(0)),
            stopped(&code, "reloaded", signed, &[]),
            stopped(&code, "returning", caller, &[]),
        ];
        programs.iter().for_each(|program| assert_proved_callers(program, &[caller, CALLER]));
    }
}

/// Nothing is known of the frame of `CALLER`, as if it were damaged.
#[test]
fn a_link_register_that_the_next_call_overwrites_is_no_rival() {
    let code = Listing::new(
        Arch::Aarch64,
        "
        000 <serving>:
            fe 0f 1f f8  str x30, [sp, -16]!
            20 00 3f d6  blr x1
        008 <round>:
            00 00 80 d2  mov x0, 0
            20 00 3f d6  blr x1
            fe ff ff 17  b round
        ",
    );
    assert_proved_callers(&stopped(&code, "round", STALE, &[]), &[CALLER]);
}

#[test]
fn a_function_that_discards_its_return_address_does_not_lose_its_caller_unmarked() {
    let code = Listing::new(
        Arch::Aarch64,
        "
        000 <recorded>:
            fd 7b bf a9  stp x29, x30, [sp, -16]!
            fd 03 00 91  mov x29, sp
            00 00 3f d6  blr x0
        00c <in_recorded>:
            fd 7b c1 a8  ldp x29, x30, [sp], 16
            c0 03 5f d6  ret
        040 <dying>:
            00 00 40 f9  ldr x0, [x0]
            20 00 3f d6  blr x1
        ",
    );
    let program = stopped(&code, "dying", code.at("in_recorded"), &[0]).with_fp(code.slot(0));
    assert_proved_callers(&program, &[]);
}

#[test]
fn a_landing_pad_that_runs_on_into_its_callee_does_not_prove_the_callers_record() {
    let code = Listing::new(
        Arch::Aarch64,
        "
        000 <function>:
            fd 7b bf a9  stp x29, x30, [sp, -16]!
            fd 03 00 91  mov x29, sp
            00 00 3f d6  blr x0
            04 00 00 94  bl callee
            fd 7b c1 a8  ldp x29, x30, [sp], 16
            c0 03 5f d6  ret
        018 <landing_pad>:
            e1 03 00 aa  mov x1, x0
        01c <callee>:
            ff 43 00 d1  sub sp, sp, 16
        020 <in_callee>:
            ff 43 00 91  add sp, sp, 16
            c0 03 5f d6  ret
        080 <caller>:
            fe 0f 1f f8  str x30, [sp, -16]!
            df ff ff 97  bl function
        088 <returned>:
            fe 07 41 f8  ldr x30, [sp], 16
            c0 03 5f d6  ret
        ",
    );
    let program = stopped(&code, "in_callee", 0x4141, &[0, 0, 0, code.at("returned")]);
    assert_proved_callers(&program.with_fp(code.slot(2)), &[]);
}

/// As glibc's `_dl_runtime_resolve`, whose table leaves out the 16 bytes that the PLT pushed.
fn resolver() -> Listing {
    Listing::new(
        Arch::Aarch64,
        "
        000 <resolver>:
            ff 43 00 d1  sub sp, sp, 16
            3f 00 00 94  bl fix_up
        008 <resolved>:
            f0 03 00 aa  mov x16, x0
            ff 43 00 91  add sp, sp, 16
            f1 7b c1 a8  ldp x17, x30, [sp], 16
            00 02 1f d6  br x16
        100 <fix_up>:
            c0 03 5f d6  ret
        140 <plt>:
            f0 7b bf a9  stp x16, x30, [sp, -16]!
            af ff ff 17  b resolver
        180 <small>:
            fd 7b bf a9  stp x29, x30, [sp, -16]!
            fd 03 00 91  mov x29, sp
            ee ff ff 97  bl plt
        18c <in_small>:
            fd 7b c1 a8  ldp x29, x30, [sp], 16
            c0 03 5f d6  ret
        1c0 <large>:
            ff 83 00 d1  sub sp, sp, 32
            fe 0b 00 f9  str x30, [sp, 16]
            de ff ff 97  bl plt
        1cc <in_large>:
            fe 0b 40 f9  ldr x30, [sp, 16]
            ff 83 00 91  add sp, sp, 32
            c0 03 5f d6  ret
        ",
    )
}

fn in_resolver(code: &Listing, words: &[u64]) -> MadeUp {
    // "zR", with sp as the CFA.
    let cie = b"\x01zR\0\x04\x78\x1e\x01\x1b\x0c\x1f\0\0\0\0\0";
    let program = code.stopped("fix_up", words).with_register(LINK, code.at("resolved"));
    // def_cfa_offset 16; x30 is at CFA + 8
    let program = with_eh_frame(program, b"\x0e\x10\x11\x1e\x7f");
    program.with(MODULE + 18, &[183]).with(TABLE + 0x108, cie)
}

#[test]
fn a_table_that_is_16_bytes_off_gives_the_right_frame_and_not_a_repeated_one() {
    let code = resolver();
    let caller = code.at("in_small");
    let program = in_resolver(&code, &[0, 0, 0, caller, 0, CALLER]).with_fp(code.slot(4));
    assert_proved_callers(&program, &[code.at("resolved"), caller, CALLER]);
}

#[test]
fn nor_does_it_lead_to_a_stale_word_in_the_callers_frame() {
    let code = resolver();
    let caller = code.at("in_large");
    let program = in_resolver(&code, &[0, 0, 0, caller, STALE, 0, CALLER, 0]).with_fp(0);
    assert_proved_callers(&program, &[code.at("resolved"), caller, CALLER]);
}

fn hard_functions() -> Listing {
    Listing::new(
        Arch::Aarch64,
        "
        000 <outer>:
            fe 0f 1f f8  str x30, [sp, -16]!
            00 00 3f d6  blr x0
        008 <in_outer>:
            fe 07 41 f8  ldr x30, [sp], 16
            c0 03 5f d6  ret
        020 <scalable>:
            fe 0f 1f f8  str x30, [sp, -16]!
            df 57 3f 04  addvl sp, sp, -2
        028 <in_scalable>:
            5f 50 3f 04  addvl sp, sp, 2
            fe 07 41 f8  ldr x30, [sp], 16
            c0 03 5f d6  ret
        040 <sharing>:
            e9 03 1e aa  mov x9, x30
            03 00 00 94  bl outlined
        048 <in_sharing>:
            fe 03 09 aa  mov x30, x9
            c0 03 5f d6  ret
        050 <outlined>:
            33 00 80 d2  mov x19, 1
            c0 03 5f d6  ret
        060 <switching>:
            fe 0f 1f f8  str x30, [sp, -16]!
        064 <before_switch>:
            1f 04 00 71  cmp w0, 1
            c8 00 00 54  b.hi 080
            01 01 00 10  adr x1, 08c
            21 48 60 38  ldrb w1, [x1, w0, uxtw]
            82 00 00 10  adr x2, 084
            41 88 21 8b  add x1, x2, w1, sxtb 2
            20 00 1f d6  br x1
            00 7d 20 d4  brk 1000
            fe 07 41 f8  ldr x30, [sp], 16
            c0 03 5f d6  ret
            ff 00 00 00  the table
        ",
    )
}

#[test]
fn a_scalable_frame_is_proved_at_each_vector_length() {
    let code = hard_functions();
    let back = code.at("in_outer");
    for bytes in [16, 32, 64, 128, 256] {
        let words = [&vec![0; 2 * bytes / 8][..], &[back, 0, CALLER, 0]].concat();
        assert_proved_callers(&code.stopped("in_scalable", &words), &[back, CALLER]);
    }
}

#[test]
fn a_scalable_frame_that_two_lengths_fit_is_a_guess() {
    let code = hard_functions();
    let back = code.at("in_outer");
    let program = code.stopped("in_scalable", &[0, 0, 0, 0, back, 0, STALE, 0, back, 0, CALLER, 0]);
    assert_proved_callers(&program, &[]);
}

#[test]
fn an_outlined_functions_caller_may_keep_its_return_address_in_a_register() {
    let code = hard_functions();
    let (sharing, back) = (code.at("in_sharing"), code.at("in_outer"));
    let program = code.stopped("outlined", &[CALLER, 0]).with_register(LINK, sharing);
    assert_proved_callers(&program.with_register(Register(9), back), &[sharing, back, CALLER]);
}

#[test]
fn a_table_of_signed_bytes_leads_to_the_return() {
    let code = hard_functions();
    let back = code.at("in_outer");
    let program = code.stopped("before_switch", &[back, 0, CALLER, 0]).with_register(LINK, STALE);
    assert_proved_callers(&program, &[back, CALLER]);
}
