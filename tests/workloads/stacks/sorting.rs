// Sorts and hashes on two threads, for as many milliseconds as asked.
use std::collections::HashMap;

extern "C" {
    fn clock() -> i64;
}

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
fn work(milliseconds: i64) -> usize {
    let mut total = 0;
    while unsafe { clock() } < milliseconds * 1000 {
        let words = (0..5000u64).map(|n| format!("{}", n * 7919 % 1009));
        total += tally::Words(words.collect()).count();
    }
    total
}

fn main() {
    let length = std::env::args().nth(1).unwrap().parse().unwrap();
    let other = std::thread::spawn(move || work(length));
    println!("{}", work(length) + other.join().unwrap());
}
