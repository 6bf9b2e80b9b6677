//! What the checks can find out about a candidate.

use super::set::named_set;

named_set! {
    /// What was seen, in the code or on the stack, for a candidate or against it.
    Facts(u32) {
        // Against the rule.
        ILL_FORMED = 0, "it saves something where the calling convention does not allow";
        LACKS_REGISTER = 1, "it needs a register that is unknown";
        OTHER_FRAME = 2, "that call's callee has another frame at the pc";
        DISPUTED = 3, "another credible rule points at another slot";
        MAY_HAVE_STRAYED = 19, "the path may have run on into a callee, against a firmer rule";
        // Against what the stack holds where the rule points.
        LACKS_MEMORY = 4, "it needs memory that cannot be read";
        NO_RETURN_ADDRESS = 5, "that is no return address of a frame further up the stack";
        FOLLOWS_NO_CALL = 6, "no call left that word";
        LEADS_ELSEWHERE = 7, "that call cannot lead to this function";
        // For the candidate.
        FRAME_FITS = 8, "that call's callee reaches the pc with exactly this frame";
        CALL_LEADS_HERE = 9, "that call leads to this function";
        PROOFS_MEET = 10, "an independent rule points at the same slot";
        CONVENTIONAL = 11, "the path keeps to the calling convention";
        ENTRY_RETURNS = 12, "the function returns with the stack as it found it";
        NO_RIVAL = 13, "no other word nearby could be the return address";
        CALLER_RESOLVES = 14, "the caller's own frame has a return address";
        LINKED = 15, "the chain goes on from there";
        NOT_RETURNED_TO = 16, "no return led to the pc";
        CALLER_IS_FIRST = 17, "the caller is the first frame of a fiber or a thread";
        FIRST_FRAME = 18, "this is the thread's first frame";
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

    pub(crate) fn is_sound(self) -> bool {
        !self.intersects(Self::BAD_RULE.union(Self::BAD_WORD))
    }
}
