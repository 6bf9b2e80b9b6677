//! The least that a Rust program does, with or without the handler.

fn main() {
    #[cfg(with_barewalk)]
    barewalk::install().unwrap();
    println!("hello");
}
