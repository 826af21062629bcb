//! Finding GPUs, and the few driver operations that the backend needs: allocate, copy, launch.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUfunction_attribute, CUresult};
use cudarc::driver::{
    CudaContext, CudaModule, CudaSlice, CudaStream, DevicePtr, DeviceRepr, DriverError, LaunchConfig, PushKernelArg,
    result,
};
use cudarc::nvrtc::Ptx;
use rayon::prelude::*;

use super::library;
use crate::error::{Error, Result};
use crate::num::Pointer;

const PTX: &str = include_str!(concat!(env!("OUT_DIR"), "/kernels.ptx"));
/// What that PTX was compiled for.
const OLDEST_DRIVER: i32 = 12000;
const OLDEST_CAPABILITY: (i32, i32) = (7, 5);

/// The runs' tables go to and from a device in parts of this size, so the host never holds those of a whole batch.
const TRANSFER_BYTES: u64 = 4 << 20;

fn explain(error: DriverError) -> String {
    if error.0 == CUresult::CUDA_ERROR_STUB_LIBRARY {
        return "the only NVIDIA driver on the library path is a CUDA toolkit's stub".into();
    }
    let text = error.error_string().map(|text| text.to_string_lossy().into_owned());
    format!("{} ({:?})", text.unwrap_or_else(|_| "unknown error".into()), error.0)
}

/// The shape of a launch with at least so many `threads`, each on its own.
pub(super) fn thread_for_each(threads: usize) -> LaunchConfig {
    LaunchConfig { grid_dim: (threads.div_ceil(256) as u32, 1, 1), block_dim: (256, 1, 1), shared_mem_bytes: 0 }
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
        if !library::is_present() {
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
    pub multiprocessors: usize,
    /// The host memory that a transfer may take, unless a single run needs more.
    pub transfer_bytes: u64,
    stream: Arc<CudaStream>,
    module: Arc<CudaModule>,
}

/// An array on a device.
pub(super) struct Array<X> {
    bytes: CudaSlice<u8>,
    pub pointer: Pointer<X>,
}

impl<X> Drop for Array<X> {
    fn drop(&mut self) {
        // cudarc frees on the default stream of whichever context is current. That can be another GPU's, if this thread
        // took over some of its work from rayon. A GPU that has failed cannot be bound, and its memory is lost anyway.
        _ = self.bytes.context().bind_to_thread();
    }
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
        let attribute = |which| context.attribute(which).map(|value| value as usize).map_err(failed);
        let memory = memory.map_or(free, |memory| memory.min(free));
        Ok(Self {
            gpu: gpu.clone(),
            memory,
            shared_memory: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
            multiprocessors: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            transfer_bytes: TRANSFER_BYTES.min(memory / 8),
            stream: context.default_stream(),
            module,
        })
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

    pub fn clear<X>(&self, array: &mut Array<X>) -> Result<()> {
        self.stream.memset_zeros(&mut array.bytes).map_err(|error| self.failed(error))
    }

    pub fn upload<X: Pod>(&self, items: &[X]) -> Result<Array<X>> {
        let mut array = self.zeros(items.len())?;
        self.write(items, &mut array, 0).map(|()| array)
    }

    /// Overwrites `array` from its item `first` on.
    pub fn write<X: Pod>(&self, items: &[X], array: &mut Array<X>, first: usize) -> Result<()> {
        let bytes: &[u8] = bytemuck::cast_slice(items);
        let copied = self.stream.memcpy_htod(bytes, &mut array.bytes.slice_mut(first * size_of::<X>()..));
        copied.map_err(|error| self.failed(error)).and_then(|()| self.wait())
    }

    /// These `items` of `array`, once all launches have finished.
    pub fn download<X: Pod>(&self, array: &Array<X>, items: Range<usize>) -> Result<Vec<X>> {
        let from = array.bytes.slice(items.start * size_of::<X>()..items.end * size_of::<X>());
        let mut to = vec![X::zeroed(); items.len()];
        let copied = self.stream.memcpy_dtoh(&from, bytemuck::cast_slice_mut::<X, u8>(&mut to));
        copied.map_err(|error| self.failed(error)).and_then(|()| self.wait()).map(|()| to)
    }

    /// Waits for all launches and copies, and reports any that failed.
    pub fn wait(&self) -> Result<()> {
        self.stream.synchronize().map_err(|error| self.failed(error))
    }

    /// Cuts so many `runs`, with `len` items each, into parts that one transfer can take.
    pub fn parts<X>(&self, runs: usize, len: usize) -> impl Iterator<Item = Range<usize>> + use<X> {
        let size = (self.transfer_bytes as usize / (len * size_of::<X>()).max(1)).max(1);
        (0..runs).step_by(size).map(move |first| first..runs.min(first + size))
    }

    /// Uploads `len` items for each of so many `runs`. Also returns what `fill(run, its items)` did.
    pub fn upload_each<X: Pod + Send, Made: Send>(
        &self,
        (runs, len): (usize, usize),
        fill: impl Fn(usize, &mut [X]) -> Made + Sync,
    ) -> Result<(Array<X>, Vec<Made>)> {
        let (mut array, mut made) = (self.zeros(runs * len)?, Vec::with_capacity(runs));
        for part in self.parts::<X>(runs, len) {
            let mut items = vec![X::zeroed(); part.len() * len];
            made.par_extend(
                part.clone().into_par_iter().zip(items.par_chunks_mut(len)).map(|(run, own)| fill(run, own)),
            );
            self.write(&items, &mut array, part.start * len)?;
        }
        Ok((array, made))
    }

    /// Maps each of the `runs` and its `len` items through `take`. `fetch` brings the items of a range of runs.
    pub fn download_each<X: Sync, Run: Send, Made: Send>(
        &self,
        (runs, len): (Vec<Run>, usize),
        fetch: impl Fn(Range<usize>) -> Result<Vec<X>>,
        take: impl Fn(usize, Run, &[X]) -> Made + Sync,
    ) -> Result<Vec<Made>> {
        let (mut made, mut runs) = (Vec::with_capacity(runs.len()), runs.into_iter());
        for part in self.parts::<X>(runs.len(), len) {
            let (items, own) = (fetch(part.clone())?, runs.by_ref().take(part.len()).collect::<Vec<_>>());
            let each = part.into_par_iter().zip(own).zip(items.par_chunks(len));
            made.par_extend(each.map(|((index, run), items)| take(index, run, items)));
        }
        Ok(made)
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
