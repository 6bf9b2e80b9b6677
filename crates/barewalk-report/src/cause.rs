//! Why a report was made, and the sentence that says so.

use alloc::{borrow::Cow, boxed::Box, string::String};
use core::fmt::{self, Display};

use crate::{Harmless, Module, Place, Report, Thread};

/// A longer chain of waiting threads is not searched for a cycle.
const MAX_CYCLE_THREADS: usize = 64;

macro_rules! kinds {
    ($($(#[$doc:meta])* $variant:ident = $name:literal, $phrase:literal;)*) => {
        /// What went wrong.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum CauseKind { $($(#[$doc])* $variant),* }

        impl CauseKind {
            /// Every kind.
            pub const ALL: &[Self] = &[$(Self::$variant),*];
            /// Two lines for each. A `*` stands for the kind of access.
            const WORDS: &str = concat!($($name, "\n", $phrase, "\n"),*);
        }
    };
}

kinds! {
    /// Memory was reached through a null pointer.
    NullDereference = "null-dereference", "null pointer *";
    /// Memory was reached that is not there, or may not be touched.
    BadAccess = "bad-access", "invalid *";
    /// Memory was written that may only be read.
    ReadOnlyWrite = "read-only-write", "* to read-only memory";
    /// An operand was not aligned as its instruction demands.
    MisalignedAccess = "misaligned-access", "misaligned *";
    /// A mapped file has become shorter than its mapping, or its disk is full or has failed.
    TruncatedFile = "truncated-file", "* where a mapped file has no data";
    /// A null function pointer was called.
    NullCall = "null-call", "call of a null pointer";
    /// Execution went to an address that holds no code.
    BadCall = "bad-call", "jump to an address without code";
    /// The CPU does not know an instruction, or keeps it for the kernel.
    IllegalInstruction = "illegal-instruction", "illegal instruction";
    /// The program ran a trap or a breakpoint.
    Trap = "trap", "trap instruction";
    /// The stack is used up.
    StackOverflow = "stack-overflow", "stack overflow";
    /// A return address or a stack cookie was overwritten.
    StackSmashed = "stack-smashed", "the stack was overwritten";
    /// The allocator found its own data damaged, or was given a bad pointer.
    HeapCorruption = "heap-corruption", "the heap is damaged or misused";
    /// An allocation failed.
    OutOfMemory = "out-of-memory", "out of memory";
    /// A divisor was zero.
    DivideByZero = "divide-by-zero", "division by zero";
    /// A result did not fit, as that of `INT_MIN / -1`.
    IntegerOverflow = "integer-overflow", "integer overflow";
    /// An assertion failed.
    Assertion = "assertion", "failed assertion";
    /// Nothing caught a C++ exception.
    UncaughtException = "uncaught-exception", "uncaught exception";
    /// A pure virtual function was called.
    PureVirtualCall = "pure-virtual-call", "call of a pure virtual function";
    /// Rust panicked.
    Panic = "panic", "panic";
    /// The program gave up for a reason of its own.
    Abort = "abort", "the program aborted";
    /// Another process sent the signal.
    Sent = "sent", "another process sent the signal";
    /// Threads wait for each other's mutexes.
    Deadlock = "deadlock", "deadlock";
    /// A thread did not keep its heartbeat.
    Hang = "hang", "the first thread missed its heartbeat";
    /// The program asked for a report.
    Requested = "requested", "the program asked for a report";
}

impl CauseKind {
    /// The name that JSON uses.
    pub fn name(self) -> &'static str {
        self.line(0)
    }

    #[inline(never)]
    fn line(self, index: usize) -> &'static str {
        Self::WORDS.split('\n').nth(2 * self as usize + index).unwrap_or_default()
    }

    /// How a cause's sentence begins.
    pub fn phrase(self, access: Option<Access>) -> impl Display {
        fmt::from_fn(move |out| match self.line(1).split_once('*') {
            Some((before, after)) => {
                write!(out, "{before}{}{after}", access.map_or("access", Access::name))
            }
            None => out.write_str(self.line(1)),
        })
    }
}

/// What was done to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access {
    /// It was read.
    Read,
    /// It was written, perhaps after it was read.
    Write,
    /// It was run.
    Execute,
}

impl Access {
    /// The name that reports use.
    pub fn name(self) -> &'static str {
        ["read", "write", "execute"][self as usize]
    }
}

/// How a function came by a pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OriginKind {
    /// A call returned it.
    Returned,
    /// The function's caller passed it.
    Argument,
    /// It was read from memory.
    Loaded,
}

impl OriginKind {
    /// The name that JSON uses.
    pub fn name(self) -> &'static str {
        ["returned", "argument", "loaded"][self as usize]
    }
}

/// Where a bad pointer came from, as the code proves it. It may since have been copied, kept on the
/// stack, or had an offset added.
#[derive(Clone, Debug, PartialEq)]
pub struct Origin {
    /// How the function came by it.
    pub kind: OriginKind,
    /// The register that held it at the fault.
    pub register: Cow<'static, str>,
    /// The address of the call or the load. An argument has none if the call was indirect.
    pub pc: Option<u64>,
    /// The function that returned it, if the call has a fixed one.
    pub callee: Option<u64>,
    /// The function and line at `pc`, once it is symbolized.
    pub place: Option<Box<Place>>,
    /// The name of `callee`, once it is symbolized.
    pub callee_name: Option<String>,
    #[doc(hidden)]
    pub _later_fields: (),
}

impl Origin {
    /// One without addresses or names.
    pub const fn new(kind: OriginKind, register: Cow<'static, str>) -> Self {
        Self {
            kind,
            register,
            pc: None,
            callee: None,
            place: None,
            callee_name: None,
            _later_fields: (),
        }
    }
}

/// Why a report was made.
#[derive(Clone, Debug, PartialEq)]
pub struct Cause<'a> {
    /// What went wrong.
    pub kind: CauseKind,
    /// For a bad access, what was done.
    pub access: Option<Access>,
    /// For a bad access, where.
    pub address: Option<u64>,
    /// The faulting instruction. The handler leaves it to the command.
    pub instruction: Option<Cow<'a, str>>,
    /// Where the bad pointer came from.
    pub origin: Option<Origin>,
    /// What the program said when it asked for the report.
    pub message: Option<Cow<'a, str>>,
    #[doc(hidden)]
    pub _later_fields: (),
}

impl Cause<'_> {
    /// One of which only the kind is known.
    pub const fn new(kind: CauseKind) -> Self {
        Self {
            kind,
            access: None,
            address: None,
            instruction: None,
            origin: None,
            message: None,
            _later_fields: (),
        }
    }

    /// The addresses in code that it names.
    pub(crate) fn code_addresses(&self) -> impl Iterator<Item = u64> {
        self.origin.iter().flat_map(|origin| [origin.pc, origin.callee]).flatten()
    }
}

impl<'a> Report<'a> {
    /// The cause as one sentence; empty if there is none. It holds text from the program unescaped.
    pub fn cause_text(&self) -> impl Display {
        fmt::from_fn(|out| {
            let Some(cause) = &self.cause else { return Ok(()) };
            cause.kind.phrase(cause.access).fmt(out)?;
            cause.address.map_or(Ok(()), |address| write!(out, " at {address:#x}"))?;
            cause.instruction.iter().try_for_each(|text| write!(out, " by {text}"))?;
            cause.origin.iter().try_for_each(|origin| self.origin_text(out, origin))?;
            cause.message.iter().try_for_each(|message| write!(out, ": {message}"))?;
            let Some(first) =
                self.deadlocked_thread().filter(|_| cause.kind == CauseKind::Deadlock)
            else {
                return Ok(());
            };
            write!(out, ": thread {}", first.id)?;
            let mut joint = "";
            for holder in self.holders(first) {
                write!(
                    out,
                    "{} waits for {}",
                    core::mem::replace(&mut joint, ", which"),
                    holder.id
                )?;
                if holder.id == first.id {
                    break;
                }
            }
            Ok(())
        })
    }

    /// The addresses come last in any case, so that the sentence can be read back.
    fn origin_text(&self, out: &mut fmt::Formatter<'_>, origin: &Origin) -> fmt::Result {
        let (verb, participle, source) = match origin.kind {
            OriginKind::Returned => ("was returned by", "called", "call"),
            OriginKind::Argument => ("was passed by", "passed", "call"),
            OriginKind::Loaded => ("came from", "loaded", "load"),
        };
        write!(out, "; {} ", origin.register)?;
        let Some(pc) = origin.pc else { return out.write_str("is an argument of the function") };
        let line = origin.place.as_ref().and_then(|place| {
            Some((place.file.as_deref()?.rsplit(['/', '\\']).next()?, place.line?))
        });
        match (&origin.callee_name, line) {
            (Some(name), _) => {
                write!(out, "{verb} {name}{}", if name.contains('(') { "" } else { "()" })
            }
            (None, Some(_)) if origin.kind == OriginKind::Returned => {
                write!(out, "{verb} a function")
            }
            (None, Some(_)) => out.write_str("was"),
            (None, None) => out.write_str(verb),
        }?;
        let comma = if origin.kind == OriginKind::Returned { "," } else { "" };
        line.map_or(Ok(()), |(file, line)| write!(out, "{comma} {participle} at {file}:{line}"))?;
        let [open, close] =
            if origin.callee_name.is_some() || line.is_some() { ["(", ")"] } else { ["", ""] };
        write!(out, " {open}the {source} at {}", self.location(pc))?;
        origin.callee.map_or(Ok(()), |callee| write!(out, " to {}", self.location(callee)))?;
        out.write_str(close)
    }

    /// An address as a module and an offset. Where two modules share a name, it stays an address.
    #[doc(hidden)]
    pub fn location(&self, address: u64) -> impl Display {
        fmt::from_fn(move |out| {
            let is_only = |module: &&Module<'_>| {
                let is_namesake = |other: &&Module<'_>| other.name(self.os) == module.name(self.os);
                self.modules.iter().filter(is_namesake).count() == 1
            };
            match self.module_at(address).filter(is_only) {
                Some(it) => write!(out, "{}+{:#x}", Harmless(it.name(self.os)), address - it.base),
                None => write!(out, "{address:#x}"),
            }
        })
    }

    /// The thread that `thread` waits for, the one that this waits for, and so on.
    fn holders<'r>(&'r self, thread: &'r Thread<'a>) -> impl Iterator<Item = &'r Thread<'a>> {
        let holder = |waiter: &&Thread<'_>| {
            let id = waiter.waits_for?;
            self.threads.iter().find(|other| other.id == id)
        };
        core::iter::successors(Some(thread), holder).skip(1).take(MAX_CYCLE_THREADS)
    }

    /// The first thread that waits for itself, perhaps by way of others.
    pub fn deadlocked_thread(&self) -> Option<&Thread<'a>> {
        self.threads.iter().find(|thread| self.holders(thread).any(|holder| holder.id == thread.id))
    }
}
