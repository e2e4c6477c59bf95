//! Gives the library the name under which programs were linked to Intel's.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libsgx_dcap_ql.so.1");
}
