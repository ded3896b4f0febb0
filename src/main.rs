//! The `docent` command.

fn main() -> std::process::ExitCode {
    docent::run_cli()
}
