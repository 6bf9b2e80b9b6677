//! Spells the faulting instruction. The walker's decoders know too little of most for that.

use barewalk_report::{Access, Arch, CauseKind, Report};
use barewalk_unwind::Memory;
use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter};
use yaxpeax_arch::{Decoder as _, U8Reader};

/// Where the faulting instruction is, if the cause is about one and has not spelled it yet.
pub(crate) fn unspelled(report: &Report<'_>) -> Option<u64> {
    let cause = report.cause.as_ref().filter(|cause| cause.instruction.is_none())?;
    let is_of_code = matches!(
        cause.kind,
        CauseKind::DivideByZero | CauseKind::IntegerOverflow | CauseKind::IllegalInstruction
    );
    let is_of_data = cause.address.is_some() && cause.access != Some(Access::Execute);
    report
        .crashed_thread()?
        .frames
        .first()
        .filter(|_| is_of_code || is_of_data)
        .map(|frame| frame.pc)
}

pub(crate) fn add_instruction(report: &mut Report<'_>, memory: &dyn Memory) -> Option<()> {
    let (pc, mut bytes) = (unspelled(report)?, [0; 16]);
    let length = memory.read(pc, &mut bytes);
    let text = match report.arch {
        Arch::X86 | Arch::X86_64 => x86(8 * report.arch.word_bytes() as u32, &bytes[..length], pc),
        Arch::Aarch64 => aarch64(&bytes[..length]),
        Arch::Arm => arm(report.crashed_thread()?.registers?.marked_pc() != pc, &bytes[..length]),
        _ => None,
    };
    report.cause.as_mut()?.instruction = text.map(Into::into);
    Some(())
}

fn x86(bits: u32, bytes: &[u8], pc: u64) -> Option<String> {
    let instruction = Decoder::with_ip(bits, bytes, pc, DecoderOptions::NONE).decode();
    let (mut formatter, mut text) = (IntelFormatter::new(), String::new());
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_space_after_operand_separator(true);
    options.set_rip_relative_addresses(true);
    formatter.format(&instruction, &mut text);
    (!instruction.is_invalid()).then_some(text)
}

fn arm(is_thumb: bool, bytes: &[u8]) -> Option<String> {
    let decoder = yaxpeax_arm::armv7::InstDecoder::default().with_thumb_mode(is_thumb);
    Some(decoder.decode(&mut U8Reader::new(bytes)).ok()?.to_string())
}

fn aarch64(bytes: &[u8]) -> Option<String> {
    let decoder = yaxpeax_arm::armv8::a64::InstDecoder::default();
    Some(decoder.decode(&mut U8Reader::new(bytes)).ok()?.to_string())
}
