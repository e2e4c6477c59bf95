//! How much longer `nestedsgx run -- true` takes than the same on plain QEMU, and with the TPM.

use std::process::Command;
use std::time::Instant;

use system_tests::{Process, run, run_plain, scratch};

const ROUNDS: usize = 5;

fn main() {
    let folder = scratch();
    let mut times = [(); 3].map(|()| Vec::new());
    let print = |label: &str, [plain, nested, tpm]: [f64; 3]| {
        println!("{label:8} {plain:10.2} {nested:10.2} {tpm:10.2}")
    };
    println!(
        "{:8} {:>10} {:>10} {:>10}",
        "seconds", "plain QEMU", "NestedSGX", "with --tpm"
    );
    // In turns, so that a change in the machine's load weighs on all.
    for round in 1..=ROUNDS {
        let commands = [
            run_plain(&folder),
            run(&folder, &[]),
            run(&folder, &["--tpm"]),
        ];
        let row = commands.map(|mut command| seconds(command.arg("true")));
        print(&round.to_string(), row);
        times
            .iter_mut()
            .zip(row)
            .for_each(|(list, time)| list.push(time));
    }
    let medians = times.map(median);
    print("median", medians);
    println!(
        "ratio {:.2} (the target is at most 2)",
        medians[1] / medians[0]
    );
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
