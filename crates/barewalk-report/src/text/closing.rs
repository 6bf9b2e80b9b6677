//! What follows the stacks: the modules' identities, and facts about the process.

use core::fmt::{self, Write};

use super::{Colour, Text};
use crate::{Cause, FORMAT, Harmless, Milliseconds, Module, Os, Registers, Report, Utc};

const REGISTERS_PER_LINE: usize = 4;
const MAX_BREADCRUMBS: usize = 20;

impl Report<'_> {
    /// The crash's `address` where the text report does not spell it out.
    pub(crate) fn implied_crash_address(&self) -> Option<u64> {
        let fault_address = self.crash.as_ref()?.fault_address.filter(|_| self.os != Os::Windows);
        fault_address.or_else(|| Some(self.crashed_thread()?.frames.first()?.pc))
    }
}

impl Text<'_, '_> {
    fn listed_modules(&self) -> impl Iterator<Item = &Module<'_>> {
        let is_of_cause = |module: &Module<'_>| {
            self.report.cause.iter().flat_map(Cause::code_addresses).any(|at| module.contains(at))
        };
        self.report.modules.iter().filter(move |it| self.report.names(it) || is_of_cause(it))
    }

    pub(super) fn named_modules(&self, out: &mut dyn Write) -> fmt::Result {
        writeln!(out, "Modules:")?;
        for module in self.listed_modules() {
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
        for (label, value) in [
            ("Program", &process.program),
            ("Version", &process.version),
            ("System", &process.system),
        ] {
            if let Some(value) = value {
                writeln!(out, "{label}: {}", Harmless(value))?;
            }
        }
        for module in self.listed_modules() {
            if let Some(version) = module.version {
                writeln!(out, "File version: {version} {}", Harmless(module.name(*os)))?;
            }
        }
        if let Some(pid) = process.pid {
            writeln!(out, "Process id: {pid}")?;
        }
        if let Some(seconds) = process.unix_seconds {
            writeln!(out, "Time: {}", Utc(seconds))?;
        }
        if let Some(seconds) = process.uptime_seconds {
            writeln!(out, "Uptime: {seconds} s")?;
        }
        if let Some(id) = self.report.id {
            writeln!(out, "Report id: {id}")?;
        }
        for crumb in process
            .breadcrumbs
            .iter()
            .skip(process.breadcrumbs.len().saturating_sub(MAX_BREADCRUMBS))
        {
            let time = Milliseconds(crumb.unix_milliseconds);
            writeln!(
                out,
                "Breadcrumb: {time} {}: {}",
                Harmless(&crumb.category),
                Harmless(&crumb.message)
            )?;
        }
        for (key, value) in process.notes.iter() {
            writeln!(out, "Note: {} = {}", Harmless(key), Harmless(value))?;
        }
        for warning in warnings.iter() {
            writeln!(out, "{} {}", self.paint(Colour::CAUTION, &"Warning:"), Harmless(warning))?;
        }
        write!(out, "Check: {:08x}", self.report.text_check())?;
        self.report.cause_check().map_or(Ok(()), |check| write!(out, "-{check:04x}"))?;
        writeln!(out)?;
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
        if !crash.parameters.is_empty() {
            out.write_str("Parameters:")?;
            crash.parameters.iter().try_for_each(|value| write!(out, " {value:#x}"))?;
            writeln!(out)?;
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
