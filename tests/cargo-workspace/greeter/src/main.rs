//! Shows what it has been given: arguments, input, heap and threads.

use std::sync::RwLock;
use std::{env, io, thread};

fn main() {
    println!("{:?}", Vec::from_iter(env::args().skip(1)));
    println!("hello, {}", io::stdin().lines().next().unwrap().unwrap());

    let fits = |size| {
        std::hint::black_box(&mut Vec::<u8>::new())
            .try_reserve(size)
            .is_ok()
    };
    println!("512K fit: {}, 1M fit: {}", fits(512 << 10), fits(1 << 20));

    static GATE: RwLock<()> = RwLock::new(());
    let closed = GATE.write();
    let spawn = || thread::Builder::new().spawn(|| drop(GATE.read())).ok();
    let others = Vec::from_iter(std::iter::from_fn(spawn));
    drop(closed);
    eprintln!("{} threads", 1 + others.len());
    others.into_iter().for_each(|other| other.join().unwrap());
}
