//! An ordinary SGX program: it knows nothing of NestedSGX, and would run as it is on Intel's
//! hardware. It shares some work among threads, and asks the processor who it is.

use std::thread;

use sgx_isa::Report;

const THREADS: usize = 4;
const LIMIT: u32 = 100_000;

fn main() {
    println!("Hello from an SGX enclave!");

    let workers: Vec<_> = (0..THREADS)
        .map(|share| thread::spawn(move || count_primes(share)))
        .collect();
    let primes: usize = workers
        .into_iter()
        .map(|worker| worker.join().unwrap())
        .sum();
    println!("{THREADS} threads found {primes} primes below {LIMIT}.");

    // EREPORT gives the hash of the enclave's initial contents, and that of its signer's key.
    let report = Report::for_self();
    println!("MRENCLAVE {}", hex(&report.mrenclave));
    println!("MRSIGNER  {}", hex(&report.mrsigner));
}

/// Counts the primes in one thread's share of the numbers below `LIMIT`.
fn count_primes(share: usize) -> usize {
    let length = LIMIT / THREADS as u32;
    let start = share as u32 * length;
    let is_prime = |&n: &u32| n >= 2 && (2..=n.isqrt()).all(|divisor| n % divisor != 0);
    (start..start + length).filter(is_prime).count()
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
