//! Finds the jumps into a cold half, which compilers move away from the rest of its function.

use super::Machine;
use crate::position::Pc;

const CHUNK_BYTES: usize = 512;
/// A capture has no time to search more code than this.
const MAX_CAPTURED_SEGMENT_BYTES: u64 = 1 << 20;
/// How far before the pc a jump into a cold half may land.
const MAX_COLD_BLOCK_BYTES: u64 = 512;
const MAX_JUMP_SOURCES: usize = 6;
/// Scanning so many bytes for jumps costs as much as one instruction.
const BYTES_PER_INSTRUCTION: usize = 128;

#[derive(Clone, Copy)]
pub(super) struct Jump {
    pub(super) source: u64,
    pub(super) target: u64,
}

/// Searches the bytes of the pc's segment for the near jumps that land closest before `pc`.
pub(super) fn jumps_towards(machine: &mut Machine, pc: Pc) -> [Option<Jump>; MAX_JUMP_SOURCES] {
    let program = machine.program;
    let (mark, pc) = (program.cpu.mark_of(pc.address()), pc.inside());
    let mut jumps: [Option<Jump>; MAX_JUMP_SOURCES] = [None; _];
    let segment = program.module(pc).and_then(|module| module.image.segment(program.memory(), pc));
    let code = segment
        .map(|segment| segment.addresses)
        .filter(|code| !program.is_running || code.end - code.start <= MAX_CAPTURED_SEGMENT_BYTES);
    let mut chunk = [0; CHUNK_BYTES + 5];
    for address in code.unwrap_or(0..0).step_by(CHUNK_BYTES) {
        let length = program.memory().read(address, &mut chunk).min(chunk.len());
        if length == 0 || !machine.spend((CHUNK_BYTES / BYTES_PER_INSTRUCTION) as u32) {
            break;
        }
        let targets = pc.saturating_sub(MAX_COLD_BLOCK_BYTES)..pc.saturating_add(1);
        let mut keep = |source: u64, target: u64| {
            let is_further = |other: &Option<Jump>| other.is_none_or(|other| other.target < target);
            if !(target..=pc).contains(&source)
                && let Some(place) = jumps.iter().position(is_further)
            {
                jumps[place..].rotate_right(1);
                jumps[place] = Some(Jump { source, target });
            }
        };
        (program.decoder.each_long_jump)(&chunk[..length], address | mark, &targets, &mut keep);
    }
    jumps
}
