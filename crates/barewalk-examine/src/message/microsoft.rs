//! A C++ exception of Microsoft's ABI. Its record points to the object and to a list of its types.

use core::fmt::{self, Display, Write};

use barewalk_unwind::{Memory, flow::Code};

use super::c_string;

const MAX_TYPES: u32 = 32;
const MAX_NAME_BYTES: usize = 256;

pub(super) fn write(
    code: &Code<'_>,
    word: u64,
    parameters: &[u64],
    out: &mut dyn Write,
) -> Option<fmt::Result> {
    let memory: &dyn Memory = code.target();
    let &[_, object, throw_info, ref rest @ ..] = parameters else { return None };
    // On x64 the tables hold offsets from their module.
    let base = rest.first().copied().unwrap_or(0);
    let follow = |table: u64, offset: u32| {
        Some(base.wrapping_add(memory.u32(table.wrapping_add(offset.into()))?.into()))
    };
    let list = follow(throw_info, 12)?;
    let mut types = (1..=memory.u32(list)?.min(MAX_TYPES)).map_while(|index| {
        let catchable = follow(list, 4 * index)?;
        let mut name = [0; MAX_NAME_BYTES];
        memory.read(follow(catchable, 4)?.wrapping_add(2 * word), &mut name);
        Some((catchable, name))
    });
    let (_, name) = types.clone().next()?;
    let name = demangled(str::from_utf8(name.split(|&byte| byte == 0).next()?).ok()?);
    let mut what = || {
        const NOT_VIRTUAL: u32 = u32::MAX;
        let (standard, _) = types.find(|(_, name)| name.starts_with(b".?AVexception@std@@\0"))?;
        memory.u32(standard.wrapping_add(12)).filter(|&place| place == NOT_VIRTUAL)?;
        let object = object.wrapping_add(memory.u32(standard.wrapping_add(8))?.into());
        let second_word = |address: u64| memory.word(word, address.wrapping_add(word));
        let what = second_word(memory.word(word, object)?)?;
        // The library's own has a branch. It gives the text that the constructor stored, if any.
        let text = match code.may_return_text(what, b"Unknown exception") {
            true => second_word(object)?,
            false => code.result_of_getter(what, object)?,
        };
        memory.array::<1>(text).map(|_| c_string(memory, text))
    };
    Some(match what() {
        Some(what) => write!(out, "uncaught {name}: {what}"),
        None => write!(out, "uncaught {name}"),
    })
}

/// Only classes within namespaces. A template, or a name that refers back to another, stays mangled.
fn demangled(mangled: &str) -> impl Display {
    let is_plain =
        |scope: &str| scope.starts_with(|first: char| first.is_alphabetic() || first == '_');
    let scopes = [".?AV", ".?AU"]
        .iter()
        .find_map(|kind| mangled.strip_prefix(kind)?.strip_suffix("@@"))
        .filter(|scopes| scopes.split('@').all(is_plain));
    fmt::from_fn(move |out| match (mangled, scopes) {
        (".H", _) => out.write_str("int"),
        (".PAD" | ".PEAD", _) => out.write_str("char*"),
        (_, None) => out.write_str(mangled),
        (_, Some(scopes)) => {
            let mut joint = "";
            scopes.rsplit('@').try_for_each(|scope| {
                write!(out, "{}{scope}", core::mem::replace(&mut joint, "::"))
            })
        }
    })
}
