//! The part that the stand-in plays. Each field is set by the environment variable `STANDIN_` and its name in capitals.

pub struct Settings {
    /// The number of GPUs.
    pub devices: u64,
    /// The bytes of memory in each GPU, and the most shared memory that a block can ask for.
    pub memory: u64,
    pub shared: u64,
    /// The driver's version, and the major number of the compute capability.
    pub version: u64,
    pub major: u64,
    /// Whether the GPUs have the stream-ordered allocator.
    pub pools: bool,
    /// Each multiprocessor runs one block at a time, and a warp's instruction takes `tick` nanoseconds. That is all
    /// there is to the clock that kernels read, which is made up so that their counts repeat.
    pub multiprocessors: u64,
    pub tick: u64,
    /// Whether to check for data races, which takes five times the memory.
    pub races: bool,
    /// The real milliseconds that starting takes, and that each launch takes on top of its work.
    pub start_delay: u64,
    pub launch_delay: u64,
    pub reject_ptx: bool,
    /// The launches from this one on fail, counting from 1.
    pub failing_launch: u64,
    /// `OLD=>NEW` edits the PTX as it is loaded, which lets a test plant a fault.
    pub replace: Option<(String, String)>,
    /// The file that `on-ptx` collects the counts from.
    pub log: Option<String>,
}

impl Settings {
    pub fn from_environment() -> Self {
        let text = |name| std::env::var(format!("STANDIN_{name}")).ok();
        let number = |name, default| {
            text(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("STANDIN_{name} takes a number")))
        };
        let edit = |text: String| {
            let (old, new) = text.split_once("=>").expect("STANDIN_REPLACE takes OLD=>NEW");
            (old.into(), new.into())
        };
        Self {
            devices: number("DEVICES", 1),
            memory: number("MEMORY", 1 << 32),
            shared: number("SHARED", 227 << 10),
            version: number("VERSION", 12000),
            major: number("MAJOR", 9),
            pools: number("POOLS", 1) > 0,
            multiprocessors: number("MULTIPROCESSORS", 128),
            tick: number("TICK", 2),
            races: number("RACES", 0) > 0,
            start_delay: number("START_DELAY", 0),
            launch_delay: number("LAUNCH_DELAY", 0),
            reject_ptx: number("REJECT_PTX", 0) > 0,
            failing_launch: number("FAILING_LAUNCH", u64::MAX),
            replace: text("REPLACE").map(edit),
            log: text("LOG"),
        }
    }
}
