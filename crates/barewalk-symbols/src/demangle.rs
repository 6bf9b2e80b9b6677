//! From the linker's names to the programmer's.

use msvc_demangler::DemangleFlags as Msvc;

/// Deeply nested templates need more than the library's default.
const MAX_CXX_DEPTH: u32 = 256;
/// Far above any real name. MSVC's demangler recurses without a limit of its own.
const MAX_MSVC_BYTES: usize = 4096;

/// Demangles a Rust, Itanium C++ or MSVC name. Any other is returned as it is.
///
/// ```
/// use barewalk_symbols::demangle;
/// assert_eq!(demangle("_ZN4shop4Cart3addEi"), "shop::Cart::add(int)");
/// assert_eq!(demangle("?add@Cart@shop@@QEAAHH@Z"), "shop::Cart::add(int)");
/// assert_eq!(demangle("_ZN4shop4cart3add17h0123456789abcdefE"), "shop::cart::add");
/// assert_eq!(demangle("_RNvNtCs1234_4shop4cart3add"), "shop::cart::add");
/// assert_eq!(demangle("f"), "f");
/// ```
pub fn demangle(name: &str) -> String {
    rust(name).or_else(|| itanium(name)).or_else(|| msvc(name)).unwrap_or_else(|| name.into())
}

fn rust(name: &str) -> Option<String> {
    // The library also takes names without their underscore, which plain C names can look like.
    let name = rustc_demangle::try_demangle(name.starts_with('_').then_some(name)?).ok()?;
    Some(format!("{name:#}"))
}

fn itanium(name: &str) -> Option<String> {
    let name = name.starts_with("_Z").then_some(name)?;
    let parse = cpp_demangle::ParseOptions::default().recursion_limit(MAX_CXX_DEPTH);
    let print =
        cpp_demangle::DemangleOptions::new().no_return_type().recursion_limit(MAX_CXX_DEPTH);
    cpp_demangle::Symbol::new_with_options(name, &parse).ok()?.demangle_with_options(&print).ok()
}

fn msvc(name: &str) -> Option<String> {
    let name = (name.starts_with('?') && name.len() <= MAX_MSVC_BYTES).then_some(name)?;
    let flags = Msvc::NO_ACCESS_SPECIFIERS
        | Msvc::NO_FUNCTION_RETURNS
        | Msvc::NO_MEMBER_TYPE
        | Msvc::NO_MS_KEYWORDS
        | Msvc::NO_CLASS_TYPE
        | Msvc::SPACE_AFTER_COMMA
        | Msvc::HUG_TYPE;
    msvc_demangler::demangle(name, flags).ok()
}

/// Removes what 32-bit Windows adds to a name for its calling convention: `_f`, `_f@8`, `@f@8`.
pub(crate) fn undecorate(name: &str) -> &str {
    name.strip_prefix(['_', '@']).map_or(name, without_argument_bytes)
}

pub(crate) fn without_argument_bytes(name: &str) -> &str {
    match name.rsplit_once('@') {
        Some((bare, bytes)) if bytes.parse::<u32>().is_ok() => bare,
        _ => name,
    }
}
