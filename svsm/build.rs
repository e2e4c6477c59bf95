//! Links with the script of `svsm-machine`, and with the object of `svsm-simd` that `make` names.

fn main() {
    println!("cargo::rustc-link-arg-bins=-Tvmpl0.ld");
    println!("cargo::rerun-if-env-changed=SVSM_SIMD_OBJECT");
    if let Ok(object) = std::env::var("SVSM_SIMD_OBJECT") {
        println!("cargo::rerun-if-changed={object}");
        println!("cargo::rustc-link-arg-bins={object}");
    }
}
