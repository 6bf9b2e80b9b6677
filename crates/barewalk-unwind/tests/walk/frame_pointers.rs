use barewalk_unwind::{Arch, End, Method, Os, Register};

use crate::made_up::{CODE, MadeUp, STACK};

/// Three frames whose code is missing, so that nothing but the chain leads on.
fn chain(arch: Arch, middle_link: u64) -> MadeUp {
    let word = arch.word_bytes();
    let words = [0, 0, STACK + 6 * word, CODE + 0x10, 0, 0, middle_link, CODE + 0x20, 0, 0, 0, 0];
    MadeUp {
        has_code: false,
        ..MadeUp::new(arch, CODE, &words).on(Os::Windows).with_fp(STACK + 2 * word)
    }
}

#[test]
fn a_chain_is_followed_to_its_end_on_every_cpu() {
    for arch in [Arch::X86, Arch::X86_64, Arch::Aarch64] {
        let word = arch.word_bytes();
        let (frames, end) = chain(arch, STACK + 10 * word).walk();
        let rows: Vec<_> =
            frames.iter().map(|frame| (frame.pc, frame.frame, frame.guess)).collect();
        let expected = [(CODE, 2), (CODE + 0x10, 6), (CODE + 0x20, 10)]
            .map(|(pc, words)| (pc, Some(STACK + words * word), false));
        assert_eq!((&rows[..], end), (&expected[..], End::Root), "{arch:?}");
        assert_eq!(frames[1].method, Method::FramePointer);
    }
}

#[test]
fn a_link_that_is_misaligned_falls_or_is_unreadable_ends_the_chain() {
    for link in [STACK + 41, STACK + 8, STACK + 24, STACK + 0x1000] {
        let program = chain(Arch::X86, link);
        let chained =
            [(CODE + 0x10, Method::FramePointer, false), (CODE + 0x20, Method::FramePointer, true)];
        assert_eq!(program.callers(), chained, "{link:#x}");
        assert_eq!(program.walk().1, End::MissingCode);
    }
}

#[test]
fn aarch64_return_addresses_lose_their_signature() {
    let signed = 0x002a_0000_0000_0000 | (CODE + 0x14);
    let program = MadeUp::new(Arch::Aarch64, CODE + 0x100, &[0, signed])
        .with(CODE + 0x10, &0xd63f_0000_u32.to_le_bytes()) // blr x0
        .with_fp(STACK);
    assert_eq!(program.callers(), [(CODE + 0x14, Method::FramePointer, false)]);
    assert_eq!(program.walk().1, End::Root);
}

#[test]
fn an_aarch64_leaf_is_called_from_the_link_register() {
    let program = MadeUp::new(Arch::Aarch64, CODE + 0x104, &[0, CODE + 0x24])
        .with(CODE + 0x10, &0x9400_003c_u32.to_le_bytes()) // bl +0xf0
        .with(CODE + 0x20, &0xd63f_0000_u32.to_le_bytes()) // blr x0
        .with(CODE + 0x100, &0xd503_201f_u32.to_le_bytes()) // nop
        .with_register(Register(30), CODE + 0x14)
        .with_fp(STACK);
    let callers = [(CODE + 0x14, Method::Code, false), (CODE + 0x24, Method::FramePointer, false)];
    assert_eq!(program.callers(), callers);
}
