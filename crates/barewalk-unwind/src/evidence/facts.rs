//! What the checks can find out about a candidate.

bitflags::bitflags! {
    /// What was seen, in the code or on the stack, for a candidate or against it.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) struct Facts: u32 {
        // Against the rule.
        const ILL_FORMED = 1;
        const LACKS_REGISTER = 1 << 1;
        const OTHER_FRAME = 1 << 2;
        const DISPUTED = 1 << 3;
        // Against what the stack holds where the rule points.
        const LACKS_MEMORY = 1 << 4;
        const NO_RETURN_ADDRESS = 1 << 5;
        const FOLLOWS_NO_CALL = 1 << 6;
        const LEADS_ELSEWHERE = 1 << 7;
        // For the candidate.
        const FRAME_FITS = 1 << 8;
        const CALL_LEADS_HERE = 1 << 9;
        const PROOFS_MEET = 1 << 10;
        const CONVENTIONAL = 1 << 11;
        const ENTRY_RETURNS = 1 << 12;
        const NO_RIVAL = 1 << 13;
        const CALLER_RESOLVES = 1 << 14;
        const LINKED = 1 << 15;
        const NOT_RETURNED_TO = 1 << 16;
        const CALLER_IS_FIRST = 1 << 17;
        const FIRST_FRAME = 1 << 18;
    }
}

impl Facts {
    /// The rule is wrong, or of no use here.
    pub(crate) const BAD_RULE: Self =
        Self::ILL_FORMED.union(Self::LACKS_REGISTER).union(Self::OTHER_FRAME);
    /// The rule gives nothing that a walk could go on from.
    pub(crate) const NO_CALLER: Self = Self::LACKS_MEMORY.union(Self::NO_RETURN_ADDRESS);
    /// Either the rule is wrong, or the stack is damaged.
    pub(crate) const BAD_WORD: Self =
        Self::NO_CALLER.union(Self::FOLLOWS_NO_CALL).union(Self::LEADS_ELSEWHERE);

    /// What each one says, in the order of the bits.
    pub(super) const WORDS: &str = "\
        it saves something where the calling convention does not allow
        it needs a register that is unknown
        that call's callee has another frame at the pc
        another credible rule points at another slot
        it needs memory that cannot be read
        that is no return address of a frame further up the stack
        no call left that word
        that call cannot lead to this function
        that call's callee reaches the pc with exactly this frame
        that call leads to this function
        an independent rule points at the same slot
        the path keeps to the calling convention
        the function returns with the stack as it found it
        no other word nearby could be the return address
        the caller's own frame has a return address
        the chain goes on from there
        no return led to the pc
        the caller is the first frame of a fiber or a thread
        this is the thread's first frame";

    pub(crate) fn is_sound(self) -> bool {
        !self.intersects(Self::BAD_RULE.union(Self::BAD_WORD))
    }
}
