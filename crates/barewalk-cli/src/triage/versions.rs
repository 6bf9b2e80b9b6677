//! The order of a program's versions.

/// A word marks a version that comes before the plain one, as `2.0-rc1` does before `2.0`.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Part<'a> {
    Word(&'a [u8]),
    End,
    /// Its length and its digits, so that none is too long.
    Number(usize, &'a [u8]),
}

pub(super) fn order(version: &str) -> impl Ord {
    let runs = version.as_bytes().chunk_by(|one, next| {
        one.is_ascii_digit() && next.is_ascii_digit()
            || one.is_ascii_alphabetic() && next.is_ascii_alphabetic()
    });
    let parts = runs.filter(|run| run[0].is_ascii_alphanumeric()).map(|run| {
        let digits = &run[run.iter().take_while(|&&digit| digit == b'0').count()..];
        if run[0].is_ascii_digit() { Part::Number(digits.len(), digits) } else { Part::Word(run) }
    });
    let parts = parts.skip_while(|part| matches!(part, Part::Word(b"v" | b"V")));
    (Vec::from_iter(parts.chain([Part::End])), version)
}

#[cfg(test)]
mod tests {
    #[test]
    fn versions_sort_by_their_numbers() {
        let sorted =
            ["1.9", "v1.10", "2.0-beta2", "2.0-rc1", "2.0", "2.0.1", "2.0.1.7", "10.0", "2026.01"];
        let mut versions = sorted;
        versions.reverse();
        versions.sort_by_key(|it| super::order(it));
        assert_eq!(versions, sorted);
    }
}
