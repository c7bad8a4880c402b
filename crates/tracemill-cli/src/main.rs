//! The `tracemill` command.

fn main() -> std::process::ExitCode {
    tracemill_cli::run(std::env::args_os().collect()).into()
}
