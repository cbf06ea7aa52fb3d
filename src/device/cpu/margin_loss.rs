//! A loss on given margins: the twins of `loss_derivatives.wgsl` and `margin_loss.wgsl`.

use std::array::from_fn;
use std::cell::Cell;

use rayon::prelude::*;

use super::memory::{ScratchBuffer, read, write};
use super::vector::{add_sums, store_sums};
use super::vectorized;
use crate::Result;
use crate::device::op::{
    LossDerivatives, LossQuery, MarginLoss, RowTarget, SumBank, TrialSums, workspace,
};
use crate::device::{LossParams, LossTerms, MarginFormula, RowSummary, Sums};

const LANES: usize = 16;
/// The margins that one thread takes, and that are summed in `f32`.
const CHUNK_LEN: usize = 1 << 12;

/// One row of a batch, after its product with the weights.
pub(crate) struct BatchRow<'a> {
    pub margins: &'a mut [f32],
    pub target: RowTarget,
    /// The row's index in the data set.
    pub index: usize,
}

pub(crate) type LossDerivativesFn =
    fn(&LossDerivatives<'_>, Option<&mut [f32]>, &mut dyn Iterator<Item = BatchRow<'_>>);

/// Replaces each margin by its weighted loss derivative, less the one in `stored`.
pub(crate) fn loss_derivatives<F: MarginFormula>(
    op: &LossDerivatives<'_>,
    mut stored: Option<&mut [f32]>,
    rows: &mut dyn Iterator<Item = BatchRow<'_>>,
) {
    let params = op.loss.params;
    for BatchRow { margins, target, index } in rows {
        let RowTarget { label, weight, .. } = target;
        let classes = margins.len();
        let summary = F::summarize(margins.iter().copied(), label);
        let q = op.damping + op.damping_per_norm * weight * target.squared_norm;
        let relative_probability = if op.importance > 0.0 {
            0.5 + op.importance * weight * target.squared_norm
        } else {
            1.0
        };
        for (k, z) in margins.iter_mut().enumerate() {
            let entry = stored.as_mut().map(|stored| &mut stored[index * classes + k]);
            let old = entry.as_deref().copied().unwrap_or(0.0);
            let mut next = weight * F::loss_terms(*z, k, label, summary, params).derivative;
            if op.is_dual_step {
                next = weight * F::dual_step(*z, label, old / weight.max(1e-30), q, params);
            } else if q > 0.0 {
                next = old + (next - old) / (1.0 + q);
            }
            *z = (next - old) / relative_probability;
            if let Some(entry) = entry.filter(|_| op.stores) {
                *entry = next;
            }
        }
    }
}

/// Consecutive rows of a [`MarginLoss`], which is evaluated at z + step·u.
pub(crate) struct Chunk<'a> {
    query: LossQuery<'a>,
    params: LossParams,
    classes: usize,
    step: f32,
    targets: &'a [RowTarget],
    z: &'a [f32],
    /// The query's direction, or `z` again if it has none.
    u: &'a [f32],
}

/// Fills a chunk's output, and returns its packed [`TrialSums`].
pub(crate) type MarginLossFn = fn(&Chunk<'_>, &mut [f32]) -> [f64; 4];

/// The loss of a [`Pass`](crate::device::op::Pass), which turns products into coefficients.
pub(super) struct PassLoss<'a> {
    pub op: MarginLoss<'a>,
    pub targets: &'a [RowTarget],
    /// The margins of all rows, if the products are a direction.
    pub z: Option<&'a [f32]>,
    pub step: f32,
}

impl PassLoss<'_> {
    /// Fills `out` with the coefficients of the data set's rows from `first_row` on.
    pub fn fill(&self, first_row: usize, products: &[f32], out: &mut [f32]) {
        let MarginLoss { loss, classes, query, .. } = self.op;
        let chunk = Chunk {
            query,
            params: loss.params,
            classes,
            step: self.step,
            targets: &self.targets[first_row..][..products.len() / classes],
            z: self.z.map_or(products, |z| &z[first_row * classes..][..products.len()]),
            u: products,
        };
        (loss.margin_loss)(&chunk, out);
    }
}

/// The multiple of its direction at which a query is evaluated.
pub(super) fn step_of(query: LossQuery<'_>) -> f32 {
    match query {
        LossQuery::Lookahead { workspace, .. } => read(workspace)[workspace::LOOKAHEAD_STEP],
        LossQuery::Trial { workspace, .. } => read(workspace)[workspace::TRIAL_STEP],
        LossQuery::Derivatives
        | LossQuery::Curvatures
        | LossQuery::HessianProduct(_)
        | LossQuery::Linearized(_) => 0.0,
    }
}

pub(super) fn margin_loss(op: &MarginLoss<'_>, scratch: &mut ScratchBuffer) -> Result<()> {
    let &MarginLoss { loss, classes, query, .. } = op;
    let trial_workspace = query.workspace().filter(|_| matches!(query, LossQuery::Trial { .. }));
    if trial_workspace.is_some_and(|buffer| read(buffer)[workspace::STATUS] != 0.0) {
        return Ok(());
    }
    let step = step_of(query);
    let rows = op.z.len / classes;
    let chunk_rows = CHUNK_LEN.div_ceil(classes);

    // The scratch holds each chunk's sums, then the targets of any listed rows.
    let sums_len = size_of::<[f64; 4]>() / 4 * rows.div_ceil(chunk_rows);
    let gathered_len = op.row_indices.map_or(0, |_| size_of::<RowTarget>() / 4 * rows);
    let (sums, gathered) = scratch.take(sums_len + gathered_len)?.split_at_mut(sums_len);
    let sums: &mut [[f64; 4]] = bytemuck::cast_slice_mut(sums);
    let gathered: &mut [RowTarget] = bytemuck::cast_slice_mut(gathered);

    let targets = read(op.targets);
    let mut targets: &[RowTarget] =
        &bytemuck::cast_slice(&targets[..op.targets.len()])[op.first_row..];
    if let Some(list) = op.row_indices {
        let indices = read(list.buffer);
        gathered
            .iter_mut()
            .zip(indices.indices(list))
            .for_each(|(to, &row)| *to = targets[row as usize]);
        targets = gathered;
    }
    let direction = query.direction().unwrap_or(op.z);
    let (z, u) = (read(op.z.buffer), read(direction.buffer));
    let (z, u) = (&z[op.z.range()], &u[direction.range()]);
    let run = |(index, (out, sums)): (usize, (&mut [f32], &mut [f64; 4]))| {
        let range = index * chunk_rows..rows.min((index + 1) * chunk_rows);
        let margins = range.start * classes..range.end * classes;
        let (z, u) = (&z[margins.clone()], &u[margins]);
        let chunk =
            Chunk { query, params: loss.params, classes, step, targets: &targets[range], z, u };
        *sums = (loss.margin_loss)(&chunk, out);
    };
    let out = &mut write(op.out.buffer)[op.out.range()];
    let out_per_chunk = op.out.len / rows * chunk_rows;
    match sums.len() < 4 {
        true => out.chunks_mut(out_per_chunk).zip(&mut *sums).enumerate().for_each(run),
        false => out.par_chunks_mut(out_per_chunk).zip(&mut *sums).enumerate().for_each(run),
    }
    if let Some(buffer) = trial_workspace {
        store_sums(
            &mut write(buffer),
            SumBank::Trial,
            sums.iter().copied().fold([0.0; 4], add_sums),
        );
    }
    Ok(())
}

pub(crate) fn margin_loss_chunk<F: MarginFormula>(chunk: &Chunk<'_>, out: &mut [f32]) -> [f64; 4] {
    vectorized(
        #[inline(always)]
        || {
            if F::COUPLED {
                coupled_margins::<F>(chunk, out)
            } else {
                single_margin::<F>(chunk, out)
            }
        },
    )
}

#[inline(always)]
fn single_margin<F: MarginFormula>(chunk: &Chunk<'_>, out: &mut [f32]) -> [f64; 4] {
    let len = out.len();
    let params = chunk.params;
    let summary = RowSummary::default();
    let (z, u, targets) = (&chunk.z[..len], &chunk.u[..len], &chunk.targets[..len]);
    let mut sums = [[0.0; LANES]; 4];
    // Plain loops, since a closure that is not inlined is not vectorised.
    match chunk.query {
        LossQuery::Derivatives => {
            for ((out, &z), target) in out.iter_mut().zip(z).zip(targets) {
                *out =
                    target.weight * F::loss_terms(z, 0, target.label, summary, params).derivative;
            }
        }
        LossQuery::Lookahead { .. } => {
            for ((out, (&z, &u)), target) in out.iter_mut().zip(z.iter().zip(u)).zip(targets) {
                *out = target.weight
                    * F::loss_terms(z + chunk.step * u, 0, target.label, summary, params)
                        .derivative;
            }
        }
        LossQuery::Curvatures | LossQuery::HessianProduct(_) => {
            let is_product = matches!(chunk.query, LossQuery::HessianProduct(_));
            for ((out, (&z, &u)), target) in out.iter_mut().zip(z.iter().zip(u)).zip(targets) {
                let direction = if is_product { u } else { 1.0 };
                *out = target.weight
                    * F::loss_terms(z, 0, target.label, summary, params).curvature
                    * direction;
            }
        }
        LossQuery::Linearized(_) => {
            for ((out, (&z, &u)), target) in out.iter_mut().zip(z.iter().zip(u)).zip(targets) {
                let terms = F::loss_terms(z, 0, target.label, summary, params);
                *out = target.weight * (terms.derivative + terms.curvature * (u - z));
            }
        }
        LossQuery::Trial { .. } => {
            for start in (0..len).step_by(LANES) {
                // Lanes past the end repeat the last row, with no weight.
                let last = len - 1 - start;
                let mut rows = [[0.0; LANES]; 5];
                #[allow(clippy::needless_range_loop, reason = "a lane runs across several arrays")]
                for lane in 0..LANES {
                    let i = start + lane.min(last);
                    let direction = if lane <= last { u[i] } else { 0.0 };
                    let weight = if lane <= last { targets[i].weight } else { 0.0 };
                    let row = [z[i], direction, targets[i].label, weight, out[i]];
                    (0..5).for_each(|field| rows[field][lane] = row[field]);
                }
                for lane in 0..LANES {
                    let [z, direction, label, weight, old] = from_fn(|field| rows[field][lane]);
                    let terms =
                        F::loss_terms(z + chunk.step * direction, 0, label, summary, params);
                    let derivative = weight * terms.derivative;
                    let row_sums = TrialSums {
                        slope: derivative * direction,
                        curvature: weight * terms.curvature * direction * direction,
                        loss: weight * terms.loss,
                        slope_change: (derivative - old) * direction,
                    }
                    .pack();
                    (0..4).for_each(|i| sums[i][lane] += row_sums[i]);
                }
            }
        }
    }
    sums.map(|lanes| lanes.iter().sum::<f32>().into())
}

thread_local! {
    /// The terms of one row's classes. The vector is reused, so that only a thread's first step allocates.
    static ROW_TERMS: Cell<Vec<LossTerms>> = const { Cell::new(Vec::new()) };
}

#[inline(always)]
fn coupled_margins<F: MarginFormula>(chunk: &Chunk<'_>, out: &mut [f32]) -> [f64; 4] {
    let mut sums = [0.0; 4];
    let mut row_terms = ROW_TERMS.take();
    let rows = chunk.z.chunks(chunk.classes).zip(chunk.u.chunks(chunk.classes)).zip(chunk.targets);
    for (((z, u), target), out) in rows.zip(out.chunks_mut(out.len() / chunk.targets.len())) {
        let margins = z.iter().zip(u).map(|(z, u)| z + chunk.step * u);
        let summary = F::summarize(margins.clone(), target.label);
        row_terms.clear();
        row_terms.extend(
            margins
                .enumerate()
                .map(|(k, z)| F::loss_terms(z, k, target.label, summary, chunk.params)),
        );
        if let LossQuery::Curvatures = chunk.query {
            let trace: f32 =
                row_terms.iter().map(|terms| terms.curvature * (1.0 - terms.curvature)).sum();
            out[0] = target.weight * trace / (chunk.classes as f32 - 1.0).max(1.0);
            continue;
        }
        let is_expanded = matches!(chunk.query, LossQuery::Linearized(_));
        let directions = z.iter().zip(u).map(|(z, &u)| if is_expanded { u - z } else { u });
        let mean: f32 = row_terms
            .iter()
            .zip(directions.clone())
            .map(|(terms, direction)| terms.curvature * direction)
            .sum();
        for ((terms, direction), out) in row_terms.iter().zip(directions).zip(out) {
            let derivative = target.weight * terms.derivative;
            let hessian_product = target.weight * terms.curvature * (direction - mean);
            match chunk.query {
                LossQuery::Derivatives | LossQuery::Lookahead { .. } => *out = derivative,
                LossQuery::HessianProduct(_) => *out = hessian_product,
                LossQuery::Linearized(_) => *out = derivative + hessian_product,
                LossQuery::Trial { .. } => {
                    let row_sums = TrialSums {
                        slope: derivative * direction,
                        curvature: hessian_product * (direction - mean),
                        loss: target.weight * terms.loss,
                        slope_change: (derivative - *out) * direction,
                    };
                    sums = add_sums(sums, row_sums.pack().map(f64::from));
                }
                LossQuery::Curvatures => unreachable!("it has one output for each row"),
            }
        }
    }
    ROW_TERMS.set(row_terms);
    sums
}
