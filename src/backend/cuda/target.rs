//! The host's side of `kernels/engine/target.cuh`.

use super::device::{Array, Device, Held, thread_for_each};
use super::ptx::Variant;
use crate::engine::target::{Layers, Step, TargetRow, TargetTerm};
use crate::error::Result;
use crate::num::{Pointer, device_struct};

device_struct! {
    struct TargetLaunch {
        rows: Pointer<TargetRow>,
        first_term: Pointer<u32>,
        terms: Pointer<TargetTerm>,
        /// The later layer and the new one, by array and then by node.
        later: Pointer<f64>,
        made: Pointer<f64>,
        actions: Pointer<u32>,
        later_nodes: u64,
        nodes: u32,
        row_count: u32,
        stride: u32,
        form: u32,
    }
}

pub(super) struct GpuLayers<'a> {
    device: &'a Device,
    latest: Option<Array<f64>>,
    /// Those of the latest layer's nodes.
    actions: Vec<u32>,
}

impl<'a> GpuLayers<'a> {
    pub fn new(device: &'a Device) -> Self {
        Self { device, latest: None, actions: Vec::new() }
    }
}

impl Layers for GpuLayers<'_> {
    fn step_back(&mut self, step: &Step) -> Result<&[u32]> {
        let (device, nodes, mut held) = (self.device, step.nodes(), Held::on(self.device));
        let (made, actions) = (device.zeros(step.form.arrays() * nodes)?, device.zeros(nodes)?);
        let launch = TargetLaunch {
            rows: held.upload(&step.rows)?,
            first_term: held.upload(&step.first_term)?,
            terms: held.upload(&step.terms)?,
            later: self.latest.as_ref().map(|later| later.pointer).unwrap_or_default(),
            made: made.pointer,
            actions: actions.pointer,
            later_nodes: self.actions.len() as u64,
            nodes: nodes as u32,
            row_count: step.rows.len() as u32,
            stride: step.stride,
            form: step.form as u32,
        };
        let variant = Variant { kernel: "target_step".into(), fixed: vec![("form", launch.form)] };
        // SAFETY: the kernel takes a `TargetLaunch`. Its arrays live until the read below, and a step's terms stay within
        // the later layer.
        unsafe { device.launch(&variant, thread_for_each(nodes), launch) }?;
        self.actions.resize(nodes, 0);
        device.read(&actions, 0, &mut self.actions)?;
        self.latest = Some(made);
        Ok(&self.actions)
    }

    fn array(&self, index: usize) -> Result<Vec<f64>> {
        let nodes = self.actions.len();
        self.device.download(self.latest.as_ref().expect("a pass has a step"), index * nodes..(index + 1) * nodes)
    }
}
