// Sorts and hashes on two threads, for as many milliseconds as asked.
use std::collections::HashMap;
use std::time::{Duration, Instant};

mod tally {
    pub struct Words(pub Vec<String>);

    impl Words {
        #[inline(never)]
        pub fn count(&mut self) -> usize {
            self.0.sort();
            let mut counts = super::HashMap::new();
            for word in &self.0 {
                *counts.entry(word.clone()).or_insert(0) += 1;
            }
            counts.len()
        }
    }
}

#[inline(never)]
fn work(length: Duration) -> usize {
    let start = Instant::now();
    let mut total = 0;
    while start.elapsed() < length {
        let words = (0..5000u64).map(|n| format!("{}", n * 7919 % 1009));
        total += tally::Words(words.collect()).count();
    }
    total
}

fn main() {
    let length = Duration::from_millis(std::env::args().nth(1).unwrap().parse().unwrap());
    let other = std::thread::spawn(move || work(length));
    println!("{}", work(length) + other.join().unwrap());
}
