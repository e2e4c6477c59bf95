//! Links the emulator as a ROM.

fn main() {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/rom.ld");
    println!("cargo::rustc-link-arg-bins=-T{script}");
    println!("cargo::rerun-if-changed={script}");
}
