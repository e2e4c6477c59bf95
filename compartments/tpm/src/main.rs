//! A TPM 2.0 for the monitor's compartment. The TPM itself is Debian's libtpms, with OpenSSL and
//! musl. This crate supplies what they expect of an operating system, and manufactures the TPM.
//!
//! The program's first two replies are the public areas of the endorsement key and of the
//! attestation key. Each later request is a TPM command, and each reply is its response.

#![no_std]
#![no_main]

extern crate alloc;

mod commands;
mod handover;
mod heap;
mod libtpms;
mod manufacture;
mod system;

use compartment::{MESSAGE_SIZE, exchange};

compartment::entry!(main);

fn main() -> ! {
    system::init();
    let (mut tpm, [endorsement_key, attestation_key]) = manufacture::new_tpm();
    let mut buffer = [0; MESSAGE_SIZE];
    exchange(&endorsement_key, &mut buffer);
    let mut command = exchange(&attestation_key, &mut buffer);
    let mut is_handed_over = false;
    loop {
        if !is_handed_over && handover::is_announced_by(command) {
            handover::record(&mut tpm).expect("OVMF has started the TPM");
            is_handed_over = true;
        }
        let response = tpm.execute(0, command);
        command = exchange(response, &mut buffer);
    }
}
