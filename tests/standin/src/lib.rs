//! A stand-in for NVIDIA's `libcuda.so.1`. It executes the PTX that it is given on the CPU, one warp at a time, checks
//! every access to memory, and counts. `scripts/on-ptx` puts it in the way of a command, and `docs/standin.md` is its manual.

pub mod counts;
mod driver;
mod machine;
mod ptx;
mod settings;
