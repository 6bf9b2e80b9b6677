//! What a finder may have to take for granted.

use super::set::named_set;

named_set! {
    /// The things that a candidate's rule rests on, and that its finder could not see.
    Assumptions(u16) {
        RETURNS_HERE = 0, "a callee that can return does so from this call";
        CALLEE_RETURNS = 1, "a callee that was not seen to return does so";
        USUAL_POPS = 2, "an unknown callee pops the arguments that it seems to";
        OTHER_POPS = 3, "an unknown callee pops other arguments than it seems to";
        CASE_IN_TABLE = 4, "an entry of a jump table of unknown length lies within it";
        TAIL_CALL = 5, "a jump with no epilogue before it is a tail call";
        RUNS_ON = 6, "execution runs on through padding or a breakpoint";
        COMES_BACK = 7, "a callee that switches stacks comes back";
        IS_ENTRY = 8, "a function begins there";
        FRAME_SIZE = 9, "estimates of popped arguments are off by just so much";
        IN_HANDLER = 10, "a block that no jump reaches is an exception handler";
        KEEPS_RECORD = 11, "the frame pointer points at this frame's own record";
        WAS_CALLED = 12, "the pc was called, and nothing ran there";
        IS_LIVE = 13, "the word was not left by an earlier call";
        SAME_FRAME = 14, "the pc is in that function, with the frame of its first call";
        WAS_EPILOGUE = 15, "what was released before a jump is the whole frame";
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

    /// Whether a path with these nearly always runs as it was followed.
    pub(crate) fn are_safe(self) -> bool {
        Self::RETURNS.contains(self)
    }
}
