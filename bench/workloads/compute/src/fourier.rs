//! The Fourier coefficients of (x + 1)^x between 0 and 2, by the trapezoid rule.
//!
//! The functions come from the `libm` crate, since the standard library's are glibc's natively.

use std::f64::consts::PI;

use frame::{checksum, measure};
use libm::{cos, pow, sin};

const PERIOD: f64 = 2.0;
const TERMS: u32 = 200;
const STEPS: u32 = 2 * TERMS - 1;

pub fn run() {
    let work = |(): &mut ()| Vec::from_iter((0..TERMS).map(coefficients));
    measure("fourier", &mut (), work, |(), series| {
        // With this many terms, the series passes through every inner point of the rule.
        for x in [1, STEPS / 3, STEPS - 1].map(point) {
            let term = |(n, [a, b]): (u32, &[f64; 2])| a * cos(angle(n, x)) + b * sin(angle(n, x));
            let sum = (0..).zip(&series).map(term).sum::<f64>() - series[0][0] / 2.0;
            assert!((sum - wave(x)).abs() < 1e-9);
        }
        checksum(series.as_flattened().iter().map(|value| value.to_bits()))
    });
}

fn wave(x: f64) -> f64 {
    pow(x + 1.0, x)
}

fn point(step: u32) -> f64 {
    PERIOD * f64::from(step) / f64::from(STEPS)
}

fn angle(n: u32, x: f64) -> f64 {
    2.0 * PI * f64::from(n) * x / PERIOD
}

/// The weights of the `n`th cosine and sine.
fn coefficients(n: u32) -> [f64; 2] {
    [cos, sin].map(|basis| {
        let product = |x| wave(x) * basis(angle(n, x));
        let inner: f64 = (1..STEPS).map(point).map(product).sum();
        (inner + (product(0.0) + product(PERIOD)) / 2.0) * 2.0 / f64::from(STEPS)
    })
}
