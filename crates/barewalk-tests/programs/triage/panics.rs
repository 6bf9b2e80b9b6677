//! Two panics whose stacks differ only beneath the standard library's frames.

#[inline(never)]
fn first(words: &[String]) -> usize {
    words[2].len()
}

#[inline(never)]
fn second(words: &[String]) -> usize {
    words[3].len()
}

fn main() {
    let words: Vec<_> = std::env::args().collect();
    println!("{}", if words[1] == "first" { first(&words) } else { second(&words) });
}
