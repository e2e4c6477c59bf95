//! Prints `include/nestedsgx_abi.h`.

fn main() {
    print!("{}", nestedsgx_abi::Header);
}
