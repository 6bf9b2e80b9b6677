//! Code that is on the stacks of many bugs and tells none from another.

use barewalk_report::Place;

/// The runtimes' ways to start and to die, for programs that link them statically. Leading
/// underscores and glibc's `GI_` do not count.
const LIBRARY_FUNCTIONS: &[&str] = &[
    "CxxThrowException",
    "RaiseException",
    "WinMainCRTStartup",
    "abort",
    "assert_fail",
    "assert_fail_base",
    "chk_fail",
    "clone3",
    "cxa_call_terminate",
    "cxa_pure_virtual",
    "cxa_rethrow",
    "cxa_throw",
    "fortify_fail",
    "gsignal",
    "gxx_personality_v0",
    "int_malloc",
    "invalid_parameter_noinfo",
    "invoke_main",
    "invoke_watson",
    "kernel_rt_sigreturn",
    "kernel_sigreturn",
    "kernel_vsyscall",
    "kill",
    "mainCRTStartup",
    "malloc_printerr",
    "purecall",
    "raise",
    "report_gsfailure",
    "restore_rt",
    "stack_chk_fail",
    "stack_chk_fail_local",
    "start_thread",
    "tmainCRTStartup",
    "wassert",
];

/// The same, but without an underscore these may be a program's own.
const RESERVED_FUNCTIONS: &[&str] =
    &["assert", "clone", "int_free", "invalid_parameter", "restore", "start"];

const LIBRARY_PREFIXES: &[&str] = &[
    "Unwind_",
    "barewalk::",
    "barewalk_",
    "cxxabiv1::",
    "gnu_cxx::",
    "libc_",
    "panic_abort::",
    "panic_unwind::",
    "pthread_kill",
    "rust_begin_",
    "rust_end_",
    "rust_panic",
    "rust_start_panic",
    "rust_try",
    "rustc::",
    "scrt_common_main",
    "std::",
];

/// Where the sources of Rust's and C++'s standard libraries are, for names without a namespace.
const LIBRARY_FOLDERS: &[&str] = &["/rustc/", "/rustlib/src/", "/include/c++/"];

pub(crate) fn is_library_code(place: &Place) -> bool {
    let function = place.function.as_deref().unwrap_or_default();
    let name = bare_name(function);
    // C++ programs have namespaces called `core` too, but their names have arguments or a file.
    let may_be_rust = place.file.is_none() && name.len() == function.len();
    let is_reserved = name.starts_with('_');
    let name = name.trim_start_matches(['<', '&', '_']);
    let name = name.strip_prefix("GI_").unwrap_or(name).trim_start_matches('_');
    let file = place.file.as_deref().unwrap_or_default();
    LIBRARY_FUNCTIONS.contains(&name)
        || (is_reserved && RESERVED_FUNCTIONS.contains(&name))
        || LIBRARY_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || (may_be_rust && ["core::", "alloc::"].iter().any(|prefix| name.starts_with(prefix)))
        || LIBRARY_FOLDERS.iter().any(|folder| file.contains(folder))
}

/// A function's name without what differs from build to build: the suffixes of a compiler's
/// clones, and the arguments and the anonymous namespace that only some formats give.
pub(crate) fn bare_name(function: &str) -> &str {
    let (mut start, mut depth) = (0, 0_u32);
    for (at, letter) in function.char_indices() {
        let mut anonymous = ["(anonymous namespace)::", "`anonymous namespace'::"].into_iter();
        match letter {
            _ if at < start => {}
            '<' | '{' => depth += 1,
            '>' | '}' => depth = depth.saturating_sub(1),
            '(' | '.' | '`' if depth == 0 => {
                match anonymous.find(|it| function[at..].starts_with(it)) {
                    Some(namespace) => start = at + namespace.len(),
                    None if at > start && letter != '`' => return &function[start..at],
                    None => {}
                }
            }
            _ => {}
        }
    }
    &function[start..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_programs_own_namespace_is_not_taken_for_rusts() {
        for (function, file, is_library) in [
            ("core::panicking::panic_fmt", None, true),
            ("core::ptr::read", Some("/rustc/1234/library/core/src/ptr/mod.rs"), true),
            ("core::Engine::run(int)", None, false),
            ("core::Engine::run", Some("engine.cpp"), false),
            ("_start", None, true),
            ("start", None, false),
        ] {
            let place = Place {
                function: Some(function.into()),
                file: file.map(Into::into),
                line: None,
                _later_fields: (),
            };
            assert_eq!(is_library_code(&place), is_library, "{function}");
        }
    }

    #[test]
    fn names_lose_what_depends_on_the_build() {
        for (name, bare) in [
            ("parse.constprop.0.cold", "parse"),
            ("shop::add(int) const [clone .isra.0]", "shop::add"),
            ("shop::(anonymous namespace)::add((anonymous namespace)::Item)", "add"),
            ("run<void (*)(int)>(int)", "run<void (*)(int)>"),
            ("<a::B as c::D>::go::{{closure}}", "<a::B as c::D>::go::{{closure}}"),
        ] {
            assert_eq!(bare_name(name), bare);
        }
    }
}
