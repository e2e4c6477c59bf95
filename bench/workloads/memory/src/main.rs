//! Memory bandwidth: the four loops of STREAM, over three arrays of 4 MiB.

use std::hint::black_box;

use frame::{Random, checksum, measure};

const LENGTH: usize = (4 << 20) / size_of::<f64>();
const PASSES: usize = 50;
const SCALAR: f64 = 3.0;

fn main() {
    frame::measure_empty();
    let mut random = Random::default();
    let mut array = || Vec::from_iter((0..LENGTH).map(|_| random.fraction()));
    let (mut a, mut b, mut c) = (array(), array(), array());

    stream("copy", &mut c, &a, &b, |a, _| a);
    stream("scale", &mut b, &c, &a, |c, _| SCALAR * c);
    stream("add", &mut c, &a, &b, |a, b| a + b);
    stream("triad", &mut a, &b, &c, |b, c| b + SCALAR * c);
}

/// Measures `to[i] = element(x[i], y[i])`. The compiler drops the loads that `element` ignores.
fn stream(name: &str, to: &mut Vec<f64>, x: &[f64], y: &[f64], element: impl Fn(f64, f64) -> f64) {
    let work = |to: &mut Vec<f64>| {
        for _ in 0..PASSES {
            for ((to, x), y) in black_box(&mut *to).iter_mut().zip(x).zip(y) {
                *to = element(*x, *y);
            }
        }
    };
    measure(name, to, work, |to, ()| {
        assert!((0..LENGTH).all(|i| to[i] == element(x[i], y[i])));
        checksum(to.iter().map(|value| value.to_bits()))
    });
}
