use super::*;
pub(crate) struct Cuda;
impl Cuda { pub fn open(_: Option<&[usize]>, _: Option<u64>) -> std::result::Result<Cpu, String> { Err("no".into()) } }
