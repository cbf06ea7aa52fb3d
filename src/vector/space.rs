//! The vectors that a solver works on, and the scalars that control it.

use super::formulas::{Combine, CombineVectors, Dot, DotVectors, SquaredNorm};
use crate::device::op::{Map, MapDomain, Op, ProxParams, ScalarOp, SumBank, workspace};
use crate::device::{Bind, Buffer, Device, MapFormula, ScalarKernel, Span, Stream, Vectors};
use crate::penalty::Penalty;
use crate::storage::Checkpointer;
use crate::{Ranks, Result};

/// Vectors of one length, under a penalty, with a workspace.
#[derive(Clone)]
pub(crate) struct VectorSpace {
    pub device: Device,
    pub len: usize,
    /// The number of consecutive indices that belong to one column of the data.
    pub classes: usize,
    pub workspace: Buffer,
    pub prox_params: ProxParams,
    /// Whether a proximal step goes over single indices or over groups.
    pub prox_domain: MapDomain,
}

impl VectorSpace {
    /// The penalty applies to the leading `features`, of `classes` indices each.
    pub fn new(
        device: &Device,
        stream: &mut Stream,
        len: usize,
        penalty: &Penalty,
        features: usize,
        classes: usize,
    ) -> Result<Self> {
        let (domain, list) = penalty.group_list(len, classes);
        let prox_params = penalty.prox_params(features * classes);
        Self::with_list(device, stream, len, classes, prox_params, domain, &list)
    }

    /// A space whose workspace holds `list` at [`workspace::LIST`].
    pub fn with_list(
        device: &Device,
        stream: &mut Stream,
        len: usize,
        classes: usize,
        prox_params: ProxParams,
        prox_domain: MapDomain,
        list: &[u32],
    ) -> Result<Self> {
        // Without groups, a sparse batch may list every column.
        let workspace = device.alloc(workspace::LIST + list.len().max(1 + len / classes))?;
        stream.write(workspace.span(workspace::LIST..workspace::LIST + list.len()), list)?;
        let space =
            Self { device: device.clone(), len, classes, workspace, prox_params, prox_domain };
        space.set_scalar(stream, workspace::ONE, 1.0).map(|()| space)
    }

    /// Uploads each column's value once for each class.
    pub fn upload_per_class(
        &self,
        stream: &mut Stream,
        values: impl Iterator<Item = f64>,
    ) -> Result<Buffer> {
        let repeated = values.flat_map(|value| std::iter::repeat_n(value as f32, self.classes));
        self.device.upload(stream, &repeated.collect::<Vec<_>>())
    }

    /// `N` vectors of zeros.
    pub fn vectors<const N: usize>(&self) -> Result<[Buffer; N]> {
        let all: Vec<_> = (0..N).map(|_| self.device.alloc(self.len)).collect::<Result<_>>()?;
        Ok(std::array::from_fn(|index| all[index].clone()))
    }

    pub fn set_scalar(&self, stream: &mut Stream, slot: usize, value: f32) -> Result<()> {
        stream.write(self.workspace.span(slot..slot + 1), &[value])
    }

    /// Waits for a scalar.
    pub fn fetch_scalar(&self, stream: &mut Stream, slot: usize) -> Result<f32> {
        Ok(stream.fetch(self.workspace.span(slot..slot + 1))?[0])
    }

    /// Waits for the scalars that all formulas share.
    pub fn fetch_scalars(&self, stream: &mut Stream) -> Result<Vec<f32>> {
        stream.fetch(self.workspace.span(0..workspace::ARRAY_SLOTS))
    }

    /// Saves or restores the scalars. Nothing else in a workspace outlasts a step.
    pub fn save_or_restore(&self, checkpointer: &mut Checkpointer<'_>) -> Result<()> {
        checkpointer.span("board", self.workspace.span(0..workspace::PARTIALS))
    }

    /// A map over every index, whose sums are discarded.
    pub fn map<'a, F: MapFormula>(
        &'a self,
        formula: F,
        vectors: <F::Vectors as Vectors>::Bound<'a>,
    ) -> Map<'a> {
        Map {
            kernel: formula.into(),
            vectors: F::Vectors::spans(vectors),
            penalty: self.prox_params,
            domain: MapDomain::All,
            classes: self.classes,
            deferred_sums: None,
            operator: None,
            workspace: &self.workspace,
            bank: None,
        }
    }

    /// A map that goes over the penalty's groups, as a formula must if it calls `prox` or `project`.
    pub fn prox_map<'a, F: MapFormula>(
        &'a self,
        formula: F,
        vectors: <F::Vectors as Vectors>::Bound<'a>,
    ) -> Map<'a> {
        Map { domain: self.prox_domain, ..self.map(formula, vectors) }
    }

    /// `out = out_scale·out + x_scale·x`.
    pub fn combine<'a>(
        &self,
        stream: &mut Stream,
        out: impl Bind<'a>,
        scales: Combine,
        x: impl Bind<'a>,
    ) -> Result<()> {
        stream.record(Op::Map(self.map(scales, bind!(CombineVectors { out, x }))))
    }

    /// `out = x ⊙ weights`.
    pub fn multiply<'a>(
        &self,
        stream: &mut Stream,
        out: impl Bind<'a>,
        x: impl Bind<'a>,
        weights: impl Bind<'a>,
    ) -> Result<()> {
        let scales = Combine { is_weighted: 1, ..Combine::new(0.0, 1.0) };
        stream.record(Op::Map(self.map(scales, bind!(CombineVectors { out, x, weights }))))
    }

    /// `out += x ⊙ weights`.
    pub fn multiply_add(
        &self,
        stream: &mut Stream,
        out: Span<'_>,
        x: Span<'_>,
        weights: Span<'_>,
    ) -> Result<()> {
        let scales = Combine { is_weighted: 1, ..Combine::new(1.0, 1.0) };
        stream.record(Op::Map(self.map(scales, bind!(CombineVectors { out, x, weights }))))
    }

    /// `out = x − y`.
    pub fn subtract<'a>(
        &self,
        stream: &mut Stream,
        out: impl Bind<'a>,
        x: impl Bind<'a>,
        y: impl Bind<'a>,
    ) -> Result<()> {
        let scales = Combine { y_scale: -1.0, ..Combine::new(0.0, 1.0) };
        stream.record(Op::Map(self.map(scales, bind!(CombineVectors { out, x, y }))))
    }

    /// `out = y + scalar·x`, for the workspace's scalar in `slot`.
    pub fn add_scaled<'a>(
        &self,
        stream: &mut Stream,
        out: impl Bind<'a>,
        y: impl Bind<'a>,
        slot: usize,
        x: impl Bind<'a>,
    ) -> Result<()> {
        let scales = Combine { y_scale: 1.0, ..Combine::new(0.0, 1.0).scale_x_by(slot) };
        stream.record(Op::Map(self.map(scales, bind!(CombineVectors { out, x, y }))))
    }

    /// Leaves x·y for the next scalar formula, as a [`DotSum`](super::DotSum).
    pub fn dot<'a>(&self, stream: &mut Stream, x: impl Bind<'a>, y: impl Bind<'a>) -> Result<()> {
        stream.record(Op::Map(self.map(Dot, bind!(DotVectors { x, y })).with_sums()))
    }

    /// Leaves x·x as [`dot`](Self::dot) would.
    pub fn squared_norm(&self, stream: &mut Stream, x: Span<'_>) -> Result<()> {
        let map = self.map(SquaredNorm, bind!(DotVectors { x }));
        stream.record(Op::Map(Map { bank: Some(SumBank::Map), ..map }))
    }

    /// Waits for the packed sums in [`SumBank::Trial`].
    pub fn fetch_trial(&self, stream: &mut Stream) -> Result<[f64; 4]> {
        let start = SumBank::Trial.start();
        let bank = stream.fetch(self.workspace.span(start..start + workspace::BANK))?;
        // A bank's first record counts the workgroups, and each later one holds a workgroup's sums.
        let (records, _) = bank.as_chunks::<4>();
        let [count, ..] = records[0];
        let partial_sums = records[1..].iter().take((count.to_bits() as usize).max(1));
        Ok(std::array::from_fn(|i| partial_sums.clone().map(|sums| f64::from(sums[i])).sum()))
    }

    /// Replaces the sums in [`SumBank::Trial`] by their totals over all ranks.
    pub fn all_reduce_trial(&self, stream: &mut Stream, ranks: &Ranks) -> Result<()> {
        let start = SumBank::Trial.start();
        let totals = ranks.sum_array(self.fetch_trial(stream)?)?;
        let records = [[1, 0, 0, 0], totals.map(|total| (total as f32).to_bits())];
        stream.write(self.workspace.span(start..start + records.as_flattened().len()), &records)
    }

    pub fn update_scalars(
        &self,
        stream: &mut Stream,
        kernel: impl Into<ScalarKernel>,
    ) -> Result<()> {
        stream.record(Op::ScalarOp(ScalarOp { kernel: kernel.into(), workspace: &self.workspace }))
    }
}

pub(crate) fn widen(values: &[f32]) -> Vec<f64> {
    values.iter().copied().map(f64::from).collect()
}

#[inline(always)]
pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// `sums += terms`, as far as both go.
pub(crate) fn add_to(sums: &mut [f64], terms: &[f64]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
}
