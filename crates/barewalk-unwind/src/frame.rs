//! What a walk yields.

/// One real frame of a call stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame {
    /// The interrupted instruction where [`Method::is_interrupted`], else a return address.
    pub pc: u64,
    /// On x86, the slot that this frame returns through, less one word: EBP in a conventional
    /// frame. On AArch64, the frame record's address, or else the stack pointer.
    pub frame: Option<u64>,
    /// How the frame was found.
    pub method: Method,
    /// Whether the frame is only likely, not proved.
    pub guess: bool,
}

/// How a frame was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Method {
    /// From the registers that the walk began with.
    Context,
    /// From the registers that a signal or an exception saved on the stack.
    Signal,
    /// By the compiler's unwind table.
    Table,
    /// By following the machine code.
    Code,
    /// By the chain of saved frame pointers.
    FramePointer,
    /// By searching the stack for a word that follows a call.
    Scan,
}

impl Method {
    /// Every method, in the order in which they are tried.
    pub const ALL: &[Self] =
        &[Self::Context, Self::Signal, Self::Table, Self::Code, Self::FramePointer, Self::Scan];

    /// The name that reports use.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Context => "context",
            Self::Signal => "signal",
            Self::Table => "table",
            Self::Code => "code",
            Self::FramePointer => "frame-pointer",
            Self::Scan => "scan",
        }
    }

    /// Whether such a frame's `pc` is an interrupted instruction, not a return address.
    pub const fn is_interrupted(self) -> bool {
        matches!(self, Self::Context | Self::Signal)
    }
}

/// Why a stack ends where it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum End {
    /// The thread's first frame was reached: the stack is whole.
    Root,
    /// The stack memory that holds the next frame cannot be read.
    UnreadableStack,
    /// The last frame's code is not at hand.
    MissingCode,
    /// The slot of the return address holds something else.
    BadReturnAddress,
    /// No method found a caller.
    NoCaller,
    /// The walk used up its budget.
    Limit,
    /// The thread could not be stopped, or its registers were not saved.
    NoRegisters,
    /// The reporter itself faulted or ran out of time.
    Interrupted,
}

impl End {
    /// Every reason.
    pub const ALL: &[Self] = &[
        Self::Root,
        Self::UnreadableStack,
        Self::MissingCode,
        Self::BadReturnAddress,
        Self::NoCaller,
        Self::Limit,
        Self::NoRegisters,
        Self::Interrupted,
    ];

    /// The name that reports use.
    pub const fn name(self) -> &'static str {
        self.words().0
    }

    /// The reason in plain words.
    pub const fn description(self) -> &'static str {
        self.words().1
    }

    const fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Root => ("root", "the thread's first frame was reached"),
            Self::UnreadableStack => ("unreadable-stack", "the stack cannot be read further"),
            Self::MissingCode => ("missing-code", "the last frame's code is not available"),
            Self::BadReturnAddress => ("bad-return-address", "the return address is damaged"),
            Self::NoCaller => ("no-caller", "no caller could be found"),
            Self::Limit => ("limit", "the walk reached its limit"),
            Self::NoRegisters => ("no-registers", "the thread could not be stopped or read"),
            Self::Interrupted => ("interrupted", "the reporter faulted or ran out of time"),
        }
    }
}
