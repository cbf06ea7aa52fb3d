//! An optimizer's parameters and groups, and the allocation of their state on the device.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytemuck::Zeroable;

use super::overlaps::Access;
use super::param::{Geometry, Param};
use super::pending_steps::PendingSteps;
use super::{GroupId, ParamId, ParamSpec, Recipe, layout};
use crate::bounds::Bounds;
use crate::device::op::{DTypes, GuardResult, Operands, Shape, Tensor};
use crate::device::{Buffer, Counters, Device};
use crate::vec_pool::VecPool;
use crate::{Error, Result};

/// A group's settings. Its serialised form is part of the state file's format.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct Group {
    pub lr: f64,
    pub weight_decay: f64,
}

impl Group {
    pub(super) fn checked(self) -> Result<Self> {
        Bounds::NonNegative.check("lr", self.lr)?;
        Bounds::NonNegative.check("weight_decay", self.weight_decay)?;
        Ok(self)
    }
}

/// The step that an optimizer is about to take, for parameters that are stepped beside it.
#[derive(Clone, Copy)]
pub(crate) struct NextStep {
    /// It counts from 1.
    pub number: u64,
    /// The default group's scheduled rate, which is negative if the optimizer ascends.
    pub signed_lr: f64,
}

/// Whether the parameters' state is packed into as few buffers as it can be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Packing {
    Packed,
    /// Parameters have been added, removed or resized.
    Changed,
    /// Every parameter has its state, but an unsubmitted encoder prevented packing it.
    Deferred,
}

/// The vectors that a step fills, kept so that steady steps allocate nothing.
#[derive(Default)]
pub(super) struct ScratchLists {
    pub operands: VecPool<(ParamId, Operands<'static, u16>)>,
    pub tensors: VecPool<Tensor<'static>>,
    pub accesses: VecPool<Access<'static>>,
    pub ids: Vec<ParamId>,
}

/// What every optimizer has, wherever its parameters live: groups, learning rates and state.
///
/// [`host::Optimizer`](crate::host::Optimizer) and the wgpu optimizers dereference to this, and add
/// their own `step`.
///
/// On a GPU, a method that reads state sees the steps submitted so far. One that replaces state
/// first waits for them, and returns [`Error::Unsubmitted`] if an encoder holds more.
pub struct OptimizerState {
    optimizer_id: u64,
    next_param_number: usize,
    pub(super) device: Device,
    pub(super) recipe: Recipe,
    pub(super) groups: Vec<Group>,
    pub(super) params: BTreeMap<ParamId, Param>,
    pub(super) packing: Packing,
    pub(super) pending_steps: Arc<PendingSteps>,
    /// Scratch for the gradient guard's partial sums, grown as steps need it.
    pub(super) guard_partials: Option<Buffer>,
    /// Holds the gradient guard's result, if the recipe clips by norm or skips steps.
    pub(super) guard_result: Option<Buffer>,
    pub(super) scratch: ScratchLists,
}

impl OptimizerState {
    pub(crate) fn new(device: Device, recipe: Recipe) -> Result<Self> {
        static NEXT_OPTIMIZER_ID: AtomicU64 = AtomicU64::new(0);
        recipe.check()?;
        device.check_rule(&recipe.rule.kernel)?;
        let guard_result =
            recipe.needs_guard().then(|| new_guard_result(&device, &recipe)).transpose()?;
        let common = recipe.rule.common;
        Ok(Self {
            optimizer_id: NEXT_OPTIMIZER_ID.fetch_add(1, Ordering::Relaxed),
            next_param_number: 0,
            groups: vec![Group { lr: common.lr, weight_decay: common.weight_decay }],
            params: BTreeMap::new(),
            packing: Packing::Packed,
            pending_steps: Arc::default(),
            guard_partials: None,
            scratch: Default::default(),
            guard_result,
            device,
            recipe,
        })
    }

    /// Adds a parameter of `len` values to the default group. Its step count starts at zero,
    /// however late it joins.
    pub fn add(&mut self, len: usize) -> Result<ParamId> {
        self.add_to(self.default_group(), len)
    }

    /// Adds a parameter of `len` values to `group`.
    pub fn add_to(&mut self, group: GroupId, len: usize) -> Result<ParamId> {
        self.add_with(ParamSpec::new(&[len]).group(group))
    }

    /// Adds a row-major parameter of this shape to the default group. Muon and Adafactor treat it as a matrix if it has
    /// two or more dimensions.
    pub fn add_shaped(&mut self, shape: &[usize]) -> Result<ParamId> {
        self.add_with(ParamSpec::new(shape))
    }

    /// Adds a parameter of any shape, group and number types.
    pub fn add_with(&mut self, spec: ParamSpec) -> Result<ParamId> {
        let group = self.group_index(spec.group.unwrap_or(self.default_group()))?;
        let dtypes = spec.dtypes();
        self.insert(Geometry::new(spec.dims, spec.is_transposed, &self.recipe)?, dtypes, group)
    }

    /// Adds a parameter whose rows may be padded, as a matrix or as a vector.
    pub(crate) fn add_laid_out(&mut self, shape: Shape, is_matrix: bool) -> Result<ParamId> {
        let dims = if is_matrix { vec![shape.rows, shape.cols] } else { vec![shape.len()] };
        self.insert(Geometry { dims, shape }, DTypes::default(), 0)
    }

    fn insert(&mut self, geometry: Geometry, dtypes: DTypes, group: usize) -> Result<ParamId> {
        let param = Param {
            geometry,
            dtypes,
            group,
            position: self.params.len(),
            column_rates: Default::default(),
            state: Default::default(),
        };
        let limits = self.device.limits();
        param.state_spec(&self.recipe, limits).check(limits)?;
        let id = ParamId { optimizer_id: self.optimizer_id, number: self.next_param_number };
        self.next_param_number += 1;
        self.params.insert(id, param);
        self.packing = Packing::Changed;
        Ok(id)
    }

    /// Forgets a parameter. The others keep their state.
    pub fn remove(&mut self, id: ParamId) -> Result<()> {
        self.param(id)?;
        self.params.remove(&id);
        self.params.range_mut(id..).for_each(|(_, param)| param.position -= 1);
        self.packing = Packing::Changed;
        Ok(())
    }

    /// The parameters, in the order they were added.
    pub fn parameters(&self) -> impl Iterator<Item = ParamId> {
        self.params.keys().copied()
    }

    /// The number of values in a parameter.
    pub fn len_of(&self, id: ParamId) -> Result<usize> {
        Ok(self.param(id)?.len())
    }

    /// A parameter's shape. One that was added by its length has one dimension.
    pub fn shape_of(&self, id: ParamId) -> Result<&[usize]> {
        Ok(&self.param(id)?.geometry.dims)
    }

    pub(crate) fn dtypes_of(&self, id: ParamId) -> Result<DTypes> {
        Ok(self.param(id)?.dtypes)
    }

    /// The group that starts with the rule's learning rate and weight decay.
    pub fn default_group(&self) -> GroupId {
        GroupId { optimizer_id: self.optimizer_id, index: 0 }
    }

    /// Adds a group with its own learning rate and weight decay. Groups share their dispatches.
    pub fn add_group(&mut self, lr: f64, weight_decay: f64) -> Result<GroupId> {
        self.groups.push(Group { lr, weight_decay }.checked()?);
        Ok(GroupId { optimizer_id: self.optimizer_id, index: self.groups.len() - 1 })
    }

    /// Sets the default group's learning rate, for the steps recorded from now on.
    pub fn set_lr(&mut self, lr: f64) -> Result<()> {
        self.set_group_lr(self.default_group(), lr)
    }

    /// Sets a group's learning rate. The schedule multiplies it.
    pub fn set_group_lr(&mut self, group: GroupId, lr: f64) -> Result<()> {
        let index = self.group_index(group)?;
        self.groups[index] = Group { lr, ..self.groups[index] }.checked()?;
        Ok(())
    }

    /// Views a parameter as rows of `lrs.len()` values, and gives each column its own learning rate in place of the
    /// group's, for the steps recorded from now on. The schedule multiplies them. An empty list restores the group's rate.
    ///
    /// The rule steps at the largest rate, and each column's step is scaled down. So rules whose steps are not proportional
    /// to the rate are refused: FTRL, schedule-free AdamW, and those that work on whole tensors.
    pub fn set_column_lrs(&mut self, id: ParamId, lrs: &[f64]) -> Result<()> {
        self.check_column_lrs(id, lrs)?;
        self.params.entry(id).and_modify(|param| param.column_rates.set(lrs));
        Ok(())
    }

    pub(super) fn check_column_lrs(&self, id: ParamId, lrs: &[f64]) -> Result<()> {
        Param::check_columns(id, self.param(id)?.len(), lrs.len())?;
        let rule = &self.recipe.rule;
        if !lrs.is_empty() && (rule.needs_shapes() || !rule.is_linear_in_lr) {
            return Err(Error::setting(
                "lr",
                format!("{} takes no rate for each column", rule.name()),
            ));
        }
        lrs.iter().try_for_each(|&lr| Bounds::NonNegative.check("lr", lr))
    }

    /// Sets a group's weight decay.
    pub fn set_group_weight_decay(&mut self, group: GroupId, weight_decay: f64) -> Result<()> {
        let index = self.group_index(group)?;
        self.groups[index] = Group { weight_decay, ..self.groups[index] }.checked()?;
        Ok(())
    }

    /// The rate at which a group will take its next step, the schedule included.
    pub fn next_lr(&self, group: GroupId) -> Result<f64> {
        Ok(self.groups[self.group_index(group)?].lr * self.next_schedule_factor())
    }

    /// Changes [`Recipe::gradient_scale`], for the steps recorded from now on.
    pub fn set_gradient_scale(&mut self, scale: f64) -> Result<()> {
        Bounds::Finite.check("gradient_scale", scale)?;
        self.recipe.gradient_scale = scale;
        Ok(())
    }

    /// The work done on the optimizer's device through gradwell.
    pub fn counters(&self) -> Counters {
        self.device.counters()
    }

    pub(crate) fn next_step(&self) -> NextStep {
        let sign = if self.recipe.rule.common.maximize { -1.0 } else { 1.0 };
        let lr = self.groups[0].lr * self.next_schedule_factor();
        NextStep {
            number: self.pending_steps.steps().saturating_add(1),
            signed_lr: lr.copysign(sign * self.recipe.gradient_scale),
        }
    }

    pub(super) fn next_schedule_factor(&self) -> f64 {
        self.recipe.schedule.factor(self.pending_steps.steps().saturating_add(1))
    }

    /// A parameter's learning rate before the schedule. Of a rate for each column, it is the largest.
    pub(super) fn base_lr(&self, param: &Param) -> f64 {
        param.column_rates.largest().unwrap_or(self.groups[param.group].lr)
    }

    pub(super) fn param(&self, id: ParamId) -> Result<&Param> {
        let reason = if id.optimizer_id == self.optimizer_id {
            "was removed"
        } else {
            "is another optimizer's"
        };
        self.params.get(&id).ok_or_else(|| Error::State(format!("{id} {reason}")))
    }

    fn group_index(&self, group: GroupId) -> Result<usize> {
        let foreign = || Error::State("the group is another optimizer's".into());
        (group.optimizer_id == self.optimizer_id).then_some(group.index).ok_or_else(foreign)
    }

    /// Waits for the submitted steps, and fails if an encoder holds others.
    pub(super) fn wait_for_steps(&self) -> Result<()> {
        // Another thread's poll may have collected a finished step's callback and not yet run it.
        for _ in 0..100 {
            if self.poll_steps()? {
                return Ok(());
            }
            #[cfg(not(target_family = "wasm"))]
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
        Err(Error::Unsubmitted)
    }

    /// Waits for the device if any step is unfinished, and returns whether all have now finished.
    fn poll_steps(&self) -> Result<bool> {
        if !self.pending_steps.all_finished() {
            self.device.stream().finish()?;
        }
        Ok(self.pending_steps.all_finished())
    }

    /// Allocates the state of every parameter that has none. All state is repacked too, unless
    /// unfinished steps still refer to its buffers.
    pub(super) fn allocate_state(&mut self) -> Result<()> {
        let shares_buffers = self.device.limits().is_queued;
        let repack = match self.packing {
            Packing::Packed => return Ok(()),
            Packing::Changed if !crate::blocking::can_block() => {
                shares_buffers && self.pending_steps.all_finished()
            }
            Packing::Changed => shares_buffers && self.poll_steps()?,
            Packing::Deferred if self.pending_steps.all_finished() => true,
            Packing::Deferred => return Ok(()),
        };
        let to_allocate: Vec<_> =
            self.params.values_mut().filter(|p| repack || p.state.slices.is_empty()).collect();
        let limits = self.device.limits();
        let specs: Vec<_> =
            to_allocate.iter().map(|p| p.state_spec(&self.recipe, limits)).collect();
        let states = layout::allocate(&self.device, &specs)?;
        let mut stream = self.device.stream();
        for ((param, &spec), state) in to_allocate.iter().zip(&specs).zip(&states) {
            layout::copy(&mut stream, spec, &param.state, state)?;
        }
        stream.submit()?;
        for (param, state) in to_allocate.into_iter().zip(states) {
            param.state = state;
        }
        self.packing = if repack || !shares_buffers { Packing::Packed } else { Packing::Deferred };
        Ok(())
    }
}

fn new_guard_result(device: &Device, recipe: &Recipe) -> Result<Buffer> {
    let buffer = device.alloc(GuardResult::WORDS)?;
    if let Some(scaling) = recipe.loss_scaling {
        let result =
            GuardResult { loss_scale: scaling.initial_scale as f32, ..GuardResult::zeroed() };
        let mut stream = device.stream();
        stream.write(buffer.all(), &[result])?;
        stream.submit()?;
    }
    Ok(buffer)
}

impl std::fmt::Debug for OptimizerState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("OptimizerState")
            .field("rule", &self.recipe.rule.name())
            .field("groups", &self.groups)
            .field("parameters", &self.params.len())
            .field("device", self.device.info())
            .finish()
    }
}
