use crate::judge::{is_full, tables};
use barewalk_tests::Target;

fn agrees_with_tables(target: Target, libraries: &[&str]) {
    for library in libraries {
        let tally = tables::judge(target, library, if is_full() { usize::MAX } else { 500 });
        let summary = format!("{} {library}: {tally}", target.triple);
        println!("{summary}");
        let judged = tally.right + tally.wrong.len() + tally.gave_up;
        assert!(judged > 300, "{summary}");
        // Tables are wrong too, as around inline assembly that pushes.
        assert!(tally.wrong.len() * 100 <= judged, "over 1% wrong: {summary}");
        // A fourteenth of a C++ library is cleanup code, which only its table leads to.
        assert!(tally.right * 100 >= judged * 90, "under 90% right: {summary}");
    }
}

#[test]
fn eh_frame_of_64_bit_libraries() {
    agrees_with_tables(Target::LINUX_64, &["libc.so.6", "libm.so.6", "libstdc++.so.6"]);
}

#[test]
fn eh_frame_of_32_bit_libraries() {
    // Not libc: the tables of its SSSE3 string routines are wrong, giving two registers one slot.
    agrees_with_tables(Target::LINUX_32, &["libgcc_s.so.1", "libm.so.6", "libstdc++.so.6"]);
}

#[test]
fn pdata_of_windows_libraries() {
    agrees_with_tables(Target::WINDOWS_64, &["ntdll.dll", "kernelbase.dll", "ucrtbase.dll"]);
}
