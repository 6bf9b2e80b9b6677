//! A report that is ready to be sent.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use barewalk_report::{
    Id, Report, Text, grouping,
    read::{Reports, Saved},
};
use serde_json::Value;

use crate::{
    companions,
    envelope::{self, Item},
    event,
    home::Home,
};

/// Gives the JSON of each report in a file, or what is wrong with it.
pub type Load<'a> = &'a dyn Fn(&Path) -> Box<dyn Iterator<Item = Result<String, String>> + 'a>;

pub(crate) fn load(path: &Path) -> Box<dyn Iterator<Item = Result<String, String>>> {
    let spell = |read: Result<Saved, _>| read.map(|saved| saved.to_json());
    let describe = |error: barewalk_report::read::Error| error.to_string();
    match crate::files::open(File::options().read(true), path) {
        Ok(file) => Box::new(Reports::new(file).map(move |read| spell(read).map_err(describe))),
        Err(error) => Box::new([Err(error.to_string())].into_iter()),
    }
}

/// What the user has decided about one report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Consent {
    /// Send it.
    Allow,
    /// Keep it, and ask again next time.
    Postpone,
    /// Never send it. The file stays.
    Refuse,
}

/// A report as it would be sent, with `~` in place of the user's home folder.
pub struct Pending {
    pub(crate) id: Id,
    pub(crate) report: Report<'static>,
    pub(crate) companions: Vec<(String, Vec<u8>)>,
    path: PathBuf,
    json: String,
}

impl Pending {
    pub(crate) fn new(
        path: &Path,
        json: &str,
        home: &Home,
        has_minidump: bool,
    ) -> Result<Self, String> {
        let mut value: Value = serde_json::from_str(json).map_err(|error| error.to_string())?;
        home.hide_in(&mut value);
        let json = value.to_string();
        let read = Reports::new(json.as_bytes()).next().ok_or("it holds no barewalk report")?;
        let report = read.map_err(|error| error.to_string())?.report;
        let id = report.id.unwrap_or_else(|| grouping::derived_id(&report));
        let companions = companions::read(path, &report, has_minidump);
        Ok(Self { id, report, companions, path: path.into(), json })
    }

    /// The file that it is from.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The whole report.
    pub fn json(&self) -> &str {
        &self.json
    }

    /// The same for a person to read, with the names of the files that go with it.
    pub fn text(&self) -> String {
        let line = |(name, bytes): &(String, Vec<u8>)| {
            format!("Also sent: {}, {} bytes\n", barewalk_report::Harmless(name), bytes.len())
        };
        Text::new(&self.report).to_string() + &String::from_iter(self.companions.iter().map(line))
    }

    /// The body of its request.
    #[doc(hidden)]
    pub fn envelope(&self) -> Vec<u8> {
        let event = event::of(&self.report, self.id).to_string();
        let own = [(None, event.as_bytes()), (Some(envelope::REPORT), self.json.as_bytes())];
        let others = self.companions.iter().map(|(name, bytes)| (Some(&**name), &**bytes));
        let item =
            |(name, payload): (Option<&str>, _)| Item { file_name: name.map(Into::into), payload };
        envelope::write(self.id, &Vec::from_iter(own.into_iter().chain(others).map(item)))
    }
}
