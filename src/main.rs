//! The `risksweep` command.

/// A fifth faster on short sweeps, whose rows are made on one thread and dropped on another.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let code = risksweep::cli::main(std::env::args_os());
    // An ordinary exit would shut a GPU's driver down, which is slow, and unsafe while a thread is still starting it.
    signal_hook::low_level::exit(code.into())
}
