//! A program under ptrace, which Wine's programs are too.

use std::{
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
};

use barewalk_tests::{Program, Target};
use barewalk_unwind::{Arch, Register, Registers};
use nix::{
    sys::{
        ptrace,
        signal::Signal,
        wait::{WaitStatus, waitpid},
    },
    unistd::Pid,
};

/// The code segment of a 32-bit program.
const USER32_CS: u64 = 0x23;

pub(crate) struct Tracee {
    child: Child,
    pub(crate) is_windows: bool,
}

impl Tracee {
    /// Runs `program` up to its first `int3`.
    pub(crate) fn at_mark(target: Target, program: &Program, arguments: &[&str]) -> Self {
        let mut command = program.command();
        if target == Target::WINDOWS_64 {
            // The `wine` command would start a 64-bit program in another process.
            let settings = command.get_envs().filter_map(|(key, value)| Some((key, value?)));
            let mut direct = Command::new("/usr/lib/wine/wine64");
            direct.args(command.get_args()).envs(settings);
            command = direct;
        }
        let tracee = Self::at_start(command.args(arguments).stdin(Stdio::null()), target);
        let mut signal = None;
        loop {
            ptrace::cont(tracee.pid(), signal).unwrap();
            signal = match waitpid(tracee.pid(), None).unwrap() {
                WaitStatus::Stopped(_, Signal::SIGTRAP) => return tracee,
                WaitStatus::Stopped(_, signal) => Some(signal),
                WaitStatus::PtraceEvent(..) => None,
                ending => {
                    panic!("{} {arguments:?} ended before its mark: {ending:?}", program.name())
                }
            };
        }
    }

    /// Runs a 64-bit Linux program until it first reads its standard input.
    pub(crate) fn at_input(command: &mut Command) -> Self {
        let tracee = Self::at_start(command, Target::LINUX_64);
        loop {
            ptrace::syscall(tracee.pid(), None).unwrap();
            waitpid(tracee.pid(), None).unwrap();
            let registers = ptrace::getregs(tracee.pid()).expect("it reads its input");
            if (registers.orig_rax, registers.rdi) == (0, 0) {
                return tracee;
            }
        }
    }

    fn at_start(command: &mut Command, target: Target) -> Self {
        command.stdout(Stdio::null()).stderr(Stdio::null());
        // SAFETY: the hook makes one system call, which is safe between fork and exec.
        unsafe { command.pre_exec(|| Ok(ptrace::traceme()?)) };
        let tracee = Self { child: command.spawn().unwrap(), is_windows: target.is_windows() };
        waitpid(tracee.pid(), None).unwrap();
        let options = ptrace::Options::PTRACE_O_TRACEEXEC | ptrace::Options::PTRACE_O_EXITKILL;
        ptrace::setoptions(tracee.pid(), options).unwrap();
        tracee
    }

    pub(crate) fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }

    /// Runs one instruction, after delivering `signal`. Returns what stopped the program next;
    /// `None` if it ended.
    pub(crate) fn step(&self, signal: Option<Signal>) -> Option<Signal> {
        ptrace::step(self.pid(), signal).unwrap();
        match waitpid(self.pid(), None).unwrap() {
            WaitStatus::Stopped(_, signal) => Some(signal),
            _ => None,
        }
    }

    pub(crate) fn registers(&self) -> Registers {
        let r = ptrace::getregs(self.pid()).unwrap();
        let arch = if r.cs == USER32_CS { Arch::X86 } else { Arch::X86_64 };
        let low = [r.rax, r.rcx, r.rdx, r.rbx, r.rsp, r.rbp, r.rsi, r.rdi];
        let high = [r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15];
        let mut registers = Registers::new(arch, r.rip);
        (0..)
            .zip(low.into_iter().chain(high))
            .for_each(|(number, value)| registers.set(Register(number), value));
        registers
    }
}

impl Drop for Tracee {
    fn drop(&mut self) {
        // Both fail harmlessly if the program has already ended.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
