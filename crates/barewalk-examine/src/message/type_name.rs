//! The names of the types that programs throw. A whole demangler needs a heap, and most of these
//! are only classes within namespaces. Any other stays mangled.

use core::fmt::{self, Display, Write};

use barewalk_unwind::Memory;

const MAX_NAME_BYTES: usize = 256;

pub(super) fn at(memory: &dyn Memory, address: u64) -> impl Display {
    fmt::from_fn(move |out| {
        let mut bytes = [0; MAX_NAME_BYTES];
        memory.read(address, &mut bytes);
        let bytes = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
        // GCC marks the name of a local type with a star.
        let mangled = str::from_utf8(bytes).unwrap_or_default().trim_start_matches('*');
        demangled(mangled).fmt(out)
    })
}

fn demangled(mangled: &str) -> impl Display {
    fmt::from_fn(move |out| match mangled {
        "i" => out.write_str("int"),
        "PKc" => out.write_str("char const*"),
        _ if each_scope(mangled, &mut |_| Ok(())).is_none() => out.write_str(mangled),
        _ => {
            let mut joint = "";
            let mut write = |scope: &str| {
                out.write_str(core::mem::replace(&mut joint, "::"))
                    .and_then(|()| Write::write_str(out, scope))
            };
            each_scope(mangled, &mut write).ok_or(fmt::Error)
        }
    })
}

fn each_scope(mangled: &str, visit: &mut dyn FnMut(&str) -> fmt::Result) -> Option<()> {
    let mut rest =
        mangled.strip_prefix('N').map_or(Some(mangled), |nested| nested.strip_suffix('E'))?;
    if let Some(after) = rest.strip_prefix("St") {
        visit("std").ok()?;
        rest = after;
    }
    while !rest.is_empty() {
        let (length, after) =
            rest.split_at_checked(rest.bytes().take_while(u8::is_ascii_digit).count())?;
        let scope;
        (scope, rest) = after.split_at_checked(length.parse().ok()?)?;
        visit(if scope.starts_with("_GLOBAL__N") { "(anonymous namespace)" } else { scope })
            .ok()?;
    }
    Some(())
}

#[cfg(test)]
mod tests {
    extern crate std;
    use std::string::ToString;

    #[test]
    fn classes_are_demangled_and_templates_are_left_alone() {
        for (mangled, name) in [
            ("St13runtime_error", "std::runtime_error"),
            ("N3app12_GLOBAL__N_15ErrorE", "app::(anonymous namespace)::Error"),
            ("5Plain", "Plain"),
            ("3BoxIiE", "3BoxIiE"),
            ("9Short", "9Short"),
        ] {
            assert_eq!(super::demangled(mangled).to_string(), name);
        }
    }
}
