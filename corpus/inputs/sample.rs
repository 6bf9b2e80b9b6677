fn main() {
    let total: u32 = (1..4).map(|n| n * n).sum();
    println!("{total}");
}
