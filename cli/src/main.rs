//! The `nestedsgx` command.

fn main() -> std::process::ExitCode {
    nestedsgx::commands::main()
}
