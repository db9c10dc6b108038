//! `cachectl`: inspects and invalidates the caches of a fleet.

fn main() -> std::process::ExitCode {
    cache_cli::main()
}
