//! Whatever the code, the tables and the stack hold, a walk ends within its budget and never panics.

use barewalk_unwind::{Arch, Os, Register, Scratch};
use fastrand::Rng;

use crate::{
    made_up::{CODE, MODULE, MadeUp, STACK},
    tables::{TABLE, with_eh_frame, with_pdata},
};

/// Other builds of the walker run the same logic, some of them under an emulator.
const CASES: u64 = if cfg!(all(target_os = "linux", target_arch = "x86_64")) { 80 } else { 16 };
/// A walk may follow 8 million instructions, and few of them need more than one read.
const MAX_READS: usize = 20_000_000;

/// Random bytes seldom branch or touch the stack pointer, so these are mixed in.
const TELLING_INSTRUCTIONS: [&[u8]; 20] = [
    b"\x55",
    b"\x5d",
    b"\x53",
    b"\x5b",
    b"\x89\xe5",
    b"\xc9",
    b"\xc3",
    b"\xc2\x08\0",
    b"\x83\xec\x18",
    b"\x83\xc4\x18",
    b"\x83\xe4\xf0",
    b"\x29\xc4",
    b"\x94",
    b"\xff\xd0",
    b"\xff\xe0",
    b"\xe8\x20\0\0\0",
    b"\xe8\xc0\xff\xff\xff",
    b"\x74\xe0",
    b"\x75\x10",
    b"\xff\x24\x85\0\x20\x40\0",
];

/// One sure return address, so that walks get beyond their first frame.
const AFTER_CALL: u64 = CODE + 0x102;

fn word(random: &mut Rng) -> u64 {
    match random.u8(..5) {
        0 => random.u64(..),
        1 => [0, 1, u64::MAX, u64::from(u32::MAX), 1 << 63][random.usize(..5)],
        2 => STACK + random.u64(..64) * 4,
        3 => AFTER_CALL,
        _ => CODE + random.u64(..0x200),
    }
}

fn arbitrary(seed: u64) -> MadeUp {
    let random = &mut Rng::with_seed(seed);
    let arch = [Arch::X86, Arch::X86_64, Arch::X86_64, Arch::Aarch64, Arch::Arm][random.usize(..5)];
    let words: Vec<u64> = (0..random.usize(..64)).map(|_| word(random)).collect();
    let mut code = Vec::new();
    while code.len() < 0x200 {
        match random.u8(..4) {
            0 => code.push(random.u8(..)),
            _ => code.extend(TELLING_INSTRUCTIONS[random.usize(..TELLING_INSTRUCTIONS.len())]),
        }
    }
    let os = if random.bool() { Os::Linux } else { Os::Windows };
    let mut program =
        MadeUp::new(arch, CODE + random.u64(..0x200), &words).on(os).with(CODE, &code);
    program = program.with(AFTER_CALL - 2, b"\xff\xd0");
    program = match random.u8(..3) {
        0 => with_pdata(program),
        1 => with_eh_frame(program, &(0..12).map(|_| random.u8(..)).collect::<Vec<_>>()),
        _ => program.with(
            TABLE,
            &(0..32).flat_map(|_| (word(random) as u32).to_le_bytes()).collect::<Vec<_>>(),
        ),
    };
    for _ in 0..random.u8(..12) {
        let address = [MODULE, TABLE, TABLE + 0x100][random.usize(..3)] + random.u64(..0xf0);
        program = program.with(address, &[random.u8(..)]);
    }
    for register in
        (0..32).map(Register).filter(|&register| register != arch.sp() || seed.is_multiple_of(16))
    {
        program.registers.set(register, word(random));
    }
    program
}

#[test]
fn every_walk_ends_within_its_budget() {
    let mut scratch = Box::new(Scratch::new());
    let mut callers = 0;
    for seed in 0..CASES {
        let program = arbitrary(seed);
        let (frames, _) = program.walk_in(&mut scratch);
        assert_eq!(frames[0].pc, program.registers.pc(), "seed {seed}");
        assert!(frames.len() < 400 && program.reads.get() < MAX_READS, "seed {seed}");
        callers += frames.len() - 1;
    }
    assert!(callers as u64 > CASES / 4, "the cases are too wild to get anywhere");
}

#[test]
fn no_walk_depends_on_the_one_before() {
    let mut used = Box::new(Scratch::new());
    for seed in CASES..CASES + CASES / 5 {
        let program = arbitrary(seed);
        assert_eq!(program.walk_in(&mut used), program.walk(), "seed {seed}");
    }
}
