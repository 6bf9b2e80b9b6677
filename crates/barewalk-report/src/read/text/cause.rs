//! Reads a cause's sentence back.

use std::string::{String, ToString};

use super::line::unescape;
use crate::{Access, Cause, CauseKind, Module, Origin, OriginKind, read::hex};

/// The kind and the access that a sentence begins with, and the rest of it.
pub(super) fn kind(sentence: &str) -> Option<(CauseKind, Option<Access>, &str)> {
    let accesses = [None, Some(Access::Read), Some(Access::Write)];
    let mut pairs = CauseKind::ALL.iter().flat_map(|&kind| accesses.map(|access| (kind, access)));
    pairs.find_map(|(kind, access)| {
        let rest = sentence.strip_prefix(&kind.phrase(access).to_string())?;
        let is_call = matches!(kind, CauseKind::NullCall | CauseKind::BadCall);
        let is_whole = rest.is_empty()
            || [" at 0x", " by ", ": ", "; "].iter().any(|next| rest.starts_with(next));
        is_whole.then_some((kind, access.or(is_call.then_some(Access::Execute)), rest))
    })
}

pub(super) fn parse(sentence: &str, modules: &[Module<'_>]) -> Option<Cause<'static>> {
    let (kind, access, rest) = kind(sentence)?;
    let mut cause = Cause { access, ..Cause::new(kind) };
    if let Some(message) = rest.strip_prefix(": ") {
        // A deadlock's comes from its threads.
        cause.message = (kind != CauseKind::Deadlock).then(|| unescape(message).into());
        return Some(cause);
    }
    let (rest, origin) = rest.split_once("; ").unwrap_or((rest, ""));
    let (address, instruction) = rest.split_once(" by ").unwrap_or((rest, ""));
    cause.address = address.strip_prefix(" at ").and_then(hex);
    cause.instruction = (!instruction.is_empty()).then(|| unescape(instruction).into());
    cause.origin = self::origin(origin, modules);
    Some(cause)
}

fn origin(clause: &str, modules: &[Module<'_>]) -> Option<Origin> {
    let (register, rest) = clause.split_once(' ')?;
    let (kind, source) = match rest {
        _ if rest.starts_with("was returned") => (OriginKind::Returned, "the call at "),
        _ if rest.starts_with("was passed") || rest.starts_with("is an argument") => {
            (OriginKind::Argument, "the call at ")
        }
        _ => (OriginKind::Loaded, "the load at "),
    };
    let mut origin = Origin::new(kind, String::from(register).into());
    if let Some((_, places)) = rest.trim_end_matches(')').rsplit_once(source) {
        let (pc, callee) = places.rsplit_once(" to ").unwrap_or((places, ""));
        (origin.pc, origin.callee) = (address(pc, modules), address(callee, modules));
    }
    (origin.pc.is_some() || kind == OriginKind::Argument).then_some(origin)
}

/// Undoes [`Report::location`](crate::Report::location).
pub(super) fn address(location: &str, modules: &[Module<'_>]) -> Option<u64> {
    let Some((name, offset)) = location.rsplit_once('+') else { return hex(location) };
    let name = unescape(name);
    let is_named = |module: &&Module<'_>| {
        module
            .path
            .strip_suffix(&name)
            .is_some_and(|folder| folder.is_empty() || folder.ends_with(['/', '\\']))
    };
    modules.iter().find(is_named)?.base.checked_add(hex(offset)?)
}
