//! Makes cudarc load the real driver.
//!
//! cudarc asks for `libcuda.so` before `libcuda.so.1`, and takes no path. But only the second is sure to be the driver.
//! The first is for linkers, and a CUDA toolkit has a stub of that name, in a folder that clusters and containers often
//! leave on `LD_LIBRARY_PATH`.
//!
//! Cargo.toml asks cudarc for `cuda-13040`, since with an older feature an error code that its enum lacks kills the
//! process. With that one, `elapsed_ms` and `new_non_primary` call symbols that CUDA 12 drivers lack, so avoid them.

use std::sync::LazyLock;

pub(super) fn is_present() -> bool {
    static IS_PRESENT: LazyLock<bool> = LazyLock::new(|| {
        // If that fails, cudarc finds what it would have found anyway, and a stub then says what it is.
        #[cfg(target_os = "linux")]
        let _ = prefer_the_driver();
        // SAFETY: this only tries to load the library. Without the check, cudarc panics if it is missing.
        unsafe { cudarc::driver::sys::is_culib_present() }
    });
    *IS_PRESENT
}

/// The loader answers a name with a library that is already loaded under it, before it searches any folder. So where
/// `libcuda.so` is not the driver, this loads an empty library of that name which depends on `libcuda.so.1`. Symbols
/// that are looked up in it are then found in the driver.
#[cfg(target_os = "linux")]
fn prefer_the_driver() -> Result<(), Box<dyn std::error::Error>> {
    use std::io::Write;
    use std::os::fd::AsRawFd;

    use libloading::Library;
    use rustix::fs::{MemfdFlags, memfd_create};

    // SAFETY: these are the libraries that cudarc would load, and one that has no code.
    let open = |name: &str| unsafe { Library::new(name) };
    // SAFETY: the symbol is only compared, and never called.
    let entry =
        |library: &Library| unsafe { library.get::<extern "C" fn()>("cuInit").map(|symbol| *symbol as usize).ok() };
    // The driver comes first, since a stub gives its own name as `libcuda.so.1` too.
    let driver = open("libcuda.so.1")?;
    let is_hidden = open("libcuda.so").is_ok_and(|found| entry(&found) != entry(&driver));
    // Both stay loaded for good.
    std::mem::forget(driver);
    if is_hidden {
        let mut file = std::fs::File::from(memfd_create("libcuda.so", MemfdFlags::CLOEXEC)?);
        file.write_all(include_bytes!(concat!(env!("OUT_DIR"), "/driver-alias.so")))?;
        // The loader knows it by this path, which so must not come to mean another file.
        std::mem::forget((open(&format!("/proc/self/fd/{}", file.as_raw_fd()))?, file));
    }
    Ok(())
}
