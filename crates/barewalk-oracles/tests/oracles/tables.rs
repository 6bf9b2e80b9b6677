use crate::judge::{is_full, tables};
use barewalk_tests::Target;

fn agrees_with_tables(target: Target, libraries: &[&str]) {
    for library in libraries {
        let tally = tables::judge(target, library, if is_full() { 1 } else { 100 });
        let summary = format!("{} {library}: {tally}", target.triple);
        println!("{summary}");
        let judged = tally.right + tally.wrong.len() + tally.gave_up;
        assert!(judged > 300, "{summary}");
        assert!(tally.wrong.len() * 200 <= judged, "over 0.5% wrong: {summary}");
        assert!(tally.right * 100 >= judged * 95, "under 95% right: {summary}");
    }
}

#[test]
fn eh_frame_of_64_bit_libraries() {
    agrees_with_tables(Target::LINUX_64, &["libc.so.6", "libm.so.6", "libstdc++.so.6"]);
}

#[test]
fn eh_frame_of_32_bit_libraries() {
    agrees_with_tables(Target::LINUX_32, &["libc.so.6", "libm.so.6", "libstdc++.so.6"]);
}

#[test]
fn pdata_of_windows_libraries() {
    agrees_with_tables(Target::WINDOWS_64, &["ntdll.dll", "kernelbase.dll", "ucrtbase.dll"]);
}
