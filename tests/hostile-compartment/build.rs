//! Links with the script of `compartment`.

fn main() {
    println!("cargo::rustc-link-arg-bins=-Tcompartment.ld");
}
