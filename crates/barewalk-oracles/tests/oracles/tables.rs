use crate::judge::{is_full, tables};
use barewalk_tests::Target;

/// How many instructions of each library are judged. One takes about a millisecond.
fn sample() -> usize {
    if is_full() { 30_000 } else { 500 }
}

/// The code must never prove a slot that a sound table denies. With no help from the stack, it must
/// also give the table's slot at 19 in 20 of a library's instructions.
fn agrees_with_tables(target: Target, libraries: &[&str]) {
    let mut broken = Vec::new();
    for library in libraries {
        let tally = tables::judge(target, library, sample());
        println!("{} {library}: {tally}", target.triple);
        let judged = tally.judged();
        let limits = [
            (judged > 300, "too few instructions have a table"),
            (tally.unmarked.is_empty(), "a wrong slot is proved"),
            ((tally.proved + tally.guessed) * 20 >= judged * 19, "under 95% right"),
            (tally.incomparable * 20 <= judged, "over 5% cannot be compared"),
        ];
        let unmet = limits.iter().filter(|(holds, _)| !holds);
        broken.extend(unmet.map(|(_, limit)| format!("{library}: {limit}")));
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn eh_frame_of_64_bit_libraries() {
    agrees_with_tables(Target::LINUX_64, &["libc.so.6", "libm.so.6", "libstdc++.so.6"]);
}

#[test]
fn eh_frame_of_32_bit_libraries() {
    agrees_with_tables(
        Target::LINUX_32,
        &["libc.so.6", "libgcc_s.so.1", "libm.so.6", "libstdc++.so.6"],
    );
}

#[test]
fn pdata_of_windows_libraries() {
    agrees_with_tables(Target::WINDOWS_64, &["ntdll.dll", "kernelbase.dll", "ucrtbase.dll"]);
}
