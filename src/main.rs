//! The `risksweep` command.

/// A fifth faster on short sweeps, whose rows are made on one thread and dropped on another.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    risksweep::cli::main(std::env::args_os()).into()
}
