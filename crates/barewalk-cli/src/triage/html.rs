//! The bugs as one page. It reads without its script, and loads nothing from anywhere.

use std::{
    fmt::Display,
    io::{self, Read, Write},
    path::Path,
};

use barewalk_report::{Harmless, Utc};

use super::{
    Summary,
    bugs::{self, Bug, Trend},
    text::{self, counted, time_in_words},
};

const DOCTYPE: &str = "<!doctype html";
const MAX_LISTED_FILES: usize = 10;
const MAX_LISTED_UNREADABLE: usize = 1000;
/// The lesser bugs are left out of a page that a browser would be slow to show.
const MAX_BUGS: usize = 1000;
const MAX_ROW_BYTES: usize = 8_000_000;
const CHART_BARS: usize = 30;
const DAY_SECONDS: u64 = 24 * 60 * 60;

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
        let bugs = bugs::ranked(&self.groups);
        let (style, script) = (include_str!("page.css"), include_str!("page.js"));
        write!(
            out,
            include_str!("page_start.html"),
            headline = self.headline(bugs.len()),
            style = style
        )?;
        let [first, last] = Bug(self.groups.iter().collect()).times();
        let (mut room, mut shown) = (MAX_ROW_BYTES, 0);
        for bug in bugs.iter().take(MAX_BUGS) {
            let mut row = Vec::new();
            self.row(&mut row, bug, first.zip(last))?;
            let Some(left) = room.checked_sub(row.len()) else { break };
            (room, shown) = (left, shown + 1);
            out.write_all(&row)?;
        }
        writeln!(out, "</tbody></table>")?;
        if shown < bugs.len() {
            let rest = counted(bugs.len() - shown, "lesser bug");
            writeln!(
                out,
                "<p>This page leaves out {rest}. The text and the JSON have them all.</p>"
            )?;
        }
        if !self.unreadable.is_empty() {
            writeln!(out, "<h2>Unreadable</h2>\n<ul id=\"unreadable\">")?;
            for (file, reason) in self.unreadable.iter().take(MAX_LISTED_UNREADABLE) {
                writeln!(out, "<li><code>{}</code>: {}</li>", escaped(file), escaped(reason))?;
            }
            writeln!(out, "</ul>")?;
        }
        writeln!(out, "<script>\n{script}</script>\n</body>\n</html>")?;
        out.flush()
    }

    fn row(
        &self,
        out: &mut dyn Write,
        bug: &Bug<'_>,
        period: Option<(Utc, Utc)>,
    ) -> io::Result<()> {
        let (id, count, share) = (bug.0[0].signature.id, bug.count(), self.share(bug));
        let installations = bug.installations();
        let known = if installations == 0 { "unknown".into() } else { installations.to_string() };
        write!(out, r#"<tr id="{id:016x}"><td data-key="{installations}">{known}</td>"#)?;
        write!(out, r#"<td data-key="{count}">{count}<small>{share:.1}%</small></td>"#)?;
        self.details(out, bug)?;
        let (versions, latest) = (escaped(bug.versions_in_words()), bug.versions().pop());
        let latest = escaped(latest.map_or("", |(version, _)| version));
        write!(out, r#"<td data-key="{latest}">{versions}</td>"#)?;
        for time in bug.times() {
            let words = time_in_words(time).replace('T', " ").replace('Z', "");
            write!(out, r#"<td data-key="{}">{words}</td>"#, time.map_or(0, |time| time.0))?;
        }
        writeln!(
            out,
            "<td>{}</td></tr>",
            period.map(|period| chart(bug, period)).unwrap_or_default()
        )
    }

    fn details(&self, out: &mut dyn Write, bug: &Bug<'_>) -> io::Result<()> {
        let (title, example) = (escaped(bug.title()), self.example(bug)?);
        let facts = bug.facts(&example);
        write!(out, r#"<td data-key="{title}"><details><summary><b>{title}</b>"#)?;
        if let Some(trend) = self.releases.trend(bug) {
            let class = if matches!(trend, Trend::New(_)) { "new" } else { "gone" };
            write!(out, r#" <span class="{class}">{}</span>"#, escaped(trend.in_words()))?;
        }
        let gist = ["Message:", "Cause:", "Signature:"]
            .into_iter()
            .find_map(|it| facts.iter().find(|fact| fact.0 == it));
        write!(out, "<small>{}</small></summary><dl>", escaped(gist.map_or("", |fact| &fact.1)))?;
        for (label, value) in &facts {
            write!(out, "<dt>{label}</dt><dd>{}</dd>", escaped(value))?;
        }
        let marked = |line: &str| match line.starts_with('>') {
            true => format!("<mark>{}</mark>", escaped(line)),
            false => escaped(line),
        };
        let stack = Vec::from_iter(text::stack(&example, false, true).lines().map(marked));
        write!(out, "</dl><pre>{}</pre><p>Found in:</p><ul>", stack.join("\n"))?;
        let mut files = bug.0.iter().flat_map(|group| &group.inputs);
        for &number in files.by_ref().take(MAX_LISTED_FILES) {
            write!(out, "<li><code>{}</code></li>", escaped(self.inputs[number].name()))?;
        }
        if let more @ 1.. = files.count() {
            write!(out, "<li>and {more} more</li>")?;
        }
        write!(out, "</ul></details></td>")
    }
}

/// Every bug's chart spans the same days, and has its own height.
fn chart(bug: &Bug<'_>, (first, last): (Utc, Utc)) -> String {
    let [first, last] = [first, last].map(|time| time.0 / DAY_SECONDS);
    let (days, mut bars) = ((last - first) / CHART_BARS as u64 + 1, [0_usize; CHART_BARS]);
    for time in bug.sightings().filter_map(|it| it.unix_seconds) {
        bars[CHART_BARS - 1 - ((last - time / DAY_SECONDS) / days) as usize] += 1;
    }
    let highest = bars.into_iter().max().unwrap_or(0);
    let drawn = (0..).zip(bars).filter(|&(_, count)| count > 0);
    let path = String::from_iter(
        drawn.map(|(at, count)| format!("M{} 28v-{}", 4 * at + 2, 2 + 26 * count / highest)),
    );
    let words =
        format!("At most {} in {}", counted(highest, "report"), counted(days as usize, "day"));
    format!(
        r#"<svg viewBox="0 0 120 29" role="img"><title>{words}</title><path d="{path}"/></svg>"#
    )
}
