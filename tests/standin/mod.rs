//! Builds the stand-in CUDA driver, and puts it in the way of a command.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

fn compiler() -> Command {
    Command::new(std::env::var_os("CXX").unwrap_or("c++".into()))
}

/// The runtime of AddressSanitizer, which not every compiler comes with. CI insists on it.
static ASAN: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let found = compiler().arg("-print-file-name=libasan.so").output().expect("the tests need a C++ compiler");
    let is_gcc =
        compiler().arg("--version").output().is_ok_and(|said| !String::from_utf8_lossy(&said.stdout).contains("clang"));
    let path =
        Some(PathBuf::from(String::from_utf8_lossy(&found.stdout).trim())).filter(|path| is_gcc && path.exists());
    assert!(path.is_some() || std::env::var_os("CI").is_none(), "CI runs the kernels under GCC's sanitizers");
    path
});

static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    // The PTX starts with the hash of the kernels' source.
    let mut sources = DefaultHasher::new();
    (include_str!("driver.cpp"), include_str!("cuda.hpp"), include_str!("../../kernels/kernels.ptx"), &*ASAN)
        .hash(&mut sources);
    let folder = Path::new(env!("OUT_DIR")).join(format!("standin-{:x}", sources.finish()));
    if !folder.join("libcuda.so").exists() {
        std::fs::create_dir_all(&folder).unwrap();
        let unfinished = folder.join(std::process::id().to_string());
        let built = compiler()
            .args(["-std=c++17", "-O1", "-ffp-contract=off", "-fPIC", "-shared", "-fvisibility=hidden"])
            .args(ASAN.iter().flat_map(|_| ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]))
            .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/standin/driver.cpp"))
            .arg("-o")
            .arg(&unfinished)
            .output()
            .unwrap();
        assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
        std::fs::rename(unfinished, folder.join("libcuda.so")).unwrap();
    }
    folder
});

/// Makes `command` load the stand-in as its driver.
pub fn use_in(command: &mut Command) -> &mut Command {
    command
        .env("LD_LIBRARY_PATH", &*FOLDER)
        .env("ASAN_OPTIONS", "detect_leaks=0")
        .envs(ASAN.iter().map(|path| ("LD_PRELOAD", path)))
}
