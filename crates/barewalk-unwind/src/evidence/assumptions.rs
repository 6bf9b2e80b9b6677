//! What a finder may have to take for granted.

bitflags::bitflags! {
    /// The things that a candidate's rule rests on, and that its finder could not see.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) struct Assumptions: u16 {
        const RETURNS_HERE = 1;
        const CALLEE_RETURNS = 1 << 1;
        const USUAL_POPS = 1 << 2;
        const OTHER_POPS = 1 << 3;
        const CASE_IN_TABLE = 1 << 4;
        const TAIL_CALL = 1 << 5;
        const RUNS_ON = 1 << 6;
        const COMES_BACK = 1 << 7;
        const IS_ENTRY = 1 << 8;
        const FRAME_SIZE = 1 << 9;
        const IN_HANDLER = 1 << 10;
        const KEEPS_RECORD = 1 << 11;
        const WAS_CALLED = 1 << 12;
        const IS_LIVE = 1 << 13;
        const SAME_FRAME = 1 << 14;
        const WAS_EPILOGUE = 1 << 15;
    }
}

impl Assumptions {
    /// That the calls on a path return. Nearly all do.
    pub(crate) const RETURNS: Self = Self::RETURNS_HERE.union(Self::CALLEE_RETURNS);
    pub(crate) const LIKELY: Self =
        Self::RETURNS.union(Self::CASE_IN_TABLE).union(Self::WAS_EPILOGUE);
    pub(crate) const POPS: Self = Self::USUAL_POPS.union(Self::OTHER_POPS);
    /// Those that fail about as often as they hold.
    pub(crate) const UNLIKELY: Self = Self::TAIL_CALL.union(Self::RUNS_ON).union(Self::COMES_BACK);
    /// All that a path through the code can make.
    pub(crate) const OF_PATHS: Self =
        Self::LIKELY.union(Self::POPS).union(Self::IN_HANDLER).union(Self::UNLIKELY);

    /// What each one says, in the order of the bits.
    pub(super) const WORDS: &str = "\
        a callee that can return does so from this call
        a callee that was not seen to return does so
        an unknown callee pops the arguments that it seems to
        an unknown callee pops other arguments than it seems to
        an entry of a jump table of unknown length lies within it
        a jump with no epilogue before it is a tail call
        execution runs on through padding or a breakpoint
        a callee that switches stacks comes back
        a function begins there
        estimates of popped arguments are off by just so much
        a block that no jump reaches is an exception handler
        the frame pointer points at this frame's own record
        the pc was called, and nothing ran there
        the word was not left by an earlier call
        the pc is in that function, with the frame of its first call
        what was released before a jump is the whole frame";

    /// Whether a path with these nearly always runs as it was followed.
    pub(crate) fn are_safe(self) -> bool {
        Self::RETURNS.contains(self)
    }
}
