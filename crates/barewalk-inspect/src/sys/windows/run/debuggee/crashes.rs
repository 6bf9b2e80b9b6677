//! Which exceptions and calls are crashes.

use barewalk_report::Crash;
use barewalk_unwind::{Arch, Context, Memory, Register, Registers};
use windows_sys::Win32::Foundation::{
    STATUS_BREAKPOINT, STATUS_FATAL_APP_EXIT, STATUS_HEAP_CORRUPTION, STATUS_STACK_OVERFLOW,
    STATUS_WX86_BREAKPOINT,
};
use windows_sys::Win32::System::Diagnostics::Debug::{
    EXCEPTION_CONTINUE_SEARCH, EXCEPTION_DEBUG_INFO, EXCEPTION_EXECUTE_HANDLER,
};
use windows_sys::Win32::System::Threading::TerminateProcess;

use super::super::super::process::Fields;
use super::super::super::under_wine;
use super::super::verdict::Stage;
use super::{Debuggee, Function, Next, OnCrash, Thread};

const SIGABRT: u32 = 22;
const FAULT_SIGNALS: [(u32, &str); 3] =
    [(4, "raise(SIGILL)"), (8, "raise(SIGFPE)"), (11, "raise(SIGSEGV)")];
const RAX: Register = Register(0);
const RCX: Register = Register(1);
/// With less of its stack left, 64-bit Wine ends the thread before it gets to any handler.
const WINE_DISPATCH_BYTES: u64 = 16 << 10;

/// A call of `abort`, or of `raise` for a fault. It is a crash if the process ends before it returns.
#[derive(Clone, Copy)]
pub(super) struct Abort {
    message: Option<&'static str>,
    registers: Registers,
    return_address: Option<u64>,
}

impl Debuggee {
    pub(super) fn function_entered(
        &mut self,
        id: u32,
        function: Function,
        address: u64,
        on_crash: OnCrash<'_>,
    ) -> Next {
        let Some(mut registers) = self.threads.get(&id).and_then(Thread::registers) else {
            return Next::RunFunction;
        };
        registers.set_pc(address);
        let sp = registers.sp().unwrap_or(0);
        let argument = match self.process.arch {
            Arch::X86 => self.process.word(sp + 4),
            _ => registers.get(RCX),
        }
        .unwrap_or(0);
        // A handle has 32 bits that count. Null and -1 both stand for the caller's own process.
        let ends_process =
            function == Function::NtTerminateProcess && matches!(argument as i32, 0 | -1);
        if (ends_process || function == Function::UnhandledExceptionFilter)
            && self.verdict.should_hold(id)
        {
            return Next::Hold;
        }
        match function {
            Function::SetUnhandledExceptionFilter => self.filter = argument,
            Function::UnhandledExceptionFilter => {
                if let Some((crash, registers)) = self.exception_at(id, argument) {
                    self.report(crash, registers, Stage::BeforeHandlers, on_crash);
                }
                self.await_filters_answer(id, sp);
                // The system would skip the filter, for our sake. It has the same signature.
                if self.process.region(self.filter).is_some_and(|code| code.is_executable()) {
                    return Next::JumpTo(self.filter);
                }
            }
            Function::AfterFilter => {
                // Only because of us does the system answer "continue the search".
                if self.filtering.remove(&(id, sp))
                    && registers.get(RAX).map(|it| it as i32) == Some(EXCEPTION_CONTINUE_SEARCH)
                {
                    registers.set(RAX, EXCEPTION_EXECUTE_HANDLER as u64);
                    _ = self.threads.get(&id).map(|thread| thread.set_registers(&registers));
                }
            }
            Function::Abort | Function::Raise => {
                let signal = if function == Function::Raise { argument as u32 } else { SIGABRT };
                let message = FAULT_SIGNALS.iter().find(|it| it.0 == signal).map(|it| it.1);
                if (signal == SIGABRT || message.is_some())
                    && self.abort_in_progress(id, sp).is_none()
                {
                    let return_address = self.process.word(sp);
                    self.aborts.insert(id, Abort { message, registers, return_address });
                    self.breakpoints.watch_exits();
                }
            }
            Function::NtTerminateProcess if !ends_process => {}
            Function::NtTerminateProcess => {
                self.settle_postponed(on_crash);
                if let Some(Abort { message, registers, .. }) = self.abort_in_progress(id, sp) {
                    let crash = Crash::of_exception(
                        STATUS_FATAL_APP_EXIT as u32,
                        registers.pc(),
                        [].into_iter(),
                        id.into(),
                    );
                    let crash = Crash { message: message.map(Into::into), ..crash };
                    self.report(crash, registers, Stage::Fatal, on_crash);
                }
            }
        }
        Next::RunFunction
    }

    fn await_filters_answer(&mut self, id: u32, sp: u64) -> Option<()> {
        let return_address = self.process.word(sp)?;
        let module =
            self.process.region(return_address).filter(|it| it.is_executable())?.allocation();
        // On x86 it also pops its one argument.
        self.filtering.insert((id, sp + 8));
        self.breakpoints.add(return_address, Function::AfterFilter, module);
        Some(())
    }

    /// The call, if its frame is still on the stack above `sp`.
    fn abort_in_progress(&self, id: u32, sp: u64) -> Option<Abort> {
        let abort = self.aborts.get(&id)?;
        let slot = abort.registers.sp().filter(|&slot| sp < slot)?;
        (self.process.word(slot) == abort.return_address).then_some(*abort)
    }

    /// Reads the program's `EXCEPTION_POINTERS`.
    fn exception_at(&self, thread: u32, pointers: u64) -> Option<(Crash<'static>, Registers)> {
        let (process, word) = (&self.process, self.process.arch.word_bytes());
        let (record, context) =
            (process.word(pointers)?, process.word(pointers.wrapping_add(word))?);
        // After the code and the flags: a chained record, the address, a count and the parameters.
        let field = |index: u64| process.word(record.wrapping_add(8 + index * word));
        let parameters = (3..).map_while(field).take(field(2)? as u32 as usize);
        let crash =
            Crash::of_exception(process.dword(record)?, field(1)?, parameters, thread.into());
        let mut bytes = [0; Context::MAX_BYTES];
        let length = process.read(context, &mut bytes);
        Some((crash, Context::Windows.read(process.arch, &bytes[..length])?))
    }

    /// An exception's first chance is the program's, unless it can never get to the filter.
    pub(super) fn judge_exception(
        &mut self,
        id: u32,
        info: &EXCEPTION_DEBUG_INFO,
        on_crash: OnCrash<'_>,
    ) {
        let record = &info.ExceptionRecord;
        let (code, address) = (record.ExceptionCode, record.ExceptionAddress.addr() as u64);
        // A language's `throw`, which may be frequent, comes from a sound stack.
        if info.dwFirstChance != 0 && code as u32 >> 24 != 0xc0 {
            return;
        }
        let Some(mut registers) = self.threads.get(&id).and_then(Thread::registers) else { return };
        let code = if code == STATUS_WX86_BREAKPOINT { STATUS_BREAKPOINT } else { code };
        if code == STATUS_BREAKPOINT {
            registers.set_pc(address);
        }
        let sp = registers.sp().unwrap_or(0);
        let lost_by_wine = code == STATUS_STACK_OVERFLOW && self.wine_loses_overflow_at(sp);
        let stage = if info.dwFirstChance == 0 {
            Stage::Fatal
        } else if code == STATUS_HEAP_CORRUPTION
            || lost_by_wine
            || self.handler_chain_is_overrun(id) == Some(true)
        {
            Stage::BeforeHandlers
        } else if code != STATUS_STACK_OVERFLOW && !self.is_stack(sp) {
            Stage::Undeliverable
        } else {
            return;
        };
        let parameters = record.ExceptionInformation.iter().take(record.NumberParameters as usize);
        let crash =
            Crash::of_exception(code as u32, address, parameters.map(|&one| one as u64), id.into());
        self.report(crash, registers, stage, on_crash);
        if lost_by_wine && !self.verdict.is_hooked() {
            self.settle_postponed(on_crash);
            // SAFETY: the handle is open.
            unsafe { TerminateProcess(self.process.raw(), code as u32) };
        }
    }

    /// Whether there is memory below `sp` for the system to deliver an exception on.
    fn is_stack(&self, sp: u64) -> bool {
        self.process.region(sp.wrapping_sub(1)).is_some_and(|region| region.is_committed())
    }

    /// Whether the first record of an x86 thread's handler chain, which lies on its stack, names no code.
    pub(super) fn handler_chain_is_overrun(&self, id: u32) -> Option<bool> {
        const SELF_OFFSET: u64 = 0x18;
        let process = Some(&self.process).filter(|process| process.arch == Arch::X86)?;
        let is_block = |&block: &u64| process.word(block + SELF_OFFSET) == Some(block);
        // Under WOW64 we may be given the 64-bit block, whose first field points to the other.
        let given = *self.thread_blocks.get(&id)?;
        let block = [given, process.word(given)?].into_iter().find(is_block)?;
        let handler = process.word(process.word(block)? + 4)?;
        Some(!process.region(handler).is_some_and(|region| region.is_executable()))
    }

    fn wine_loses_overflow_at(&self, sp: u64) -> bool {
        under_wine()
            && self.process.arch == Arch::X86_64
            && self
                .process
                .region(sp)
                .is_some_and(|stack| sp - stack.allocation() < WINE_DISPATCH_BYTES + 64)
    }
}
