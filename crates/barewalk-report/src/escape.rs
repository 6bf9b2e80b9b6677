//! Text from a target stays text.

use core::fmt::{self, Display, Write};

/// Whether a character could steer a terminal, break a line, or reorder or hide what is shown.
pub(crate) fn is_harmful(letter: char) -> bool {
    letter.is_control()
        || matches!(letter, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}')
        || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub(crate) fn is_plain(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\'))
}

/// Displays a value with its control characters and bidirectional overrides spelled out.
///
/// ```
/// use barewalk_report::Harmless;
/// assert_eq!(Harmless("\x1b[2Jé").to_string(), r"\u{1b}[2Jé");
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Harmless<T>(pub T);

impl<T: Display> Display for Harmless<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spell: Spell = |out, letter| write!(out, "{}", letter.escape_unicode());
        write!(Escaping { out, picks: is_harmful, spell }, "{}", self.0)
    }
}

/// Displays a value as a JSON string that is also safe on a terminal.
#[derive(Clone, Copy, Debug)]
pub struct Quoted<T>(pub T);

impl<T: Display> Display for Quoted<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let picks = |letter| matches!(letter, '"' | '\\') || is_harmful(letter);
        let spell: Spell = |out, letter| match letter {
            '"' | '\\' => write!(out, "\\{letter}"),
            '\n' => out.write_str("\\n"),
            _ => write!(out, "\\u{:04x}", u32::from(letter)),
        };
        out.write_char('"')?;
        write!(Escaping { out, picks, spell }, "{}", self.0)?;
        out.write_char('"')
    }
}

type Spell = fn(&mut dyn Write, char) -> fmt::Result;

struct Escaping<'a> {
    out: &'a mut dyn Write,
    picks: fn(char) -> bool,
    spell: Spell,
}

impl Write for Escaping<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if is_plain(text) {
            return self.out.write_str(text);
        }
        for piece in text.split_inclusive(self.picks) {
            let mut plain = piece.chars();
            match plain.next_back() {
                Some(last) if (self.picks)(last) => {
                    self.out.write_str(plain.as_str())?;
                    (self.spell)(self.out, last)?;
                }
                _ => self.out.write_str(piece)?,
            }
        }
        Ok(())
    }
}
