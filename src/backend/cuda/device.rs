//! The few driver operations that the backend needs: allocate, copy, launch.

use std::marker::PhantomData;
use std::ops::{Deref, Range};
use std::sync::{Arc, Mutex};

use bytemuck::Pod;
use cudarc::driver::sys::{CUevent_flags, CUresult};
use cudarc::driver::{
    CudaFunction, CudaSlice, CudaStream, DevicePtr, DeviceRepr, DriverError, LaunchConfig, PinnedHostSlice,
    PushKernelArg,
};

use super::context::Context;
use super::gpu::explain;
use super::ptx::Variant;
use crate::error::{Error, Result};
use crate::num::{Pointer, device_struct};
use crate::parallel::{self, locked};

/// The runs' tables go to and from a device in parts of this size, so the host never holds those of a whole batch.
const TRANSFER_BYTES: u64 = 4 << 20;
/// The threads take the runs of such a part in chunks of about this size.
const CHUNK_BYTES: usize = 64 << 10;

/// The shape of a launch with at least so many `threads`, each on its own.
pub(super) fn thread_for_each(threads: usize) -> LaunchConfig {
    LaunchConfig { grid_dim: (threads.div_ceil(256) as u32, 1, 1), block_dim: (256, 1, 1), shared_mem_bytes: 0 }
}

/// A stream of a GPU, with its share of the memory. What several streams do can overlap.
pub(super) struct Device {
    context: Arc<Context>,
    /// The bytes that a batch may take.
    pub memory: u64,
    /// The host memory that a transfer may take, unless a single run needs more.
    pub transfer_bytes: u64,
    stream: Arc<CudaStream>,
    /// That memory, once it has been needed. It is pinned, so that the GPU reads and writes it directly.
    staging: Mutex<Option<PinnedHostSlice<u64>>>,
}

impl Deref for Device {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.context
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // A GPU that has failed has nothing to give back.
        _ = self.stream.synchronize().and_then(|()| self.give_back_memory());
    }
}

/// An array on a device.
pub(super) struct Array<X> {
    bytes: CudaSlice<u8>,
    pub pointer: Pointer<X>,
}

impl<X> Drop for Array<X> {
    fn drop(&mut self) {
        // cudarc frees in whichever context is current, which can be another GPU's or none. A GPU that has failed
        // cannot be bound, and its memory is lost anyway.
        _ = self.bytes.context().bind_to_thread();
    }
}

/// Keeps arrays alive for as long as a launch's argument points to them.
pub(super) struct Held<'a>(pub &'a Device, Vec<Box<dyn Send>>);

impl<'a> Held<'a> {
    pub fn on(device: &'a Device) -> Self {
        Self(device, Vec::new())
    }

    fn keep<X: Pod + Send>(&mut self, array: Array<X>) -> Pointer<X> {
        let pointer = array.pointer;
        self.1.push(Box::new(array));
        pointer
    }

    pub fn upload<X: Pod + Send>(&mut self, items: &[X]) -> Result<Pointer<X>> {
        self.0.upload(items).map(|array| self.keep(array))
    }

    pub fn zeros<X: Pod + Send>(&mut self, len: usize) -> Result<Pointer<X>> {
        self.0.zeros(len).map(|array| self.keep(array))
    }
}

/// A kernel's one argument.
#[repr(transparent)]
struct Argument<A>(A);

// SAFETY: `A` is plain data, and the kernel's declaration of it is generated from its own.
unsafe impl<A: Pod> DeviceRepr for Argument<A> {}

device_struct! {
    /// Copies so many `items`, of so many 32-bit `words` each. An item starts at its word of `firsts`, and has a number of
    /// `width` words after each `stride`.
    struct GatherLaunch {
        from: Pointer<u32>,
        to: Pointer<u32>,
        firsts: Pointer<u64>,
        items: u64,
        stride: u64,
        words: u32,
        width: u32,
    }
}

/// Some runs' items in an array: `len` for each run, from its index of `firsts` on and `stride` apart.
pub(super) struct Scattered<'a, X> {
    pub array: &'a Array<X>,
    pub firsts: Vec<usize>,
    pub len: usize,
    pub stride: usize,
}

/// Brings the items of a range of runs.
type Fetch<'a, X> = dyn Fn(Range<usize>, &mut [X]) -> Result<()> + 'a;

impl Device {
    pub fn new(context: Arc<Context>, memory: u64) -> std::result::Result<Self, DriverError> {
        let (stream, transfer_bytes) = (context.cuda.new_stream()?, TRANSFER_BYTES.min(memory / 8));
        Ok(Self { context, memory, transfer_bytes, stream, staging: Mutex::default() })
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

    /// Fills `items` from `array`'s item `first` on, once all launches have finished.
    pub fn read<X: Pod>(&self, array: &Array<X>, first: usize, items: &mut [X]) -> Result<()> {
        let from = array.bytes.slice(first * size_of::<X>()..first * size_of::<X>() + size_of_val(items));
        let copied = self.stream.memcpy_dtoh(&from, bytemuck::cast_slice_mut::<X, u8>(items));
        copied.map_err(|error| self.failed(error)).and_then(|()| self.wait())
    }

    pub fn download<X: Pod>(&self, array: &Array<X>, items: Range<usize>) -> Result<Vec<X>> {
        let mut to = vec![X::zeroed(); items.len()];
        self.read(array, items.start, &mut to).map(|()| to)
    }

    /// Copies the items of each run to `to`, one run after the other from its item `first` on.
    pub fn gather<X: Pod>(&self, from: &Scattered<X>, to: &Array<X>, first: usize) -> Result<()> {
        let width = size_of::<X>() / size_of::<u32>();
        let firsts = self.upload(&from.firsts.iter().map(|&first| (first * width) as u64).collect::<Vec<_>>())?;
        let argument = GatherLaunch {
            from: Pointer(from.array.pointer.0, PhantomData),
            to: Pointer(to.pointer.0 + (first * size_of::<X>()) as u64, PhantomData),
            firsts: firsts.pointer,
            items: from.firsts.len() as u64,
            stride: (from.stride * width) as u64,
            words: (from.len * width) as u32,
            width: width as u32,
        };
        let end = from.firsts.iter().max().map_or(0, |last| last + (from.len - 1) * from.stride + 1);
        let fits = |array: &Array<X>, items: usize| items * size_of::<X>() <= array.bytes.len();
        assert!(fits(from.array, end) && fits(to, first + from.firsts.len() * from.len));
        // SAFETY: the kernel takes a `GatherLaunch`, and stays within both arrays, as was just checked.
        unsafe { self.launch(&"gather".into(), thread_for_each(from.firsts.len() * from.len * width), argument) }
    }

    /// Fills `items` with those of each run, one run after the other.
    pub fn read_scattered<X: Pod>(&self, from: &Scattered<X>, items: &mut [X]) -> Result<()> {
        let together = self.zeros(items.len())?;
        self.gather(from, &together, 0)?;
        self.read(&together, 0, items)
    }

    /// Waits for all launches and copies, and reports any that failed.
    pub fn wait(&self) -> Result<()> {
        self.stream.synchronize().map_err(|error| self.failed(error))
    }

    /// Waits for a long launch. Any other wait keeps a core busy, which is quicker for a short one.
    pub fn sleep_until_done(&self) -> Result<()> {
        let done = self.stream.record_event(Some(CUevent_flags::CU_EVENT_BLOCKING_SYNC));
        done.and_then(|done| done.synchronize()).map_err(|error| self.failed(error))
    }

    /// Cuts so many `runs`, with `len` items each, into parts that one transfer can take.
    pub fn parts<X>(&self, runs: usize, len: usize) -> impl Iterator<Item = Range<usize>> + use<X> {
        let size = (self.transfer_bytes as usize / (len * size_of::<X>()).max(1)).max(1);
        (0..runs).step_by(size).map(move |first| first..runs.min(first + size))
    }

    /// Lends `work` room for `len` items, which hold anything.
    fn staged<X: Pod>(&self, len: usize, work: &mut dyn FnMut(&mut [X]) -> Result<()>) -> Result<()> {
        let (room, mut staging) = (self.transfer_bytes as usize / size_of::<u64>(), locked(&self.staging));
        // Pinning takes longer than a small copy does.
        if !(room / 4..=room).contains(&(len * size_of::<X>()).div_ceil(size_of::<u64>())) {
            return work(&mut vec![X::zeroed(); len]);
        }
        let pin = || {
            // SAFETY: all of it is set before anything reads it.
            unsafe {
                let mut pinned = self.cuda.alloc_pinned_with_flags::<u64>(room, 0)?;
                pinned.as_mut_ptr()?.write_bytes(0, room);
                Ok(pinned)
            }
        };
        let pinned = staging.take().map_or_else(pin, Ok).map_err(|error| self.failed(error))?;
        let words = staging.insert(pinned).as_mut_slice().map_err(|error| self.failed(error))?;
        work(bytemuck::cast_slice_mut(&mut bytemuck::cast_slice_mut::<_, u8>(words)[..len * size_of::<X>()]))
    }

    /// Uploads `len` items for each of so many `runs`. `fill(run, its items)` has to set them all.
    pub fn upload_each<X: Pod + Send>(
        &self,
        (runs, len): (usize, usize),
        fill: &(dyn Fn(usize, &mut [X]) + Sync),
    ) -> Result<Array<X>> {
        let (mut array, chunk) = (self.zeros(runs * len)?, CHUNK_BYTES.div_ceil(len * size_of::<X>()));
        for part in self.parts::<X>(runs, len) {
            self.staged(part.len() * len, &mut |items| {
                parallel::map(part.clone().step_by(chunk).zip(items.chunks_mut(chunk * len)), |(first, items)| {
                    (first..).zip(items.chunks_mut(len)).for_each(|(run, own)| fill(run, own));
                });
                self.write(items, &mut array, part.start * len)
            })?;
        }
        Ok(array)
    }

    /// Calls `take` for each of the `runs`, with its index and its `len` items.
    pub fn download_each<X: Pod + Sync, Run: Send>(
        &self,
        (runs, len): (&mut [Run], usize),
        fetch: &Fetch<X>,
        take: &(dyn Fn(usize, &mut Run, &[X]) + Sync),
    ) -> Result<()> {
        let chunk = CHUNK_BYTES.div_ceil(len * size_of::<X>());
        self.parts::<X>(runs.len(), len).try_for_each(|part| {
            self.staged(part.len() * len, &mut |items| {
                fetch(part.clone(), items)?;
                let chunks = runs[part.clone()].chunks_mut(chunk).zip(items.chunks(chunk * len));
                parallel::map(part.clone().step_by(chunk).zip(chunks), |(first, (runs, items))| {
                    (first..).zip(runs).zip(items.chunks(len)).for_each(|((index, run), own)| take(index, run, own));
                });
                Ok(())
            })
        })
    }

    /// Loads a kernel, if the process has not yet done so.
    pub fn load(&self, variant: &Variant) -> Result<CudaFunction> {
        self.kernel(variant).map_err(|error| self.failed(error))
    }

    /// # Safety
    ///
    /// The kernel has to take an `A`, whose pointers lead to live arrays as long as it expects for `shape`.
    pub unsafe fn launch<A: Pod>(&self, variant: &Variant, shape: LaunchConfig, argument: A) -> Result<()> {
        let kernel = self.load(variant)?;
        // SAFETY: the caller vouches for the argument.
        let launched = unsafe { self.stream.launch_builder(&kernel).arg(&Argument(argument)).launch(shape) };
        launched.map(drop).map_err(|error| self.failed(error))
    }
}
