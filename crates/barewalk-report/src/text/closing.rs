//! What follows the stacks: the modules' identities, and facts about the process.

use core::fmt::{self, Write};

use super::{Colour, Text};
use crate::{FORMAT, Harmless, Os, Registers, Report, Utc};

const REGISTERS_PER_LINE: usize = 4;

impl Report<'_> {
    /// The crash's `address` where the text report does not spell it out.
    pub(crate) fn implied_crash_address(&self) -> Option<u64> {
        let fault_address = self.crash.as_ref()?.fault_address.filter(|_| self.os != Os::Windows);
        fault_address.or_else(|| Some(self.crashed_thread()?.frames.first()?.pc))
    }
}

impl Text<'_, '_> {
    pub(super) fn named_modules(&self, out: &mut dyn Write) -> fmt::Result {
        writeln!(out, "Modules:")?;
        for module in self.report.modules.iter().filter(|module| self.report.names(module)) {
            let (digits, end) = (self.digits(), module.base.saturating_add(module.size));
            write!(out, "{:0digits$x}-{end:0digits$x}   {}", module.base, Harmless(&module.path))?;
            write!(out, "  code_id={}", Harmless(module.code_id.as_deref().unwrap_or("none")))?;
            for (key, value) in [("debug_id", &module.debug_id), ("debug_file", &module.debug_file)]
            {
                if let Some(value) = value {
                    write!(out, " {key}={}", Harmless(value))?;
                }
            }
            writeln!(out)?;
        }
        writeln!(out)
    }

    pub(super) fn closing_facts(&self, out: &mut dyn Write) -> fmt::Result {
        let Report { os, arch, process, warnings, .. } = self.report;
        self.crash_facts(out)?;
        for (label, value) in [("Program", &process.program), ("Version", &process.version)] {
            if let Some(value) = value {
                writeln!(out, "{label}: {}", Harmless(value))?;
            }
        }
        if let Some(pid) = process.pid {
            writeln!(out, "Process id: {pid}")?;
        }
        if let Some(seconds) = process.unix_seconds {
            writeln!(out, "Time: {}", Utc(seconds))?;
        }
        for (key, value) in process.notes.iter() {
            writeln!(out, "Note: {} = {}", Harmless(key), Harmless(value))?;
        }
        for warning in warnings.iter() {
            writeln!(out, "{} {}", self.paint(Colour::CAUTION, &"Warning:"), Harmless(warning))?;
        }
        writeln!(out, "Check: {:08x}", self.report.text_check())?;
        writeln!(out, "End of barewalk report (format {FORMAT}, {} {})", os.name(), arch.name())
    }

    fn crash_facts(&self, out: &mut dyn Write) -> fmt::Result {
        let Some(crash) = &self.report.crash else { return Ok(()) };
        if let Some(thread) = self.report.crashed_thread() {
            self.thread_line(out, "Crashed: thread", thread)?;
            self.methods(out, thread)?;
            if let Some(registers) = &thread.registers {
                self.registers(out, registers)?;
            }
        } else {
            writeln!(out, "Crashed: thread {}", crash.thread)?;
        }
        if self.report.implied_crash_address() != Some(crash.address) {
            writeln!(out, "Crash address: {:#x}", crash.address)?;
        }
        Ok(())
    }

    fn registers(&self, out: &mut dyn Write, registers: &Registers) -> fmt::Result {
        let digits = self.digits();
        let mut named = registers.named().peekable();
        while named.peek().is_some() {
            out.write_str("Registers:")?;
            for (name, value) in named.by_ref().take(REGISTERS_PER_LINE) {
                write!(out, " {name:>3}={value:0digits$x}")?;
            }
            writeln!(out)?;
        }
        Ok(())
    }
}
