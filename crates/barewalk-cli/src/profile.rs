//! `barewalk pid --sample`: where the running threads spend their time.

use std::{cmp::Reverse, collections::BTreeMap, fmt::Write};

use barewalk_report::{End, Frame, Harmless, Report, Thread};

/// A tree leaves out what has less than this share of the samples.
const MIN_SHOWN_SHARE: f64 = 0.005;

/// How often each stack was seen. Its functions are listed outermost first.
#[derive(Default)]
pub(crate) struct Profile(BTreeMap<Vec<String>, usize>);

impl Profile {
    /// Each of the report's threads is one sample.
    pub(crate) fn add(&mut self, report: &Report<'_>) {
        for thread in report.threads.iter() {
            *self.0.entry(functions(report, thread)).or_default() += 1;
        }
    }

    pub(crate) fn samples(&self) -> usize {
        self.0.values().sum()
    }

    /// As flame graph tools read it.
    pub(crate) fn folded(&self) -> String {
        self.0.iter().map(|(stack, count)| format!("{} {count}\n", stack.join(";"))).collect()
    }

    pub(crate) fn tree(&self) -> String {
        let (stacks, total) = (Vec::from_iter(&self.0), self.samples());
        let mut text = format!("{total} samples of running threads\n  Total    Self  Function\n");
        let mut pending = vec![(&stacks[..], 0)];
        while let Some((stacks, depth)) = pending.pop() {
            let share = |stacks: &[(&Vec<String>, &usize)]| {
                stacks.iter().map(|it| it.1).sum::<usize>() as f64 / total as f64
            };
            let (own, deeper) =
                stacks.split_at(stacks.partition_point(|(stack, _)| stack.len() == depth));
            if let Some(level) = depth.checked_sub(1) {
                let (all, own, name) =
                    (100.0 * share(stacks), 100.0 * share(own), &stacks[0].0[level]);
                _ = writeln!(text, "{all:6.1}% {own:6.1}%  {:level$}{name}", "");
            }
            let mut callees =
                Vec::from_iter(deeper.chunk_by(|one, other| one.0[depth] == other.0[depth]));
            callees.retain(|callee| share(callee) >= MIN_SHOWN_SHARE);
            callees.sort_by_key(|callee| Reverse(callee.iter().map(|it| it.1).sum::<usize>()));
            pending.extend(callees.into_iter().rev().map(|callee| (callee, depth + 1)));
        }
        text
    }
}

/// Guessed frames are left out. A stack that lacks its outer frames begins with `...`.
fn functions(report: &Report<'_>, thread: &Thread<'_>) -> Vec<String> {
    let names = |frame: &Frame| {
        let places = frame.symbol.iter().flat_map(|symbol| symbol.places());
        let mut names = Vec::from_iter(places.filter_map(|place| place.function.clone()));
        if names.is_empty() {
            names.push(report.location(frame.pc).to_string());
        }
        (frame.omitted > 0).then(|| "...".into()).into_iter().chain(names)
    };
    let is_cut = thread.end != End::Root || thread.frames.iter().any(|frame| frame.guess);
    let proved = thread.frames.iter().take_while(|frame| !frame.guess).flat_map(names);
    // A semicolon would divide a name, as in Rust's `[u8; 4]`.
    let plain = |name: String| Harmless(name.replace(';', ",")).to_string();
    let mut functions = Vec::from_iter(proved.chain(is_cut.then(|| "...".into())).map(plain));
    functions.reverse();
    functions
}
