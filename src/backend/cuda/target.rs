//! The host's side of `kernels/engine/target.cuh`.

use cudarc::driver::LaunchConfig;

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
        /// By side, which are a stride apart, and then by node.
        later_losses: Pointer<f64>,
        later_kinks: Pointer<f64>,
        later_stride: u64,
        losses: Pointer<f64>,
        kinks: Pointer<f64>,
        stride: u64,
        actions: Pointer<u32>,
        row_count: u32,
        nodes: u32,
        between_nodes: u32,
        /// 0 backs up each node, 1 settles its loss, and 2 finds the kinks.
        phase: u32,
    }
}

struct Layer {
    losses: Array<f64>,
    kinks: Array<f64>,
    nodes: usize,
}

pub(super) struct GpuLayers<'a> {
    device: &'a Device,
    latest: Option<Layer>,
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
        let by_side = || device.zeros(step.sides * (nodes + 1));
        let (layer, actions) = (Layer { losses: by_side()?, kinks: by_side()?, nodes }, device.zeros(nodes)?);
        let later = self.latest.as_ref().unwrap_or(&layer);
        let launch = TargetLaunch {
            rows: held.upload(&step.rows)?,
            first_term: held.upload(&step.first_term)?,
            terms: held.upload(&step.terms)?,
            later_losses: later.losses.pointer,
            later_kinks: later.kinks.pointer,
            later_stride: later.nodes as u64 + 1,
            losses: layer.losses.pointer,
            kinks: layer.kinks.pointer,
            stride: nodes as u64 + 1,
            actions: actions.pointer,
            row_count: step.rows.len() as u32,
            nodes: nodes as u32,
            between_nodes: step.is_between_nodes.into(),
            phase: 0,
        };
        let shape = thread_for_each(nodes);
        let shape = LaunchConfig { grid_dim: (shape.grid_dim.0, step.sides as u32, 1), ..shape };
        for phase in 0..2 + launch.between_nodes {
            let variant = Variant { kernel: "target_step".into(), fixed: vec![("phase", phase)] };
            // SAFETY: the kernel takes a `TargetLaunch`. Its arrays live until the read below, and a step's terms stay
            // within the later layer.
            unsafe { device.launch(&variant, shape, TargetLaunch { phase, ..launch }) }?;
        }
        self.actions.resize(nodes, 0);
        device.read(&actions, 0, &mut self.actions)?;
        self.latest = Some(layer);
        Ok(&self.actions)
    }

    fn losses(&self, side: usize) -> Result<Vec<f64>> {
        let Layer { losses, nodes, .. } = self.latest.as_ref().expect("a pass has a step");
        self.device.download(losses, side * (nodes + 1)..side * (nodes + 1) + nodes)
    }
}
