//! Joins the groups that blame one line into a bug, and ranks bugs by the harm that they do.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, HashSet},
};

use barewalk_report::Utc;

use super::{
    groups::{Group, Sighting},
    versions,
};

const SHOWN_VALUES: usize = 3;

/// Groups that differ only in their callers, commonest first.
pub(super) struct Bug<'a>(pub(super) Vec<&'a Group>);

/// `groups` are the commonest first.
pub(super) fn ranked(groups: &[Group]) -> Vec<Bug<'_>> {
    let (mut leaders, mut first_to_blame) = (Vec::from_iter(0..groups.len()), HashMap::new());
    let leader = |leaders: &mut [usize], mut index: usize| {
        while leaders[index] != index {
            leaders[index] = leaders[leaders[index]];
            index = leaders[index];
        }
        index
    };
    for (index, group) in groups.iter().enumerate() {
        for blame in &group.blames {
            let other = *first_to_blame.entry(blame).or_insert(index);
            let [one, other] = [index, other].map(|it| leader(&mut leaders, it));
            leaders[one.max(other)] = one.min(other);
        }
    }
    let mut bugs = Vec::from_iter(groups.iter().map(|_| Bug(Vec::new())));
    for (index, group) in groups.iter().enumerate() {
        bugs[leader(&mut leaders, index)].0.push(group);
    }
    bugs.retain(|bug| !bug.0.is_empty());
    bugs.sort_by_cached_key(|bug| Reverse((bug.installations(), bug.count())));
    bugs
}

/// How a bug stands in its program's latest version.
#[derive(Clone, Copy)]
pub(super) enum Trend<'a> {
    New(&'a str),
    Gone(&'a str),
}

/// The first and the latest version of each program, among all reports.
pub(super) struct Releases(HashMap<Option<String>, [String; 2]>);

impl Releases {
    pub(super) fn of(groups: &[Group]) -> Self {
        let sightings = groups.iter().flat_map(|group| &group.sightings);
        let seen = sightings.filter_map(|it| Some((it.program.as_deref(), it.version.as_deref()?)));
        let mut seen = Vec::from_iter(HashSet::<_>::from_iter(seen));
        seen.sort_by_cached_key(|&(program, version)| (program, versions::order(version)));
        let programs = seen.chunk_by(|one, next| one.0 == next.0);
        let ends = |all: &[(_, &str)]| [all[0].1.into(), all[all.len() - 1].1.into()];
        Self(programs.map(|all| (all[0].0.map(String::from), ends(all))).collect())
    }

    pub(super) fn trend(&self, bug: &Bug<'_>) -> Option<Trend<'_>> {
        let programs = bug.programs();
        let program = programs.first().map(|(name, _)| (*name).to_owned());
        let [first, latest] = self.0.get(&program).filter(|_| programs.len() < 2)?;
        // A report without a version may be of any.
        let seen = bug.versions();
        (seen.iter().map(|(_, count)| count).sum::<usize>() == bug.count()).then_some(())?;
        match (seen.first()?.0, seen.last()?.0) {
            (earliest, _) if earliest == latest && first != latest => Some(Trend::New(latest)),
            (_, last) if last != latest => Some(Trend::Gone(latest)),
            _ => None,
        }
    }
}

impl<'a> Bug<'a> {
    pub(super) fn sightings(&self) -> impl Iterator<Item = &'a Sighting> {
        self.0.iter().flat_map(|group| &group.sightings)
    }

    pub(super) fn count(&self) -> usize {
        self.0.iter().map(|group| group.sightings.len()).sum()
    }

    /// Reports without an installation's id are not counted.
    pub(super) fn installations(&self) -> usize {
        HashSet::<_>::from_iter(self.sightings().filter_map(|it| it.installation)).len()
    }

    /// The first and the last.
    pub(super) fn times(&self) -> [Option<Utc>; 2] {
        let times = || self.sightings().filter_map(|it| it.unix_seconds).map(Utc);
        [times().min(), times().max()]
    }

    pub(super) fn programs(&self) -> Vec<(&'a str, usize)> {
        commonest(self.sightings().filter_map(|it| it.program.as_deref()))
    }

    /// In version order.
    pub(super) fn versions(&self) -> Vec<(&'a str, usize)> {
        let mut all = commonest(self.sightings().filter_map(|it| it.version.as_deref()));
        all.sort_by_cached_key(|(version, _)| versions::order(version));
        all
    }

    /// Each key's commonest values.
    pub(super) fn notes(&self) -> BTreeMap<&'a str, Vec<(&'a str, usize)>> {
        let all = self.sightings().flat_map(|it| &it.notes).map(|(key, value)| (&**key, &**value));
        let mut notes = BTreeMap::<_, Vec<_>>::new();
        for ((key, value), count) in commonest(all) {
            let values = notes.entry(key).or_default();
            values.extend((values.len() < SHOWN_VALUES).then_some((value, count)));
        }
        notes
    }
}

fn commonest<T: Ord>(items: impl Iterator<Item = T>) -> Vec<(T, usize)> {
    let mut counts = BTreeMap::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(_, count)| Reverse(count));
    counts
}
