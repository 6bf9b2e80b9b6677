//! Code that is on the stacks of many bugs and tells none from another.

use crate::{Module, Os, Place, Report, signature::is_system_module};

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

/// Whether a module comes with the system, and so changes with each of its updates.
pub fn is_of_system(report: &Report<'_>, module: &Module<'_>) -> bool {
    let (name, program) = (module.name(report.os), report.process.program.as_deref());
    let folder = &module.path[..module.path.len() - name.len()];
    let is_in_system_folder = if report.os == Os::Windows {
        let folder = folder.to_ascii_lowercase();
        [r"\windows\system32\", r"\windows\syswow64\", r"\windows\winsxs\"]
            .iter()
            .any(|it| folder.contains(it))
    } else {
        // A program that the system has packaged keeps its own libraries there too.
        let is_packaged = |path: &str| {
            ["/usr/", "/bin/", "/sbin/"].iter().any(|it| path.starts_with(it))
                && !path.starts_with("/usr/local/")
        };
        let below = folder.strip_prefix("/usr").unwrap_or(folder).strip_prefix("/lib");
        let is_multiarch = |rest: &str| rest.contains("-linux-") && rest.matches('/').count() == 2;
        below.is_some_and(|rest| ["/", "32/", "64/"].contains(&rest) || is_multiarch(rest))
            && program.is_some_and(|path| !is_packaged(path))
    };
    is_system_module(name) || is_in_system_folder && program != Some(&module.path)
}

/// Whether it is the code of a language's runtime or standard library.
pub fn is_library_code(place: &Place) -> bool {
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

/// GCC calls an inlined lambda just `operator()`. The templates that call it have its full type.
pub(super) fn enclosing_function<'a>(
    function: &str,
    callers: impl Iterator<Item = &'a Place>,
) -> Option<&'a str> {
    const MAX_CALLERS: usize = 4;
    let is_nameless = function == "operator()" || function.starts_with("operator()<");
    let callers = callers.take(if is_nameless { MAX_CALLERS } else { 0 });
    callers.filter_map(|caller| caller.function.as_deref()).find_map(|caller| {
        let end = caller.find("::<lambda").or_else(|| caller.find("::{lambda"))?;
        let (name, mut depth) = (caller[..end].trim_end_matches(" const"), 0);
        let start = name.rfind(|letter| {
            depth +=
                i32::from(matches!(letter, ')' | '>')) - i32::from(matches!(letter, '(' | '<'));
            depth < 0 || depth == 0 && letter == ' '
        });
        Some(&name[start.map_or(0, |at| at + 1)..])
    })
}

/// A function's name without what differs from build to build: the suffixes of a compiler's
/// clones, and the arguments and the anonymous namespace that only some formats give.
pub(super) fn bare_name(function: &str) -> &str {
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
    fn a_lambda_is_known_by_the_function_that_holds_it() {
        for (caller, wanted) in [
            ("__invoke_impl<void, save()::<lambda()>&>", Some("save()")),
            (
                "std::sort<int*, a::B<int, c>::go(int, int) const::{lambda(int)#2}>(int*)",
                Some("a::B<int, c>::go(int, int)"),
            ),
            ("main", None),
        ] {
            let caller = Place { function: Some(caller.into()), ..Place::default() };
            assert_eq!(enclosing_function("operator()", [&caller].into_iter()), wanted);
        }
    }

    #[test]
    fn a_library_is_the_systems_by_its_folder() {
        for (os, program, path, wanted) in [
            (Os::Windows, r"C:\app\a.exe", r"C:\WINDOWS\System32\USER32.dll", true),
            (Os::Windows, r"C:\app\a.exe", r"C:\app\windows.dll", false),
            (Os::Windows, r"C:\windows\system32\a.exe", r"C:\windows\system32\a.exe", false),
            (Os::Linux, "/opt/a/a", "/usr/lib/x86_64-linux-gnu/libglib-2.0.so.0", true),
            (Os::Linux, "/opt/a/a", "/usr/lib/a/libcore.so", false),
            (Os::Linux, "/usr/bin/a", "/usr/lib64/libcore.so", false),
        ] {
            let mut report = Report::new(os, crate::Arch::X86);
            report.process.program = Some(program.into());
            assert_eq!(
                is_of_system(&report, &Module { path: path.into(), ..Module::default() }),
                wanted,
                "{path}"
            );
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
