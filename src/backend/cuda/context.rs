//! What a process keeps of a GPU for good: its context, the kernels that it has loaded, and their timings.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use cudarc::driver::sys::{CUdevice_attribute as Attribute, CUfunction_attribute, CUmemPool_attribute, CUmemoryPool};
use cudarc::driver::{CudaContext, CudaFunction, DriverError, result};
use cudarc::nvrtc::Ptx;

use super::gpu::{Gpu, driver_version, explain};
use super::ptx::Variant;
use super::tuning::Tuner;
use crate::parallel::locked;

/// What the kernels' PTX was compiled for.
const OLDEST_CAPABILITY: (i32, i32) = (7, 5);

pub(super) struct Context {
    pub gpu: Gpu,
    pub cuda: Arc<CudaContext>,
    /// The most shared memory that a block can have.
    pub shared_memory: usize,
    pub multiprocessors: usize,
    pub tuner: Tuner,
    kernels: Mutex<HashMap<Variant, CudaFunction>>,
}

impl Context {
    pub fn of(gpu: &Gpu) -> Result<Arc<Self>, String> {
        static OPEN: Mutex<BTreeMap<usize, Arc<Context>>> = Mutex::new(BTreeMap::new());
        if let Some(context) = locked(&OPEN).get(&gpu.number) {
            return Ok(context.clone());
        }
        let context = Self::open(gpu)?.into();
        Ok(locked(&OPEN).entry(gpu.number).or_insert(context).clone())
    }

    fn open(gpu: &Gpu) -> Result<Self, String> {
        if gpu.capability < OLDEST_CAPABILITY {
            let (major, minor) = gpu.capability;
            return Err(format!("{gpu} has compute capability {major}.{minor}, and the kernels need 7.5 or later"));
        }
        let failed = |error| format!("{gpu} cannot be opened: {}", explain(error));
        let cuda = CudaContext::new(gpu.number).map_err(failed)?;
        // SAFETY: an array is only ever used on the stream that made it, so there is nothing for events to order.
        unsafe { cuda.disable_event_tracking() };
        let attribute = |which| cuda.attribute(which).map(|value| value as usize).map_err(failed);
        let context = Self {
            gpu: gpu.clone(),
            shared_memory: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
            multiprocessors: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            tuner: Tuner::of(format!("{}, CUDA {}", gpu.name, driver_version()?)),
            kernels: Mutex::default(),
            cuda,
        };
        context.keep_freed_memory().map_err(failed)?;
        // The smallest kernel shows whether the driver takes any.
        let rejected = |error| format!("the driver rejected the kernels' PTX for {gpu}: {}", explain(error));
        context.kernel(&"gather".into()).map_err(rejected)?;
        Ok(context)
    }

    /// The driver compiles it the first time, unless it has done so for an earlier process.
    pub fn kernel(&self, variant: &Variant) -> Result<CudaFunction, DriverError> {
        if let Some(kernel) = locked(&self.kernels).get(variant) {
            return Ok(kernel.clone());
        }
        static COMPILING: Mutex<()> = Mutex::new(());
        // Other streams want the same kernel at about the same time. They wait for it, and then find it.
        let _compiling = locked(&COMPILING);
        if let Some(kernel) = locked(&self.kernels).get(variant) {
            return Ok(kernel.clone());
        }
        let kernel = self.cuda.load_module(Ptx::from_src(variant.ptx()))?.load_function(&variant.kernel)?;
        // Past 48 KiB, a kernel has to ask for its shared memory.
        let room = self.shared_memory as i32 - kernel.shared_size_bytes()?;
        kernel.set_attribute(CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, room.max(0))?;
        Ok(locked(&self.kernels).entry(variant.clone()).or_insert(kernel).clone())
    }

    fn pool(&self) -> Result<Option<CUmemoryPool>, DriverError> {
        // SAFETY: the device is that of a live context.
        self.cuda.has_async_alloc().then(|| unsafe { result::device::get_mem_pool(self.cuda.cu_device()) }).transpose()
    }

    /// The driver would otherwise give freed memory back at each wait, and map it again for the next batch.
    fn keep_freed_memory(&self) -> Result<(), DriverError> {
        let (threshold, mut all) = (CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, u64::MAX);
        // SAFETY: this attribute is a 64-bit number.
        self.pool()?
            .map_or(Ok(()), |pool| unsafe { result::mem_pool::set_attribute(pool, threshold, (&raw mut all).cast()) })
    }

    /// Lets other programs have the memory that has been freed.
    pub fn give_back_memory(&self) -> Result<(), DriverError> {
        // SAFETY: the pool came from the driver, which leaves alone what is still in use.
        self.pool()?.map_or(Ok(()), |pool| unsafe { result::mem_pool::trim_to(pool, 0) })
    }
}
