//! Embeds the checked-in PTX, after making sure that it was compiled from the kernels' present source. On Linux it
//! also links the empty library that `src/backend/cuda/library.rs` needs.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use sha2::{Digest, Sha256};

const PTX: &str = "kernels/kernels.ptx";

fn sources(folder: &Path, found: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            sources(&path, found)?;
        } else if path.extension().is_some_and(|extension| extension == "cu" || extension == "cuh") {
            found.push(path);
        }
    }
    Ok(())
}

/// Writes `driver-alias.so`, which calls itself `libcuda.so` and depends on `libcuda.so.1`.
fn link_driver_alias(out: &Path) -> io::Result<()> {
    fs::write(out.join("empty.c"), "")?;
    // The first stands for the driver, which the machine that builds need not have.
    for (file, name, needed) in
        [("driver.so", "libcuda.so.1", None), ("driver-alias.so", "libcuda.so", Some("driver.so"))]
    {
        let mut linker = cc::Build::new().debug(false).get_compiler().to_command();
        linker.args(["-shared", "-nostdlib", &format!("-Wl,-soname,{name},--no-as-needed,-z,noexecstack"), "-o"]);
        if !linker.args([file, "empty.c"].into_iter().chain(needed).map(|file| out.join(file))).status()?.success() {
            return Err(io::Error::other(format!("the C compiler could not link {file}")));
        }
    }
    Ok(())
}

fn main() -> io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    if env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        link_driver_alias(&out)?;
    }
    println!("cargo::rerun-if-changed=kernels");
    println!("cargo::rerun-if-env-changed=RISKSWEEP_RENEWING");
    let mut paths = Vec::new();
    sources(Path::new("kernels"), &mut paths)?;
    paths.sort_by_key(|path| path.to_string_lossy().replace('\\', "/"));
    let mut hash = Sha256::new();
    for path in paths {
        hash.update(fs::read_to_string(path)?.replace('\r', ""));
    }
    let hash: String = hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect();

    let ptx = fs::read_to_string(PTX)?;
    // The script that renews the PTX first needs a build of its own, to generate the headers.
    if !ptx.starts_with(&format!("// sources: {hash}")) && env::var_os("RISKSWEEP_RENEWING").is_none() {
        println!("cargo::error={PTX} was not compiled from the present kernels; run scripts/renew-kernels");
    }
    fs::write(out.join("kernels.ptx"), ptx)
}
