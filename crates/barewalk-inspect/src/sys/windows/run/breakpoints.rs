//! Breakpoints on the few system functions through which a crash passes without an exception.

use std::collections::BTreeMap;

use barewalk_unwind::Memory;

use super::super::process::{Fields, Process};

const INT3: u8 = 0xcc;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Function {
    SetUnhandledExceptionFilter,
    UnhandledExceptionFilter,
    /// Not a function, but where a call of the last one returns to.
    AfterFilter,
    Abort,
    Raise,
    /// Every way out of a process leads through it.
    NtTerminateProcess,
}

impl Function {
    /// Those that the DLL with this name has.
    pub(super) fn all_in(module: &str) -> &'static [(&'static str, Self)] {
        match module {
            "ntdll.dll" => &[("NtTerminateProcess", Self::NtTerminateProcess)],
            "kernelbase.dll" => &[
                ("SetUnhandledExceptionFilter", Self::SetUnhandledExceptionFilter),
                ("UnhandledExceptionFilter", Self::UnhandledExceptionFilter),
            ],
            _ if module.starts_with("msvcr") || module.starts_with("ucrtbase") => {
                &[("abort", Self::Abort), ("raise", Self::Raise)]
            }
            _ => &[],
        }
    }
}

#[derive(Clone)]
struct Breakpoint {
    function: Function,
    module: u64,
    /// The byte that the breakpoint stands in for, while it does.
    replaced: Option<u8>,
}

/// As memory, it is the process's without them.
#[derive(Clone)]
pub(super) struct Breakpoints {
    process: Process,
    by_address: BTreeMap<u64, Breakpoint>,
    withdrawn: bool,
}

impl Breakpoints {
    pub(super) fn new(process: Process) -> Self {
        Self { process, by_address: BTreeMap::new(), withdrawn: false }
    }

    pub(super) fn add(&mut self, address: u64, function: Function, module: u64) {
        self.by_address.entry(address).or_insert(Breakpoint { function, module, replaced: None });
        // Exits matter only after a crash, so a healthy program's are left alone.
        if function != Function::NtTerminateProcess {
            self.arm(address);
        }
    }

    pub(super) fn forget_module(&mut self, module: u64) {
        self.by_address.retain(|_, breakpoint| breakpoint.module != module);
    }

    /// It need not be armed any more: the event may have been waiting.
    pub(super) fn function_at(&self, address: u64) -> Option<Function> {
        self.by_address.get(&address).map(|breakpoint| breakpoint.function)
    }

    pub(super) fn watch_exits(&mut self) {
        let exit =
            self.by_address.iter().find(|(_, one)| one.function == Function::NtTerminateProcess);
        if let Some((&address, _)) = exit {
            self.arm(address);
        }
    }

    pub(super) fn arm(&mut self, address: u64) {
        if let Some(breakpoint) = self.by_address.get_mut(&address)
            && breakpoint.replaced.is_none()
            && !self.withdrawn
            && let Some([byte]) = self.process.array(address)
            && self.process.write_code(address, INT3).is_ok()
        {
            breakpoint.replaced = Some(byte);
        }
    }

    pub(super) fn disarm(&mut self, address: u64) {
        // A program that has patched the function keeps its patch.
        if let Some(byte) = self.by_address.get_mut(&address).and_then(|one| one.replaced.take())
            && self.process.array(address) == Some([INT3])
        {
            _ = self.process.write_code(address, byte);
        }
    }

    /// Disarms them all, for good.
    pub(super) fn withdraw(&mut self) {
        self.withdrawn = true;
        for address in Vec::from_iter(self.by_address.keys().copied()) {
            self.disarm(address);
        }
    }
}

impl Memory for Breakpoints {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        let count = self.process.read(address, into);
        for (at, breakpoint) in self.by_address.range(address..address + count as u64) {
            let byte = &mut into[(at - address) as usize];
            *byte = breakpoint.replaced.filter(|_| *byte == INT3).unwrap_or(*byte);
        }
        count
    }
}
