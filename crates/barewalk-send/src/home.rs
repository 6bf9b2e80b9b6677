//! Puts `~` in place of the user's home folder, which tells their name.

use std::{env, mem, path::PathBuf};

use serde_json::Value;

/// The folder's spellings, longest first. The default hides nothing.
#[derive(Default)]
pub(crate) struct Home(Vec<String>);

impl Home {
    pub(crate) fn of_user() -> Self {
        let given = env::home_dir();
        // The system records paths with their links resolved.
        let resolved = given.as_ref().and_then(|home| home.canonicalize().ok());
        let spell = |home: PathBuf| {
            home.to_string_lossy()
                .trim_start_matches(r"\\?\")
                .trim_end_matches(['/', '\\'])
                .to_owned()
        };
        let all = [given, resolved].into_iter().flatten().filter(|home| home.is_absolute());
        let mut spellings = Vec::from_iter(all.filter(|home| home.parent().is_some()).map(spell));
        // As a quoted string has it, in a message.
        spellings.extend(spellings.clone().iter().map(|spelling| spelling.replace('\\', r"\\")));
        spellings.sort_by_key(|spelling| std::cmp::Reverse(spelling.len()));
        Self(spellings)
    }

    pub(crate) fn hide_in(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.hidden(mem::take(text)),
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide_in(item)),
            Value::Object(fields) => {
                fields.values_mut().for_each(|field| self.hide_in(field));
                let renamed = mem::take(fields).into_iter().map(|(key, it)| (self.hidden(key), it));
                *fields = renamed.collect();
            }
            _ => {}
        }
    }

    fn hidden(&self, text: String) -> String {
        self.0.iter().fold(text, |text, home| without(&text, home))
    }
}

fn without(text: &str, home: &str) -> String {
    // Windows takes either case and either slash. Neither change moves a byte.
    let is_windows = !home.starts_with('/');
    let folded = |text: &str| match is_windows {
        true => text.to_ascii_lowercase().replace('\\', "/"),
        false => text.to_owned(),
    };
    let is_in_name = |letter: char| {
        // Scripts without case put no space after a path.
        letter.is_lowercase() || letter.is_uppercase() || "0123456789_-.".contains(letter)
    };
    let (searched, mut result, mut done) = (folded(text), String::new(), 0);
    for (start, found) in searched.match_indices(&folded(home)) {
        let (before, after) = (&searched[..start], &searched[start + found.len()..]);
        let lead = before.trim_end_matches(is_in_name);
        let is_deeper = !before[lead.len()..].trim_matches('.').is_empty() && lead.ends_with('/');
        // A sentence's full stop is no part of the name.
        if !is_deeper && !after.trim_start_matches('.').starts_with(is_in_name) {
            result.extend([&text[done..start], "~"]);
            done = start + found.len();
        }
    }
    result + &text[done..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_home_folder_goes_and_its_lookalikes_stay() {
        for (home, text, wanted) in [
            ("/home/al", "/home/al/a:/home/al", "~/a:~"),
            ("/home/al", "cannot open '/home/al'. Not in /home/al.", "cannot open '~'. Not in ~."),
            ("/home/al", "-I/home/al/é file:///home/al/x", "-I~/é file://~/x"),
            ("/home/al", "/home/alice /home/al.b /Home/al", "/home/alice /home/al.b /Home/al"),
            ("/home/al", "/usr/../home/al/x /home/alに", "/usr/..~/x ~に"),
            ("/root", "/var/lib/root/a /rooted", "/var/lib/root/a /rooted"),
            (r"C:\Users\Al", r"c:/users/AL/a \\?\C:\Users\Al\B", r"~/a \\?\~\B"),
        ] {
            assert_eq!(without(text, home), wanted);
        }
    }
}
