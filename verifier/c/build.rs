//! Gives the library its versioned name.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libnestedsgx_verify.so.1");
}
