//! Lets the programs that use this crate find its linker script.

fn main() {
    println!("cargo::rustc-link-search={}", env!("CARGO_MANIFEST_DIR"));
    println!("cargo::rerun-if-changed=compartment.ld");
}
