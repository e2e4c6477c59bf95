//! How much longer `nestedsgx run -- true` takes than the same on plain QEMU.

use std::process::Command;
use std::time::Instant;

use system_tests::{Process, run, run_plain, scratch};

const ROUNDS: usize = 5;

fn main() {
    let folder = scratch();
    let (mut plain, mut nested) = (Vec::new(), Vec::new());
    println!("{:8} {:>10} {:>10}", "seconds", "plain QEMU", "NestedSGX");
    // In turns, so that a change in the machine's load weighs on both.
    for round in 0..ROUNDS {
        plain.push(seconds(run_plain(&folder).arg("true")));
        nested.push(seconds(run(&folder, &[]).arg("true")));
        println!(
            "{:<8} {:10.2} {:10.2}",
            round + 1,
            plain[round],
            nested[round]
        );
    }
    let (plain, nested) = (median(plain), median(nested));
    println!("{:8} {plain:10.2} {nested:10.2}", "median");
    println!("ratio {:.2} (the target is at most 2)", nested / plain);
}

fn seconds(command: &mut Command) -> f64 {
    let start = Instant::now();
    Process::start(command).finish().expect_status(0);
    start.elapsed().as_secs_f64()
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
