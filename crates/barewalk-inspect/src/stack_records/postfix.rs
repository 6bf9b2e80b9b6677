//! Breakpad's postfix expressions, worked out in terms of a frame's registers.

use barewalk_unwind::{Arch, Register, Term};

/// Real programs have a few dozen words.
const MAX_WORDS: usize = 1024;

#[derive(Clone, Copy)]
enum Value<'a> {
    Name(&'a str),
    Number(i64),
    Term(Term),
}

pub(super) struct Variables<'a> {
    arch: Arch,
    /// The latest last. Names lack their `$`.
    assigned: Vec<(&'a str, Value<'a>)>,
}

/// A register as barewalk calls it.
fn own_name(name: &str) -> &str {
    match name.trim_start_matches('$') {
        "x29" => "fp",
        "x30" => "lr",
        name => name,
    }
}

/// What follows `name:` in a row of `STACK CFI` rules, up to the next name.
pub(super) fn expression_of<'a>(row: &'a str, name: &str) -> Option<&'a str> {
    let mut pieces = row.split(':').peekable();
    while let Some(piece) = pieces.next() {
        let next = *pieces.peek()?;
        if own_name(piece.rsplit(' ').next()?) == name {
            let is_last = pieces.nth(1).is_none();
            return Some(if is_last { next } else { next.rsplit_once(' ')?.0 }.trim());
        }
    }
    None
}

impl<'a> Variables<'a> {
    pub(super) fn new(arch: Arch) -> Self {
        Self { arch, assigned: Vec::new() }
    }

    pub(super) fn set(&mut self, name: &'a str, term: Term) {
        self.assigned.push((name, Value::Term(term)));
    }

    pub(super) fn set_number(&mut self, name: &'a str, number: i64) {
        self.assigned.push((name, Value::Number(number)));
    }

    pub(super) fn is_set(&self, name: &str) -> bool {
        self.assigned.iter().any(|(own, _)| *own == name)
    }

    /// A register that was not assigned stands for itself.
    pub(super) fn get(&self, name: &str) -> Option<Term> {
        match self.value_of(name)? {
            Value::Term(term) => Some(term).filter(|&term| term != Term::UNKNOWN),
            _ => None,
        }
    }

    fn value_of(&self, name: &str) -> Option<Value<'a>> {
        let assigned = self.assigned.iter().rfind(|(own, _)| *own == name);
        assigned.map(|&(_, value)| value).or_else(|| {
            let number = self.arch.register_names().iter().position(|own| *own == name)?;
            Some(Value::Term(Term::of(Register(number as u8))))
        })
    }

    pub(super) fn evaluate(&self, expression: &'a str) -> Option<Term> {
        let mut copy = Self { assigned: self.assigned.clone(), ..*self };
        let [value] = copy.stack_after(expression)?[..] else { return None };
        copy.assigned.push(("", copy.resolve(value)?));
        copy.get("")
    }

    /// Carries out a list of assignments.
    pub(super) fn run(&mut self, program: &'a str) -> Option<()> {
        self.stack_after(program)?.is_empty().then_some(())
    }

    fn resolve(&self, value: Value<'a>) -> Option<Value<'a>> {
        if let Value::Name(name) = value { self.value_of(name) } else { Some(value) }
    }

    fn stack_after(&mut self, text: &'a str) -> Option<Vec<Value<'a>>> {
        use Value::{Name, Number, Term as Of};
        let mut stack = Vec::new();
        // Some of Microsoft's programs have no space after an `=`.
        let words = text.split_inclusive('=').flat_map(str::split_whitespace);
        for (index, word) in words.enumerate() {
            let mut pop = || self.resolve(stack.pop()?);
            let value = match word {
                _ if index == MAX_WORDS => return None,
                "=" => {
                    let (value, Some(Name(name))) = (pop()?, stack.pop()) else { return None };
                    self.assigned.push((name, value));
                    continue;
                }
                "^" => Of(if let Of(address) = pop()? { address.load() } else { Term::UNKNOWN }),
                "+" | "-" | "*" | "/" | "%" | "@" => match (pop()?, pop()?, word) {
                    (Number(right), Number(left), "+") => Number(left.checked_add(right)?),
                    (Number(right), Number(left), "-") => Number(left.checked_sub(right)?),
                    (Number(bytes), Of(term), "+") | (Of(term), Number(bytes), "+") => {
                        Of(term.plus(bytes))
                    }
                    (Number(bytes), Of(term), "-") => Of(term.plus(bytes.checked_neg()?)),
                    _ => Of(Term::UNKNOWN),
                },
                _ => word.parse().map_or(Name(own_name(word)), Number),
            };
            stack.push(value);
        }
        Some(stack)
    }
}
