//! The functions of the CUDA driver API that the host code calls, as NVIDIA documents them.
//!
//! The work of every stream is done at once. As on a GPU, a kernel's fault is not reported by its launch, but
//! by every later call.

#![allow(clippy::undocumented_unsafe_blocks, reason = "the API's callers vouch for each pointer, as its manual says")]

use std::cell::Cell;
use std::collections::HashMap;
use std::ffi::{CStr, c_char, c_void};
use std::io::Write;
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use crate::counts::Usage;
use crate::machine::{Launch, Machine};
use crate::ptx::{Kernel, Module, Space};
use crate::settings::Settings;

/// The values of `CUresult`.
#[derive(Clone, Copy)]
enum Error {
    InvalidValue = 1,
    OutOfMemory = 2,
    NoDevice = 100,
    InvalidContext = 201,
    InvalidPtx = 218,
    NotFound = 500,
    LaunchFailed = 719,
    NotSupported = 801,
}

type Result<T = ()> = std::result::Result<T, Error>;

/// Lower handles stand for the default streams.
const FIRST_STREAM: usize = 16;
const NAME: &CStr = c"stand-in for tests, not a GPU";
/// The shared memory that a kernel can have without asking.
const DEFAULT_SHARED: u64 = 48 << 10;

#[derive(Clone, Default)]
struct Device {
    allocated: u64,
    /// What the stream-ordered allocator has freed. It can use that again, but gives it back only at a synchronisation.
    pooled: u64,
    has_failed: bool,
}

struct LoadedModule {
    module: Module,
    functions: HashMap<String, Box<Function>>,
}

struct Function {
    kernel: Kernel,
    most_dynamic_shared: u64,
}

impl Function {
    fn static_shared(kernel: &Kernel) -> u64 {
        let shared = kernel.variables.iter().filter(|variable| variable.space == Space::Shared);
        shared.filter_map(|variable| variable.bytes).sum::<usize>() as u64
    }
}

struct Driver {
    settings: Settings,
    devices: Vec<Device>,
    machine: Machine,
    launches: u64,
    usage: Usage,
}

static DRIVER: LazyLock<Mutex<Driver>> = LazyLock::new(|| {
    let settings = Settings::from_environment();
    let devices = vec![Device::default(); settings.devices as usize];
    Mutex::new(Driver { settings, devices, machine: Machine::default(), launches: 0, usage: Usage::default() })
});

thread_local! {
    /// The handle of this thread's context, which is its device's number plus 1, or 0.
    static CONTEXT: Cell<usize> = const { Cell::new(0) };
}

fn thread_seconds() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

fn require(holds: bool, otherwise: Error) -> Result {
    if holds { Ok(()) } else { Err(otherwise) }
}

fn complain(error: Error, cause: &str) -> Error {
    eprintln!("stand-in driver: {cause}");
    error
}

impl Driver {
    /// The device of this thread's context.
    fn device(&self) -> Result<usize> {
        let device = CONTEXT.get().checked_sub(1).ok_or(Error::InvalidContext)?;
        require(!self.devices[device].has_failed, Error::LaunchFailed).map(|()| device)
    }

    fn allocate(&mut self, bytes: usize, from_pool: bool) -> Result<u64> {
        let number = self.device()?;
        let (device, wanted) = (&mut self.devices[number], bytes as u64);
        let pooled = if from_pool { device.pooled.saturating_sub(wanted) } else { device.pooled };
        require(device.allocated + wanted + pooled <= self.settings.memory, Error::OutOfMemory)?;
        (device.allocated, device.pooled) = (device.allocated + wanted, pooled);
        Ok(self.machine.heap.allocate(number, bytes))
    }

    /// The default stream is that of the thread's context, so that has to be the one that the memory belongs to.
    /// cudarc frees in `drop` and reports no error there, which is why this one ends the process.
    fn free(&mut self, address: u64, into_pool: bool) {
        let number = CONTEXT.get().wrapping_sub(1);
        let bytes = self.machine.heap.free(number, address).expect("memory is freed once, in its own context") as u64;
        self.devices[number].allocated -= bytes;
        self.devices[number].pooled += if into_pool { bytes } else { 0 };
    }

    fn slice(&mut self, address: u64, bytes: usize) -> Result<&mut [u8]> {
        let device = self.device()?;
        self.machine.heap.slice(device, address, bytes).ok_or(Error::InvalidValue)
    }

    fn launch(&mut self, launch: &Launch) {
        self.launches += 1;
        std::thread::sleep(Duration::from_millis(self.settings.launch_delay));
        let outcome = match self.launches < self.settings.failing_launch {
            true => self.machine.run(launch, &self.settings),
            false => Err("this launch fails, as STANDIN_FAILING_LAUNCH asks".into()),
        };
        match outcome {
            Ok(counts) => self.usage.kernels.entry(launch.kernel.name.clone()).or_default().add(&counts),
            Err(fault) => {
                complain(Error::LaunchFailed, &fault);
                self.devices[launch.device].has_failed = true;
            }
        }
    }

    /// Appends the usage so far to the log, in one write, since other processes may be doing the same.
    fn log(&mut self) {
        let Some(path) = &self.settings.log else { return };
        let line = serde_json::to_string(&std::mem::take(&mut self.usage)).expect("counts are numbers") + "\n";
        let file = std::fs::File::options().append(true).open(path);
        file.and_then(|mut file| file.write_all(line.as_bytes())).expect("the log can be written");
    }
}

/// Exports each function. Its body sees the driver as `$driver`, and may return early with an [`Error`].
macro_rules! api {
    ($driver:ident; $(fn $name:ident($($parameter:tt: $type:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused, reason = "the signatures are the API's, and not every body needs all that it is given")]
        unsafe extern "C" fn $name($($parameter: $type),*) -> u32 {
            let (began, $driver) = (thread_seconds(), &mut *DRIVER.lock().expect("a panic here ends the process"));
            let mut call = || -> Result {
                unsafe { $body };
                Ok(())
            };
            let code = call().map_or_else(|error| error as u32, |()| 0);
            $driver.usage.driver_seconds += thread_seconds() - began;
            code
        }
    )*};
}

type Stream = *mut c_void;

api! {
    driver;

    fn cuInit(flags: u32) {
        std::thread::sleep(Duration::from_millis(std::mem::take(&mut driver.settings.start_delay)));
        require(!driver.devices.is_empty(), Error::NoDevice)?
    }
    fn cuDriverGetVersion(version: *mut i32) { *version = driver.settings.version as i32 }
    fn cuGetErrorString(error: u32, text: *mut *const c_char) { *text = c"the stand-in driver refused".as_ptr() }

    fn cuDeviceGetCount(count: *mut i32) { *count = driver.devices.len() as i32 }
    fn cuDeviceGet(device: *mut i32, number: i32) { *device = number }
    fn cuDeviceGetName(name: *mut c_char, room: i32, device: i32) {
        require(NAME.count_bytes() < room as usize, Error::InvalidValue)?;
        name.copy_from(NAME.as_ptr(), NAME.count_bytes() + 1)
    }
    fn cuDeviceTotalMem_v2(bytes: *mut u64, device: i32) { *bytes = driver.settings.memory }
    fn cuDeviceGetAttribute(value: *mut i32, attribute: u32, device: i32) {
        let Settings { multiprocessors, major, shared, pools, .. } = driver.settings;
        // The numbers of `CUdevice_attribute`. 76 is the minor number of the compute capability.
        let known = [(16, multiprocessors), (75, major), (76, 0), (97, shared), (115, pools.into())];
        *value = known.iter().find(|known| known.0 == attribute).ok_or(Error::NotSupported)?.1 as i32
    }

    fn cuDevicePrimaryCtxRetain(context: *mut usize, device: i32) { *context = device as usize + 1 }
    fn cuDevicePrimaryCtxRelease_v2(device: i32) { driver.log() }
    fn cuCtxGetCurrent(context: *mut usize) { *context = CONTEXT.get() }
    fn cuCtxSetCurrent(context: usize) { CONTEXT.set(context) }
    fn cuStreamCreate(stream: *mut usize, flags: u32) { *stream = FIRST_STREAM + driver.device()? }
    fn cuStreamDestroy_v2(stream: Stream) {}
    fn cuEventCreate(event: *mut usize, flags: u32) { *event = 1 }
    fn cuEventRecord(event: usize, stream: Stream) { driver.device()? }
    fn cuEventSynchronize(event: usize) { driver.device()? }
    fn cuEventDestroy_v2(event: usize) {}
    fn cuStreamSynchronize(stream: Stream) {
        driver.log();
        let device = driver.device()?;
        driver.devices[device].pooled = 0
    }

    fn cuMemGetInfo_v2(free: *mut u64, total: *mut u64) {
        let device = &driver.devices[driver.device()?];
        (*free, *total) = (driver.settings.memory - device.allocated - device.pooled, driver.settings.memory)
    }
    fn cuMemAlloc_v2(address: *mut u64, bytes: usize) {
        require(bytes > 0, Error::InvalidValue)?;
        *address = driver.allocate(bytes, false)?
    }
    fn cuMemAllocAsync(address: *mut u64, bytes: usize, stream: Stream) {
        require(driver.settings.pools, Error::NotSupported)?;
        *address = driver.allocate(bytes, true)?
    }
    fn cuDeviceGetMemPool(pool: *mut usize, device: i32) { *pool = device as usize + 1 }
    fn cuMemPoolSetAttribute(pool: usize, attribute: u32, value: *const c_void) {}
    fn cuMemPoolTrimTo(pool: usize, kept: usize) { driver.devices[pool - 1].pooled = 0 }
    fn cuMemHostAlloc(address: *mut *mut c_void, bytes: usize, flags: u32) { *address = libc::malloc(bytes) }
    fn cuMemFreeHost(address: *mut c_void) { libc::free(address) }
    fn cuMemFree_v2(address: u64) { driver.free(address, false) }
    fn cuMemFreeAsync(address: u64, stream: Stream) { driver.free(address, true) }
    fn cuMemsetD8Async(to: u64, byte: u8, bytes: usize, stream: Stream) { driver.slice(to, bytes)?.fill(byte) }
    fn cuMemcpyHtoDAsync_v2(to: u64, from: *const u8, bytes: usize, stream: Stream) {
        from.copy_to(driver.slice(to, bytes)?.as_mut_ptr(), bytes);
        driver.usage.bytes_to_device += bytes as u64
    }
    fn cuMemcpyDtoHAsync_v2(to: *mut u8, from: u64, bytes: usize, stream: Stream) {
        to.copy_from(driver.slice(from, bytes)?.as_ptr(), bytes);
        driver.usage.bytes_from_device += bytes as u64
    }

    fn cuModuleLoadData(loaded: *mut *mut LoadedModule, ptx: *const c_char) {
        driver.device().and(require(!driver.settings.reject_ptx, Error::InvalidPtx))?;
        let mut ptx = CStr::from_ptr(ptx).to_string_lossy();
        if let Some((old, new)) = &driver.settings.replace {
            ptx = ptx.replace(old, new).into();
        }
        let module = Module::parse(&ptx).map_err(|cause| complain(Error::InvalidPtx, &cause))?;
        *loaded = Box::into_raw(Box::new(LoadedModule { module, functions: HashMap::new() }))
    }
    fn cuModuleUnload(loaded: *mut LoadedModule) { drop(Box::from_raw(loaded)) }
    fn cuModuleGetFunction(function: *mut *mut Function, loaded: *mut LoadedModule, name: *const c_char) {
        let (LoadedModule { module, functions }, name) = (&mut *loaded, CStr::from_ptr(name).to_string_lossy());
        if !functions.contains_key(&*name) {
            let kernel = module.link(&name).ok_or(Error::NotFound)?.map_err(|cause| complain(Error::InvalidPtx, &cause))?;
            let most_dynamic_shared = DEFAULT_SHARED.saturating_sub(Function::static_shared(&kernel));
            functions.insert(name.to_string(), Box::new(Function { kernel, most_dynamic_shared }));
        }
        *function = &raw mut **functions.get_mut(&*name).ok_or(Error::NotFound)?
    }
    fn cuFuncGetAttribute(value: *mut i32, attribute: u32, function: *const Function) {
        // 1 is the static shared memory.
        require(attribute == 1, Error::NotSupported)?;
        *value = Function::static_shared(&(*function).kernel) as i32
    }
    fn cuFuncSetAttribute(function: *mut Function, attribute: u32, bytes: i32) {
        // 8 is the most dynamic shared memory.
        let in_all = bytes as u64 + Function::static_shared(&(*function).kernel);
        require(attribute == 8 && (bytes == 0 || in_all <= driver.settings.shared), Error::InvalidValue)?;
        (*function).most_dynamic_shared = bytes as u64
    }
    fn cuLaunchKernel(
        function: *const Function, blocks_x: u32, blocks_y: u32, blocks_z: u32, x: u32, y: u32, z: u32, shared: u32,
        stream: Stream, arguments: *const *const u8, extra: *const c_void
    ) {
        let (Function { kernel, most_dynamic_shared }, blocks) = (&*function, [blocks_x, blocks_y, blocks_z]);
        let fits = (1..=kernel.most_threads).contains(&(x * y * z)) && u64::from(shared) <= *most_dynamic_shared;
        require(fits && !blocks.contains(&0), Error::InvalidValue)?;
        let argument = std::slice::from_raw_parts(*arguments, kernel.variables[0].bytes.unwrap_or_default());
        let device = driver.device()?;
        driver.launch(&Launch { kernel, device, blocks, threads: [x, y, z], dynamic_shared: shared as usize, argument })
    }
}
