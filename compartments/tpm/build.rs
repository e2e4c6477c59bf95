//! Links with the static libraries in the folder that `make` names.

fn main() {
    let link = |argument: &str| println!("cargo::rustc-link-arg-bins={argument}");
    link("-Tcompartment.ld");
    link(concat!("-T", env!("CARGO_MANIFEST_DIR"), "/glibc.ld"));
    println!("cargo::rerun-if-changed=glibc.ld");
    link("--wrap=OPENSSL_ia32_cpuid");
    println!("cargo::rerun-if-env-changed=TPM_LIBRARIES");
    if let Ok(folder) = std::env::var("TPM_LIBRARIES") {
        for name in ["libtpms.a", "libcrypto.a", "libc.a"] {
            println!("cargo::rerun-if-changed={folder}/{name}");
            link(&format!("{folder}/{name}"));
        }
    }
}
