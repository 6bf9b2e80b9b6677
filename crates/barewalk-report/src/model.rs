//! What a report holds. The handler borrows every part; the command owns them.
//!
//! `_later_fields` keeps room for more. `#[non_exhaustive]` would also forbid `..Default::default()`.

use alloc::{borrow::Cow, boxed::Box, string::String, vec::Vec};
use core::fmt;

use barewalk_unwind::{Arch, End, FileVersion, Method, Os, Registers};

use crate::{Cause, Parameters};

/// The stacks of one process at one moment.
#[derive(Clone, Debug, PartialEq)]
pub struct Report<'a> {
    /// Random, and the same in each of the report's forms.
    pub id: Option<Id>,
    /// Random for each report folder. It says nothing of the person or the machine.
    pub installation: Option<Id>,
    /// The program's operating system.
    pub os: Os,
    /// The program's CPU.
    pub arch: Arch,
    /// What is known of the process.
    pub process: Process<'a>,
    /// The fault; `None` where nothing crashed.
    pub crash: Option<Crash<'a>>,
    /// Why the report was made, if that is known.
    pub cause: Option<Cause<'a>>,
    /// The crashed thread comes first.
    pub threads: Cow<'a, [Thread<'a>]>,
    /// The loaded modules, in any order.
    pub modules: Cow<'a, [Module<'a>]>,
    /// What the reader should know, such as a truncated dump or a missing binary.
    pub warnings: Cow<'a, [Cow<'a, str>]>,
    #[doc(hidden)]
    pub _later_fields: (),
}

/// Facts about the process as a whole.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Process<'a> {
    /// The process id.
    pub pid: Option<u32>,
    /// The executable's path.
    pub program: Option<Cow<'a, str>>,
    /// The version that the program gave for itself.
    pub version: Option<Cow<'a, str>>,
    /// When the stacks were taken, in seconds since 1970.
    pub unix_seconds: Option<u64>,
    /// The program's own keys and values.
    pub notes: Cow<'a, [(Cow<'a, str>, Cow<'a, str>)]>,
    /// The system's name and version.
    pub system: Option<Cow<'a, str>>,
    /// For how long the process had run.
    pub uptime_seconds: Option<u64>,
    /// What the program last did, oldest first.
    pub breadcrumbs: Cow<'a, [Breadcrumb<'a>]>,
    /// The names of the files that were saved beside the report.
    pub attachments: Cow<'a, [Cow<'a, str>]>,
    #[doc(hidden)]
    pub _later_fields: (),
}

/// 128 bits, which display as 32 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub [u64; 2]);

impl Id {
    /// Reads the 32 digits.
    pub fn parse(digits: &str) -> Option<Self> {
        let (high, low) = digits
            .split_at_checked(16)
            .filter(|_| digits.len() == 32 && digits.bytes().all(|it| it.is_ascii_hexdigit()))?;
        Some(Self([u64::from_str_radix(high, 16).ok()?, u64::from_str_radix(low, 16).ok()?]))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:016x}{:016x}", self.0[0], self.0[1])
    }
}

/// Something that the program did before its report.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Breadcrumb<'a> {
    /// When, in milliseconds since 1970.
    pub unix_milliseconds: u64,
    /// The program's own word for its kind.
    pub category: Cow<'a, str>,
    /// What happened.
    pub message: Cow<'a, str>,
    #[doc(hidden)]
    pub _later_fields: (),
}

/// What a thread was doing when its stack was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// It was running, or waiting for a CPU.
    Running,
    /// It was waiting in a system call.
    Sleeping,
    /// It was waiting in the kernel, where no signal reaches it.
    Uninterruptible,
    /// A signal or a debugger had stopped it.
    Stopped,
}

impl State {
    /// Every state.
    pub const ALL: &[Self] = &[Self::Running, Self::Sleeping, Self::Uninterruptible, Self::Stopped];

    /// The name that reports use.
    pub fn name(self) -> &'static str {
        ["running", "sleeping", "uninterruptible", "stopped"][self as usize]
    }
}

/// The signal or exception that ended the program.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Crash<'a> {
    /// The exception code on Windows, the signal number on Linux.
    pub code: u32,
    /// `si_code` on Linux; the first exception parameter on Windows, where it says what kind of
    /// access or fail-fast this was.
    pub subcode: Option<i32>,
    /// `ExceptionAddress` on Windows. On Linux `si_addr`, or the pc for a signal that has none.
    pub address: u64,
    /// The memory that a bad access tried to reach.
    pub fault_address: Option<u64>,
    /// All of a Windows exception's parameters.
    pub parameters: Parameters,
    /// The id of the crashed thread.
    pub thread: u64,
    /// The process that sent the signal, if it was another. 0 is one outside the pid namespace.
    pub sender: Option<u32>,
    /// The message of a Rust panic, an assertion, a heap check or an uncaught C++ exception.
    pub message: Option<Cow<'a, str>>,
    #[doc(hidden)]
    pub _later_fields: (),
}

/// One thread's stack.
#[derive(Clone, Debug, PartialEq)]
pub struct Thread<'a> {
    /// The system's id for the thread.
    pub id: u64,
    /// The name that the program gave it.
    pub name: Option<Cow<'a, str>>,
    /// What it was doing. The crashed thread has none.
    pub state: Option<State>,
    /// The thread that holds the mutex on which this one is blocked.
    pub waits_for: Option<u64>,
    /// The registers that the walk began with.
    pub registers: Option<Registers>,
    /// Innermost first. Of more than 1,024 frames, both ends.
    pub frames: Cow<'a, [Frame]>,
    /// Why the stack ends.
    pub end: End,
    /// Why no further frame was found, where an explanation was asked for.
    pub end_explanation: Vec<String>,
    #[doc(hidden)]
    pub _later_fields: (),
}

/// One real frame. Its module is the one whose addresses hold `pc`.
#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    /// The interrupted instruction where [`Method::is_interrupted`], else a return address.
    pub pc: u64,
    /// The frame's address on the stack.
    pub frame: Option<u64>,
    /// How the frame was found.
    pub method: Method,
    /// Whether the frame is only likely, not proved.
    pub guess: bool,
    /// How many frames were left out just before this one.
    pub omitted: u64,
    /// The frame's names, once it is symbolized.
    pub symbol: Option<Box<Symbol>>,
    /// How the frame was found, step by step, where that was asked for.
    pub explanation: Vec<String>,
    #[doc(hidden)]
    pub _later_fields: (),
}

impl From<barewalk_unwind::Frame> for Frame {
    fn from(walked: barewalk_unwind::Frame) -> Self {
        let barewalk_unwind::Frame { pc, frame, method, guess, .. } = walked;
        Self { frame, guess, ..Self::new(pc, method) }
    }
}

/// The names at one address.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Symbol {
    /// The function that owns the frame.
    pub place: Place,
    /// The functions inlined into it at this address, innermost first.
    pub inlined: Vec<Place>,
    #[doc(hidden)]
    pub _later_fields: (),
}

/// A function, and a position in its source.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Place {
    /// The demangled name.
    pub function: Option<String>,
    /// The source file.
    pub file: Option<String>,
    /// The line, from 1.
    pub line: Option<u32>,
    #[doc(hidden)]
    pub _later_fields: (),
}

/// A loaded executable or library.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Module<'a> {
    /// The file's full path, without Linux's " (deleted)".
    pub path: Cow<'a, str>,
    /// The address of its file header.
    pub base: u64,
    /// The bytes from the base to the end of its last segment.
    pub size: u64,
    /// The executable's identity, as symbol servers spell it.
    pub code_id: Option<Cow<'a, str>>,
    /// The debug file's identity, as symbol servers spell it.
    pub debug_id: Option<Cow<'a, str>>,
    /// The PDB's name or path, as the linker recorded it.
    pub debug_file: Option<Cow<'a, str>>,
    /// A Windows file's own version.
    pub version: Option<FileVersion>,
    #[doc(hidden)]
    pub _later_fields: (),
}

impl<'a> Report<'a> {
    /// A report that holds nothing yet.
    pub fn new(os: Os, arch: Arch) -> Self {
        Self {
            id: None,
            installation: None,
            os,
            arch,
            process: Process::default(),
            crash: None,
            cause: None,
            threads: Cow::Borrowed(&[]),
            modules: Cow::Borrowed(&[]),
            warnings: Cow::Borrowed(&[]),
            _later_fields: (),
        }
    }

    /// The module whose addresses hold `address`.
    pub fn module_at(&self, address: u64) -> Option<&Module<'a>> {
        self.modules.iter().find(|module| module.contains(address))
    }

    /// A copy that borrows the parts, and so needs no heap. An origin loses its names.
    #[doc(hidden)]
    pub fn borrowed(&self) -> Report<'_> {
        fn borrow<'b>(text: &'b Option<Cow<'_, str>>) -> Option<Cow<'b, str>> {
            text.as_deref().map(Cow::from)
        }
        let process = &self.process;
        let origin = |origin: &crate::Origin| {
            let register = if let Cow::Borrowed(name) = origin.register { name } else { "" };
            crate::Origin { register: register.into(), place: None, callee_name: None, ..*origin }
        };
        Report {
            process: Process {
                program: borrow(&process.program),
                version: borrow(&process.version),
                system: borrow(&process.system),
                notes: Cow::Borrowed(&process.notes),
                breadcrumbs: Cow::Borrowed(&process.breadcrumbs),
                attachments: Cow::Borrowed(&process.attachments),
                ..*process
            },
            crash: self
                .crash
                .as_ref()
                .map(|crash| Crash { message: borrow(&crash.message), ..*crash }),
            cause: self.cause.as_ref().map(|cause| Cause {
                instruction: borrow(&cause.instruction),
                origin: cause.origin.as_ref().map(origin),
                message: borrow(&cause.message),
                ..*cause
            }),
            threads: Cow::Borrowed(&self.threads),
            modules: Cow::Borrowed(&self.modules),
            warnings: Cow::Borrowed(&self.warnings),
            ..*self
        }
    }

    /// The thread that crashed, if its stack is in the report.
    pub fn crashed_thread(&self) -> Option<&Thread<'a>> {
        let crash = self.crash.as_ref()?;
        self.threads.iter().find(|thread| thread.id == crash.thread)
    }
}

impl<'a> Thread<'a> {
    /// A thread with no name and no registers.
    pub fn new(id: u64, frames: impl Into<Cow<'a, [Frame]>>, end: End) -> Self {
        let frames = frames.into();
        Self {
            id,
            name: None,
            state: None,
            waits_for: None,
            registers: None,
            frames,
            end,
            end_explanation: Vec::new(),
            _later_fields: (),
        }
    }
}

impl Frame {
    /// What fills the storage of a [`FrameBuffer`](crate::FrameBuffer) before its first use.
    #[doc(hidden)]
    pub const EMPTY: Self = Self::new(0, Method::Context);

    /// A proved frame whose place on the stack is unknown.
    pub const fn new(pc: u64, method: Method) -> Self {
        let explanation = Vec::new();
        Self {
            pc,
            frame: None,
            method,
            guess: false,
            omitted: 0,
            symbol: None,
            explanation,
            _later_fields: (),
        }
    }

    /// An address within the frame's current instruction: for a caller, within its call.
    pub const fn instruction(&self) -> u64 {
        if self.method.is_interrupted() { self.pc } else { self.pc.saturating_sub(1) }
    }
}

impl Symbol {
    /// The inlined functions, innermost first, and then the one that owns the frame.
    pub fn places(&self) -> impl Iterator<Item = &Place> {
        self.inlined.iter().chain([&self.place])
    }
}

impl Module<'_> {
    /// The last part of the path. A backslash divides it only on Windows.
    pub fn name(&self, os: Os) -> &str {
        let divides = |letter| letter == '/' || (letter == '\\' && os == Os::Windows);
        self.path.rsplit(divides).next().unwrap_or_default()
    }

    /// Whether `address` lies in the module.
    pub fn contains(&self, address: u64) -> bool {
        address.checked_sub(self.base).is_some_and(|offset| offset < self.size)
    }
}
