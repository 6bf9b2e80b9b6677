//! Triage's page, in headless Chromium.

use std::{fs, os::unix::fs::MetadataExt, process::Command};

use barewalk_tests::{Launch, Value};
use serde_json::json;

use crate::common::Desk;

const MARKUP: &str =
    r#""'></pre></td><script>window.struck=1</script><img src=x onerror=window.struck=1>&lt;"#;

#[test]
fn the_page_searches_sorts_and_keeps_text_as_text() {
    let desk = Desk::new();
    for (function, count, version, year) in
        [("alpha", 9, "2.10", 2021), ("beta", 10, "2.9", 2020), (MARKUP, 1, MARKUP, 2022)]
    {
        let frame = json!({"pc": "0x10", "module": MARKUP, "offset": "0x1", "function": function, "file": MARKUP, "line": 1});
        let report = json!({
            "installation": format!("{year:032}"), "format": 1, "os": "linux", "arch": "x86", "version": version, "time": format!("{year}-01-01T00:00:00Z"),
            "crash": {"code": "0xb", "thread": 1, "message": MARKUP}, "threads": [{"id": 1, "frames": [frame]}],
        });
        desk.write(&format!("reports/{year}<img src=x>"), format!("{report}\n").repeat(count));
    }
    desk.write("reports/<img src=y>", "nothing");
    desk.cli("triage reports --html page.html").finish().succeeded();
    let page = fs::read_to_string(desk.path("page.html")).unwrap();
    let driven = desk
        .write("driven.html", format!("{page}<script>{}</script>", include_str!("page_driver.js")));

    let mut chromium = Command::new("chromium");
    chromium.args([
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
    ]);
    chromium.args(["--disable-component-update", "--disable-sync", "--disable-quic", "--dump-dom"]);
    // Chromium's sandbox refuses to run as root.
    chromium.args((driven.metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
    chromium.arg(format!("--user-data-dir={}", desk.path("profile").display())).arg(&driven);
    let dom = chromium.finish().succeeded().stdout;
    let encoded = dom
        .split_once("data-seen=\"")
        .unwrap_or_else(|| panic!("{dom}"))
        .1
        .split('"')
        .next()
        .unwrap();
    let bytes = encoded.split(',').map(|byte| byte.parse().unwrap());
    let seen: Value = serde_json::from_slice(&Vec::from_iter(bytes)).unwrap();
    let wanted = json!({
        "atFirst": [10, 9, 1], "byInstallations": [10, 9, 1], "byCount": [10, 9, 1], "byVersion": [1, 10, 9], "byLast": [1, 9, 10], "byLastAgain": [10, 9, 1],
        "searched": [9], "shown": "1 of 3 bugs", "searchedInVain": [], "cleared": [10, 9, 1],
        "charts": ["M2 28v-28", "M62 28v-28", "M118 28v-28"], "marked": 3, "foreignElements": 0, "struck": false, "lastVersions": format!("{MARKUP} (1)"),
        "unreadable": "reports/<img src=y>: it holds no barewalk report",
    });
    assert_eq!(seen, wanted);
}
