//! What `collect` receives.
#![no_main]

use barewalk_send::envelope;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    for item in envelope::read(input).unwrap_or_default() {
        assert!(item.payload.len() < input.len());
        _ = envelope::report_in(item.payload);
    }
});
