//! Shows a table to be wrong, with none of the walker's code.

use std::collections::HashSet;

use iced_x86::{
    Code, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};

use super::{process::Process, rigged::Slot};

const MAX_INSTRUCTIONS: usize = 4096;

/// Whether the return address at `pc` lies `bytes` above the stack pointer, whatever the table says
/// there. That is so if a path from `pc` leads to a `ret` that pops this slot, or to a row of the
/// same table that names it. The path may move the stack pointer only by constants, and may hold no
/// trap, call or indirect jump but those of [`first_case`], so nothing about it is assumed.
pub(super) fn refute_table(
    process: &Process,
    pc: u64,
    bytes: i64,
    table: &mut dyn FnMut(u64) -> Option<Slot>,
) -> bool {
    let (mut pending, mut seen) = (vec![(pc, bytes)], HashSet::new());
    while let Some((pc, bytes)) = pending.pop().filter(|_| seen.len() < MAX_INSTRUCTIONS) {
        if !seen.insert(pc) {
            continue;
        }
        let instruction = process.decode(pc);
        let flow = instruction.flow_control();
        if (flow == FlowControl::Return && bytes == 0) || table(pc) == Some(Slot::Sp(bytes)) {
            return true;
        }
        pending.extend(first_case(process, pc).map(|case| (case, bytes)));
        let Some(bytes) = sp_change(&instruction).map(|change| bytes - change) else { continue };
        if matches!(flow, FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch) {
            pending.push((instruction.near_branch_target(), bytes));
        }
        if matches!(flow, FlowControl::ConditionalBranch | FlowControl::Next) {
            pending.push((instruction.next_ip(), bytes));
        }
    }
    false
}

/// The first target of the jump through a table that `pc` is a part of, as i386 glibc's string
/// routines write one: `call get_pc; add ebx, table - .; add ebx, [ebx+ecx*4]; jmp ebx`
fn first_case(process: &Process, pc: u64) -> Option<u64> {
    const STARTS: [u64; 4] = [0, 5, 11, 14];
    STARTS.into_iter().find_map(|back| {
        let [call, add, load, jump] = STARTS.map(|offset| process.decode(pc - back + offset));
        let codes = [Code::Call_rel32_32, Code::Add_rm32_imm32, Code::Add_r32_rm32, Code::Jmp_rm32];
        if [call, add, load, jump].map(|it| it.code()) != codes {
            return None;
        }
        let get_pc = process.decode(call.near_branch_target());
        let is_idiom =
            [get_pc, add, load, jump].iter().all(|it| it.op0_register() == Register::EBX)
                && (get_pc.memory_base(), load.memory_base()) == (Register::ESP, Register::EBX);
        let table = call.next_ip32().wrapping_add(add.immediate32());
        let entry = process.word(table.into()).filter(|_| is_idiom)?;
        Some(table.wrapping_add(entry as u32).into())
    })
}

/// What the instruction adds to the stack pointer, if that is a constant.
fn sp_change(instruction: &Instruction) -> Option<i64> {
    let is_sp = |register: Register| register.full_register() == Register::RSP;
    let sets_sp = instruction.op0_kind() == OpKind::Register && is_sp(instruction.op0_register());
    let immediate = || Some(i64::from(instruction.try_immediate(1).ok()? as i32));
    let is_offset =
        is_sp(instruction.memory_base()) && instruction.memory_index() == Register::None;
    match instruction.mnemonic() {
        Mnemonic::Add if sets_sp => immediate(),
        Mnemonic::Sub if sets_sp => Some(-immediate()?),
        Mnemonic::Lea if sets_sp && is_offset => {
            Some((instruction.memory_displacement32() as i32).into())
        }
        Mnemonic::Pop if sets_sp => None,
        _ if instruction.stack_pointer_increment() != 0 => {
            Some(instruction.stack_pointer_increment().into())
        }
        _ => {
            let mut factory = InstructionInfoFactory::new();
            let mut used = factory.info(instruction).used_registers().iter();
            used.all(|it| !is_sp(it.register()) || it.access() == OpAccess::Read).then_some(0)
        }
    }
}
