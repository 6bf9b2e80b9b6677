//! Copies a sleeping thread's stack without waking it.
//!
//! `/proc` tells where such a thread's stack pointer and program counter are. Those two are often all
//! that unwind tables need.

use std::{fs::File, os::unix::fs::FileExt};

use barewalk_examine::waits::mutex_holder;
use barewalk_unwind::{Arch, Registers};
use rustc_hash::FxHashMap;

use super::stack::StackCopier;
use crate::{
    snapshot::{Batch, SavedThread},
    sys::linux::{
        Tid,
        calls::{Call, Harm},
        proc::{self, Tasks},
        socket,
    },
    walks::Fragile,
};

/// AArch64 needs its link register too.
pub(super) fn suits(arch: Arch) -> bool {
    matches!(arch, Arch::X86 | Arch::X86_64)
}

/// A thread that wakes during its copy may well be in its next transfer by now.
const ATTEMPTS_IN_TRANSFER: usize = 4;

/// The threads that slept all the while that they were copied, and those among them that
/// a stop may disturb. Unless it `wants_all`, it passes over those that a stop would not disturb.
pub(super) fn batch(
    tasks: &Tasks,
    tids: &[Tid],
    arch: Arch,
    wants_all: bool,
    stacks: &mut StackCopier<'_>,
) -> (Batch, Fragile) {
    let (mut batch, mut fragile) = (Batch::default(), Fragile::default());
    // The threads of a pool often wait on one file.
    let mut sockets = FxHashMap::default();
    for &tid in tids {
        let Some(call) = tasks.open(tid, "syscall") else { continue };
        let memory = stacks.memory();
        let harm_in = |line: &str| call_in(line, arch).map_or(Harm::None, |call| call.harm(memory));
        let is_harmed = |line: String| match harm_in(&line) {
            Harm::RestartsIfSocket(descriptor) => *sockets.entry(descriptor).or_insert_with(|| {
                proc::open_file(tid, descriptor).is_some_and(|file| socket::is(&file))
            }),
            harm => harm != Harm::None,
        };
        if !wants_all && !line(&call).is_some_and(is_harmed) {
            continue;
        }
        for _ in 0..ATTEMPTS_IN_TRANSFER {
            let mut harm = Harm::None;
            let mut is_on_mutex = false;
            let copied = while_asleep(tasks, tid, &call, |line| {
                is_on_mutex = futex_arguments(line, arch)
                    .is_some_and(|it| mutex_holder(memory, arch.word_bytes(), it).is_some());
                let registers = registers_in(line, arch)?;
                harm = harm_in(line);
                Some((registers, stacks.copy(tid, &registers)))
            });
            if let Some((registers, saved)) = copied {
                let (name, registers) = (tasks.name(tid), Some(registers));
                batch.threads.push((SavedThread { id: tid as u64, name, registers }, saved));
                fragile.on_mutexes.extend(is_on_mutex.then_some(tid as u64));
                match harm {
                    Harm::None => {}
                    Harm::CutsTransfer => fragile.in_transfers.push(tid as u64),
                    _ => fragile.in_waits.push(tid as u64),
                }
                break;
            } else if harm != Harm::CutsTransfer {
                break;
            }
        }
    }
    (batch, fragile)
}

/// Gives `copy` the line of the thread's file `call`, and drops the result if the thread ran meanwhile.
fn while_asleep<T>(
    tasks: &Tasks,
    tid: Tid,
    call: &File,
    copy: impl FnOnce(&str) -> Option<T>,
) -> Option<T> {
    // A thread may wake and be back in the same call, under other callers. Only its count of turns
    // on a CPU shows that. A kernel that keeps none gives zeros, or has no such file.
    let turns = tasks.open(tid, "schedstat")?;
    let turns_before = line(&turns).filter(|line| !line.ends_with(" 0"))?;
    let copied = copy(&line(call)?)?;
    (line(&turns)? == turns_before).then_some(copied)
}

/// Each read from the start has the kernel look again.
pub(super) fn line(file: &File) -> Option<String> {
    let mut bytes = [0; 256];
    let length = file.read_at(&mut bytes, 0).ok()?;
    Some(str::from_utf8(&bytes[..length]).ok()?.strip_suffix('\n')?.to_owned())
}

/// In a call, the line begins with its number and its six arguments.
fn call_in(line: &str, arch: Arch) -> Option<Call> {
    let mut words = line.split(' ');
    let number = words.next()?.parse().ok()?;
    let mut arguments = [0; 6];
    for argument in &mut arguments {
        *argument = hex(words.next()?)?;
    }
    Some(Call { arch, number, arguments })
}

/// The first arguments of a call whose second might be a futex operation.
pub(super) fn futex_arguments(line: &str, arch: Arch) -> Option<[u64; 4]> {
    call_in(line, arch)?
        .arguments
        .first_chunk::<4>()
        .copied()
        .filter(|[address, operation, ..]| *address > 0xffff && *operation < 512)
}

fn hex(word: &str) -> Option<u64> {
    u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()
}

/// The line is `running`, or ends with the two registers. They are zero for a thread that has ended.
fn registers_in(line: &str, arch: Arch) -> Option<Registers> {
    let mut words = line.rsplit(' ').map(|word| hex(word).filter(|&value| value != 0));
    let mut registers = Registers::new(arch, words.next()??);
    registers.set(arch.sp(), words.next()??);
    Some(registers)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use barewalk_tests::{Build, Launch, Target, wait_until};

    use super::*;

    #[test]
    fn a_copy_is_dropped_if_the_thread_ran_meanwhile() {
        let program = Build::new("inspect/parked.c").target(Target::HOST).build();
        let mut running = program.command().start();
        running.wait_for_line("ready");
        let tid = running.child.id() as Tid;
        let tasks = Tasks::of(tid).unwrap();
        let call = tasks.open(tid, "syscall").unwrap();
        let look = || while_asleep(&tasks, tid, &call, |_| Some(()));
        let read = |name| line(&tasks.open(tid, name).unwrap()).unwrap();
        let reading = || Some(read("syscall")).filter(|call| call.starts_with("0 "));
        let place = wait_until("the main thread to read its input", reading);
        wait_until("an undisturbed copy", look);

        let mut was_copied = false;
        let disturbed = while_asleep(&tasks, tid, &call, |_| {
            let turns = read("schedstat");
            running.child.stdin.as_mut().unwrap().write_all(b"x").unwrap();
            wait_until("the very same call", || {
                (read("schedstat") != turns && read("syscall") == place).then_some(())
            });
            was_copied = true;
            Some(())
        });
        assert!(was_copied && disturbed.is_none());
    }

    #[test]
    fn only_a_sleeping_thread_has_registers() {
        let read = |line| registers_in(line, Arch::X86_64).map(|at| (at.sp().unwrap(), at.pc()));
        assert_eq!(read("34 0x1 0x0 0x3 0x4 0x5 0x6 0x7ffe10 0x401a"), Some((0x7ffe10, 0x401a)));
        assert_eq!(read("-1 0x7ffe10 0x401a"), Some((0x7ffe10, 0x401a)));
        assert_eq!((read("running"), read("-1 0x0 0x0")), (None, None));
    }
}
