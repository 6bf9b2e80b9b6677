//! Breakpad's `.sym` files. One pass indexes the functions; their lines are read when asked for.

use std::{collections::HashMap, ops::Range};

use barewalk_files::formats::breakpad::{fields, hex, line_at, lines, span};
use barewalk_report::Place;
use memmap2::Mmap;

use super::{Address, Lines};

/// Far above real programs. Each inlined call may repeat one long name.
const MAX_INLINED_CALLS: usize = 1024;
const MAX_NAME_BYTES: usize = 64 << 10;

/// The `usize`s are the offsets of records in the file.
pub(crate) struct Breakpad {
    bytes: Mmap,
    files: HashMap<u32, usize>,
    origins: HashMap<u32, usize>,
    functions: Vec<(Range<u64>, usize)>,
    publics: Vec<(u64, usize)>,
    /// Where functions begin, whether or not they have a name.
    starts: Vec<u64>,
}

impl Breakpad {
    pub(crate) fn load(bytes: Mmap) -> Self {
        let (mut files, mut origins) = (HashMap::new(), HashMap::new());
        let (mut functions, mut publics, mut starts) = (Vec::new(), Vec::new(), Vec::new());
        for (at, line) in lines(&bytes, 0) {
            let Some((kind, record)) = line.split_once(' ') else { continue };
            let number = || Some((fields::<2>(record)[0].parse().ok()?, at));
            match kind {
                "FILE" => files.extend(number()),
                "INLINE_ORIGIN" => origins.extend(number()),
                "FUNC" => {
                    let [start, size, _] = fields(record);
                    functions.extend(span(start, size).map(|code| (code, at)));
                }
                "PUBLIC" => publics.extend(hex(fields::<2>(record)[0]).map(|start| (start, at))),
                "STACK" => {
                    if let ["CFI", "INIT", start, _] | ["WIN", "0", start, _] = fields(record) {
                        starts.extend(hex(start));
                    }
                }
                _ => {}
            }
        }
        starts.extend(functions.iter().map(|(code, _)| code.start));
        functions.sort_by_key(|(code, _)| (code.start, code.end));
        publics.sort_unstable();
        starts.sort_unstable();
        Self { bytes, files, origins, functions, publics, starts }
    }

    /// Whether it has more than a list of public symbols.
    pub(crate) fn has_functions(&self) -> bool {
        !self.functions.is_empty()
    }

    /// The last of the `N` fields of the record at `at`.
    fn name<const N: usize>(&self, at: usize) -> Option<String> {
        let line = line_at(&self.bytes[..self.bytes.len().min(at + MAX_NAME_BYTES)], at);
        let mark = if line.len() == MAX_NAME_BYTES { "…" } else { "" };
        let line = String::from_utf8_lossy(line);
        let (_, record) = line.trim_end().split_once(' ')?;
        fields::<N>(record)
            .last()
            .filter(|name| !name.is_empty())
            .map(|&name| name.to_owned() + mark)
    }

    fn numbered(&self, list: &HashMap<u32, usize>, number: &str) -> Option<String> {
        self.name::<2>(*list.get(&number.parse().ok()?)?)
    }

    fn place(&self, function: Option<String>, file: &str, line: &str) -> Place {
        let file = self.numbered(&self.files, file);
        Place {
            function,
            file,
            line: line.parse().ok().filter(|&line| line > 0),
            _later_fields: (),
        }
    }

    fn in_function(&self, offset: u64) -> Option<Vec<Place>> {
        let earlier =
            &self.functions[..self.functions.partition_point(|(code, _)| code.start <= offset)];
        let &(_, at) = earlier.last().filter(|(code, _)| code.contains(&offset))?;
        let holds = |start, size| span(start, size).is_some_and(|code| code.contains(&offset));
        let (mut calls, mut position) = (Vec::new(), ("", ""));
        for (_, record) in lines(&self.bytes, at).skip(1) {
            if let Some(record) = record.strip_prefix("INLINE ") {
                let [depth, line, file, origin, spans] = fields(record);
                let spans: Vec<_> = spans.split(' ').collect();
                if spans.as_chunks().0.iter().any(|&[start, size]| holds(start, size)) {
                    calls.push((depth.parse::<u32>().ok(), line, file, origin));
                }
            } else {
                // Other records may stand among a function's lines.
                match fields(record) {
                    ["FUNC" | "PUBLIC", _, _, _] => break,
                    [start, size, line, file] if holds(start, size) => position = (file, line),
                    _ => {}
                }
            }
        }
        if calls.len() > MAX_INLINED_CALLS {
            return Some(vec![self.place(self.name::<4>(at), "", "")]);
        }
        calls.sort_by_key(|call| call.0);
        let (mut function, mut places) = (self.name::<4>(at), Vec::new());
        for (_, line, file, origin) in calls {
            places.push(self.place(function, file, line));
            function = self.numbered(&self.origins, origin);
        }
        places.push(self.place(function, position.0, position.1));
        places.reverse();
        Some(places)
    }

    /// A public symbol has no size, but it cannot reach past the start of another function.
    fn in_public(&self, offset: u64) -> Option<Vec<Place>> {
        let &(start, at) =
            self.publics[..self.publics.partition_point(|public| public.0 <= offset)].last()?;
        let next = self.starts.get(self.starts.partition_point(|&other| other <= start));
        next.is_none_or(|&next| offset < next).then(|| vec![self.place(self.name::<3>(at), "", "")])
    }
}

impl Lines for Breakpad {
    fn places(&self, Address { offset, .. }: Address) -> Vec<Place> {
        self.in_function(offset).or_else(|| self.in_public(offset)).unwrap_or_default()
    }
}
