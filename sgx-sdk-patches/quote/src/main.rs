//! The `nestedsgx-quote` command.

fn main() -> std::process::ExitCode {
    nestedsgx_quote::main()
}
