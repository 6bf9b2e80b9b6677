//! C++ names as programmers write them, without the standard library's defaults.

const INLINE_NAMESPACES: [&str; 3] = ["__cxx11::", "__1::", "[abi:cxx11]"];
/// Template arguments that are nearly always the defaults.
const DEFAULTS: [&str; 6] =
    ["allocator", "char_traits", "default_delete", "less", "hash", "equal_to"];
const ALIASES: [&str; 5] = ["string", "string_view", "ostream", "istream", "stringstream"];

pub(crate) fn shortened(name: &str) -> String {
    let mut rest =
        INLINE_NAMESPACES.iter().fold(name.to_owned(), |name, noise| name.replace(noise, ""));
    if rest.contains("std::") {
        rest = without_defaults(&rest).replace(" >", ">");
        for alias in ALIASES {
            rest = rest.replace(&format!("std::basic_{alias}<char>"), &format!("std::{alias}"));
            rest = rest.replace(&format!("std::basic_{alias}<wchar_t>"), &format!("std::w{alias}"));
        }
    }
    rest
}

fn without_defaults(name: &str) -> String {
    let (mut short, mut rest, mut open) = (String::new(), name, 0);
    while let Some((before, after)) = rest.split_once(',') {
        short.push_str(before);
        open += depth(before);
        let is_in_template = open > 0;
        let argument = after.trim_start().strip_prefix("std::").filter(|_| is_in_template);
        let default = argument.filter(|it| {
            DEFAULTS.iter().any(|name| it.strip_prefix(name).is_some_and(|it| it.starts_with('<')))
        });
        rest = default.and_then(after_template).unwrap_or_else(|| {
            short.push(',');
            after
        });
    }
    short + rest
}

fn depth(text: &str) -> isize {
    text.matches('<').count() as isize - text.matches('>').count() as isize
}

/// What follows the `>` that closes the first `<`.
fn after_template(text: &str) -> Option<&str> {
    let mut open = 0;
    let closes = |letter| {
        open += i32::from(letter == '<') - i32::from(letter == '>');
        letter == '>' && open == 0
    };
    text.find(closes).map(|at| &text[at + 1..])
}

#[cfg(test)]
mod tests {
    #[test]
    fn defaults_go_and_everything_else_stays() {
        let string =
            "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >";
        for (name, short) in [
            (format!("find[abi:cxx11]({string} const&)"), "find(std::string const&)"),
            (
                format!("std::vector<{string}, std::allocator<{string} > >::at(int)"),
                "std::vector<std::string>::at(int)",
            ),
            (
                "fill(int, std::allocator<char> const&)".into(),
                "fill(int, std::allocator<char> const&)",
            ),
            ("std::map<int, int, Mine>::at".into(), "std::map<int, int, Mine>::at"),
            ("std::a<b, std::less<".into(), "std::a<b, std::less<"),
        ] {
            assert_eq!(super::shortened(&name), short);
        }
    }
}
