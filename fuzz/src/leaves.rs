//! Sequences of leaves on two running enclaves, against the engine tests' model of the EPCM.

use crate::model::Model;

/// Plays the steps that the bytes choose.
pub fn run(data: &[u8]) {
    Model::play(data);
}

/// Any bytes are a sequence.
pub fn seeds() -> Vec<Vec<u8>> {
    let seed = |number| (0..8).flat_map(move |block| openssl::sha::sha256(&[number, block]));
    (0..8).map(|number| seed(number).collect()).collect()
}
