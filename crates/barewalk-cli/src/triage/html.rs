//! The groups as one page. It reads without its script, and loads nothing from anywhere.

use std::{
    fmt::Display,
    io::{self, Read, Write},
    path::Path,
};

use barewalk_report::Harmless;

use super::{Summary, groups::Group, output::time_in_words};

const DOCTYPE: &str = "<!doctype html";
const MAX_LISTED_FILES: usize = 10;

/// `--html reports/*` must not write over the first report.
pub(super) fn may_replace(path: &Path) -> bool {
    let mut start = Vec::new();
    let read = |file: std::fs::File| file.take(DOCTYPE.len() as u64).read_to_end(&mut start);
    barewalk_files::file::open_regular(path).and_then(read).is_err()
        || start.is_empty()
        || start.eq_ignore_ascii_case(DOCTYPE.as_bytes())
        || path.extension().is_some_and(|extension| extension == "html")
}

/// Every piece of a report reaches the page through this.
fn escaped(text: impl Display) -> String {
    let text = Harmless(text).to_string();
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

impl Summary {
    pub(super) fn html(&self, out: &mut dyn Write) -> io::Result<()> {
        let (headline, total) = (self.headline(), self.report_count());
        let (style, script) = (include_str!("page.css"), include_str!("page.js"));
        write!(out, include_str!("page_start.html"), headline = headline, style = style)?;
        for group in &self.groups {
            self.row(out, group, total)?;
        }
        writeln!(out, "</tbody></table>")?;
        if !self.unreadable.is_empty() {
            writeln!(out, "<h2>Unreadable</h2>\n<ul id=\"unreadable\">")?;
            for (file, reason) in &self.unreadable {
                writeln!(out, "<li><code>{}</code>: {}</li>", escaped(file), escaped(reason))?;
            }
            writeln!(out, "</ul>")?;
        }
        writeln!(out, "<script>\n{script}</script>\n</body>\n</html>")?;
        out.flush()
    }

    fn row(&self, out: &mut dyn Write, group: &Group, total: usize) -> io::Result<()> {
        let (id, count, share) = (&group.id, group.count, group.share(total));
        write!(
            out,
            r#"<tr id="{id}"><td data-key="{count}">{count}<small>{share:.1}%</small></td>"#
        )?;
        let (title, signature) = (escaped(group.title()), escaped(group.frames.join(" < ")));
        write!(
            out,
            r#"<td data-key="{title}"><details><summary><b>{title}</b><small>{signature}</small></summary>"#
        )?;
        let stack: Vec<_> = group.example_stack(false).lines().map(escaped).collect();
        write!(
            out,
            "<pre>{}</pre><p>Group <code>{id}</code>, found in:</p><ul>",
            stack.join("\n")
        )?;
        for &number in group.inputs.iter().take(MAX_LISTED_FILES) {
            write!(out, "<li><code>{}</code></li>", escaped(self.inputs[number].name()))?;
        }
        if let more @ 1.. = group.inputs.len().saturating_sub(MAX_LISTED_FILES) {
            write!(out, "<li>and {more} more</li>")?;
        }
        let versions = escaped(group.versions_in_words());
        write!(out, r#"</ul></details></td><td data-key="{versions}">{versions}</td>"#)?;
        for time in [group.first, group.last] {
            let words = time_in_words(time).replace('T', " ").replace('Z', "");
            write!(out, r#"<td data-key="{}">{words}</td>"#, time.map_or(0, |time| time.0))?;
        }
        writeln!(out, "</tr>")
    }
}
