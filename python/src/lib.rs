//! `risksweep._native`: the library, for the Python code in `python/risksweep`. `_native.pyi` has its types.

mod agent;
mod analysis;
mod arrays;
mod model;
mod sweep;
mod work;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use super::agent::Agent;
    #[pymodule_export]
    use super::analysis::{Returns, calibrate, figures, frontier, report};
    #[pymodule_export]
    use super::arrays::{backup, read_table, update};
    #[pymodule_export]
    use super::model::Model;
    #[pymodule_export]
    use super::sweep::{Sweep, Tables, check, main, merge, settings, wait_for_gpus};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
