//! Links with the script of `svsm-machine`.

fn main() {
    println!("cargo::rustc-link-arg-bins=-Tvmpl0.ld");
}
