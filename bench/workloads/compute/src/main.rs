//! Compute kernels of the kinds in NBench. Each makes its input outside the measured region, and
//! checks its result there by other means than it was computed with.

mod bitfield;
mod fourier;
mod huffman;
mod lu;
mod sort;

fn main() {
    frame::measure_empty();
    sort::numbers();
    sort::strings();
    bitfield::run();
    fourier::run();
    huffman::run();
    lu::run();
}
