//! Finding GPUs.

use std::fmt;

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use cudarc::driver::{CudaContext, DriverError, result};

use super::library;

/// The version of CUDA that the kernels' PTX was compiled with.
const OLDEST_DRIVER: i32 = 12000;

pub(super) fn explain(error: DriverError) -> String {
    if error.0 == CUresult::CUDA_ERROR_STUB_LIBRARY {
        return "the only NVIDIA driver on the library path is a CUDA toolkit's stub".into();
    }
    let text = error.error_string().map(|text| text.to_string_lossy().into_owned());
    format!("{} ({:?})", text.unwrap_or_else(|_| "unknown error".into()), error.0)
}

pub(super) fn driver_version() -> Result<i32, String> {
    if !library::is_present() {
        return Err("no NVIDIA driver was found".into());
    }
    let mut version = 0;
    // SAFETY: the library is there, and the call only writes to `version`.
    unsafe { sys::cuDriverGetVersion(&mut version) }.result().map_err(explain)?;
    Ok(version)
}

/// An NVIDIA GPU, as the driver reports it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Gpu {
    /// Its number for `--devices`.
    pub number: usize,
    /// The driver's name for it.
    pub name: String,
    /// Its compute capability.
    pub capability: (i32, i32),
    /// Its memory in bytes.
    pub memory: u64,
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "GPU {} ({})", self.number, self.name)
    }
}

impl Gpu {
    /// At least one GPU, or the reason why there is none.
    pub fn all() -> Result<Vec<Self>, String> {
        let version = driver_version()?;
        if version < OLDEST_DRIVER {
            let (major, minor) = (version / 1000, version % 1000 / 10);
            return Err(format!(
                "the NVIDIA driver supports CUDA {major}.{minor}; update it to one for CUDA 12 or later"
            ));
        }
        let count = match CudaContext::device_count() {
            Ok(0) | Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE)) => {
                return Err("the NVIDIA driver found no GPU".into());
            }
            count => count.map_err(|error| format!("the NVIDIA driver did not start: {}", explain(error)))?,
        };
        (0..count).map(|number| Self::describe(number).map_err(explain)).collect()
    }

    fn describe(number: i32) -> Result<Self, DriverError> {
        let device = result::device::get(number)?;
        // SAFETY: `device` came from the driver just above.
        unsafe {
            let major = result::device::get_attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
            let minor = result::device::get_attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
            let (name, memory) = (result::device::get_name(device)?, result::device::total_mem(device)? as u64);
            Ok(Self { number: number as usize, name, capability: (major, minor), memory })
        }
    }
}
