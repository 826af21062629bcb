//! Finding GPUs, and the few driver operations that the backend needs: allocate, copy, launch.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::Pod;
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUfunction_attribute, CUresult};
use cudarc::driver::{
    CudaContext, CudaModule, CudaSlice, CudaStream, DevicePtr, DeviceRepr, DriverError, LaunchConfig, PushKernelArg,
    result,
};
use cudarc::nvrtc::Ptx;

use crate::error::{Error, Result};
use crate::num::Pointer;

const PTX: &str = include_str!(concat!(env!("OUT_DIR"), "/kernels.ptx"));
/// What that PTX was compiled for.
const OLDEST_DRIVER: i32 = 12000;
const OLDEST_CAPABILITY: (i32, i32) = (7, 5);

fn explain(error: DriverError) -> String {
    let text = error.error_string().map(|text| text.to_string_lossy().into_owned());
    format!("{} ({:?})", text.unwrap_or_else(|_| "unknown error".into()), error.0)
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
    pub fn all() -> std::result::Result<Vec<Self>, String> {
        // SAFETY: this only tries to load the driver's library. Without the check, cudarc panics if it is missing.
        if !unsafe { sys::is_culib_present() } {
            return Err("no NVIDIA driver was found".into());
        }
        let mut version = 0;
        // SAFETY: the library is there, and the call only writes to `version`.
        unsafe { sys::cuDriverGetVersion(&mut version) }.result().map_err(explain)?;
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

    fn describe(number: i32) -> std::result::Result<Self, DriverError> {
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

/// A GPU with the kernels loaded.
pub(super) struct Device {
    pub gpu: Gpu,
    /// The bytes that a batch may take.
    pub memory: u64,
    /// The most shared memory that a block can have.
    pub shared_memory: usize,
    stream: Arc<CudaStream>,
    module: Arc<CudaModule>,
}

/// An array on a device.
pub(super) struct Array<X> {
    bytes: CudaSlice<u8>,
    pub pointer: Pointer<X>,
}

/// A kernel's one argument.
#[repr(transparent)]
struct Argument<A>(A);

// SAFETY: `A` is plain data, and the kernel's declaration of it is generated from its own.
unsafe impl<A: Pod> DeviceRepr for Argument<A> {}

impl Device {
    pub fn open(gpu: &Gpu, memory: Option<u64>) -> std::result::Result<Self, String> {
        if gpu.capability < OLDEST_CAPABILITY {
            let (major, minor) = gpu.capability;
            return Err(format!("{gpu} has compute capability {major}.{minor}, and the kernels need 7.5 or later"));
        }
        let failed = |error| format!("{gpu} cannot be opened: {}", explain(error));
        let context = CudaContext::new(gpu.number).map_err(failed)?;
        // SAFETY: each device has one stream, so there is nothing for events to order.
        unsafe { context.disable_event_tracking() };
        let module = context.load_module(Ptx::from_src(PTX));
        let module =
            module.map_err(|error| format!("the driver rejected the kernels' PTX for {gpu}: {}", explain(error)))?;
        let free = context.mem_get_info().map_err(failed)?.0 as u64 / 4 * 3;
        let shared =
            context.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN).map_err(failed)?;
        let memory = memory.map_or(free, |memory| memory.min(free));
        Ok(Self { gpu: gpu.clone(), memory, shared_memory: shared as usize, stream: context.default_stream(), module })
    }

    fn failed(&self, error: DriverError) -> Error {
        Error::Backend(match error.0 {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => format!("{} ran out of memory; set a smaller --memory", self.gpu),
            _ => format!("{} failed: {}; use --backend cpu to run without it", self.gpu, explain(error)),
        })
    }

    pub fn zeros<X: Pod>(&self, len: usize) -> Result<Array<X>> {
        // The driver refuses to allocate nothing.
        let bytes = self.stream.alloc_zeros::<u8>((len * size_of::<X>()).max(1)).map_err(|error| self.failed(error))?;
        let pointer = Pointer(bytes.device_ptr(&self.stream).0, PhantomData);
        Ok(Array { bytes, pointer })
    }

    pub fn upload<X: Pod>(&self, items: &[X]) -> Result<Array<X>> {
        let mut array = self.zeros(items.len())?;
        self.write(items, &mut array).map(|()| array)
    }

    /// Overwrites the front of `array`.
    pub fn write<X: Pod>(&self, items: &[X], array: &mut Array<X>) -> Result<()> {
        let bytes: &[u8] = bytemuck::cast_slice(items);
        let copied = self.stream.memcpy_htod(bytes, &mut array.bytes).and_then(|()| self.stream.synchronize());
        copied.map_err(|error| self.failed(error))
    }

    /// The first `len` items of `array`, once all launches have finished.
    pub fn download<X: Pod>(&self, array: &Array<X>, len: usize) -> Result<Vec<X>> {
        let mut items = vec![X::zeroed(); len];
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut items);
        let copied = self.stream.memcpy_dtoh(&array.bytes.slice(..bytes.len()), bytes);
        copied.and_then(|()| self.stream.synchronize()).map(|()| items).map_err(|error| self.failed(error))
    }

    /// # Safety
    ///
    /// `kernel` has to take an `A`, whose pointers lead to live arrays as long as it expects for `shape`.
    pub unsafe fn launch<A: Pod>(&self, kernel: &str, shape: LaunchConfig, argument: A) -> Result<()> {
        let launch = || {
            let function = self.module.load_function(kernel)?;
            if shape.shared_mem_bytes > 0 {
                // Past 48 KiB, a kernel has to ask for its shared memory.
                let limit = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
                function.set_attribute(limit, shape.shared_mem_bytes as i32)?;
            }
            // SAFETY: the caller vouches for the argument.
            unsafe { self.stream.launch_builder(&function).arg(&Argument(argument)).launch(shape) }
        };
        launch().map(drop).map_err(|error| self.failed(error))
    }
}
