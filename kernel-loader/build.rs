//! Keeps the time of the build and the path of its symbols out of the file.

fn main() {
    println!("cargo::rustc-link-arg-bins=/TIMESTAMP:0");
    println!("cargo::rustc-link-arg-bins=/DEBUG:NONE");
}
