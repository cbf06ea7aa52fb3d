//! A linear model's loss as a function of a few of its weights, while the others stay where they are.
//!
//! The margins move with each step, and are never recomputed from the weights. So they keep the digits that rounding the
//! weights to `f32` would lose, and their derivatives make good dual variables.

mod column_major;
mod hessian;

use std::sync::Arc;

pub(crate) use column_major::{ColumnEntry, ColumnMajor};
pub(crate) use hessian::{MAX_SPARSE_GRAM_WIDTH, RowCurvatures};

use super::design::norm_bound;
use super::{DesignMatrix, LinearObjective};
use crate::data::ColumnSelection;
use crate::device::op::{LossQuery, MarginLoss, MatTVec, Op, Pass, Shard, TrialSums, workspace};
use crate::device::{Buffer, Stream, Sums};
use crate::vector::Combine;
use crate::{Error, Result};

/// Columns are copied only if they hold less than this fraction of the data.
const MAX_COPIED_FRACTION: f64 = 0.7;

/// Some of the weights, and the columns that they multiply. Its vectors have one value for each of those weights.
pub(crate) struct Restriction {
    /// The weights' sorted indices in a point.
    pub indices: Vec<usize>,
    /// The mean number of values that a pass reads in a row.
    pub row_len: f64,
    columns: Columns,
}

enum Columns {
    OnDevice(DeviceColumns),
    OnHost(Arc<ColumnMajor>),
}

struct DeviceColumns {
    /// A copy of the weights' columns, or else the design matrix's own shards.
    shards: Vec<Shard>,
    is_copy: bool,
    /// Each weight's index in a vector over the shards' columns.
    positions: Vec<usize>,
    step: Buffer,
    gradient: Buffer,
    partial_sums: Option<Buffer>,
}

/// The mean loss at some multiple of a step.
#[derive(Clone, Copy)]
pub(crate) struct Trial {
    pub loss: f64,
    /// Its slope along the step, less that at the start.
    pub slope_change: f64,
}

impl Restriction {
    /// For a device that is the host, which can read a copy by columns.
    pub fn on_host(design: &DesignMatrix, indices: Vec<usize>, columns: Arc<ColumnMajor>) -> Self {
        let row_len =
            indices.iter().map(|index| design.column_density(index / design.classes)).sum();
        Self { indices, row_len, columns: Columns::OnHost(columns) }
    }

    /// Copies the weights' columns, if they are few and there is room. It reuses the memory of the `previous` copy.
    pub fn on_device(
        design: &DesignMatrix,
        stream: &mut Stream,
        indices: Vec<usize>,
        previous: Option<Self>,
    ) -> Result<Self> {
        let DesignMatrix { device, classes, .. } = design;
        let mut columns = Vec::from_iter(indices.iter().map(|index| index / classes));
        columns.dedup();
        let row_len: f64 = columns.iter().map(|&column| design.column_density(column)).sum();
        let spare = match previous.map(|previous| previous.columns) {
            Some(Columns::OnDevice(DeviceColumns { shards, is_copy: true, .. })) => shards,
            _ => Vec::new(),
        };
        let words =
            (row_len * design.rows() as f64) as usize * if design.is_sparse() { 2 } else { 1 };
        // Sparse rows also gain by shorter vectors.
        let pays = row_len < MAX_COPIED_FRACTION * design.mean_row_len as f64
            || 2 * columns.len() < design.width();
        let copy = match pays && device.fits_budget(2 * words) {
            true => copy_columns(design, stream, &columns, spare),
            false => Ok(None),
        }?;

        let is_copy = copy.is_some();
        let position = |&index: &usize| match is_copy {
            true => {
                columns.partition_point(|&column| column < index / classes) * classes
                    + index % classes
            }
            false => index,
        };
        let shards = copy.unwrap_or_else(|| design.shards.clone());
        let len = shards[0].width * classes;
        let columns = DeviceColumns {
            is_copy,
            positions: indices.iter().map(position).collect(),
            step: device.alloc(len)?,
            gradient: device.alloc(len)?,
            partial_sums: design.sum_scratch(&shards[0], len)?,
            shards,
        };
        let row_len = if is_copy { row_len } else { design.mean_row_len as f64 };
        Ok(Self { indices, row_len, columns: Columns::OnDevice(columns) })
    }

    /// Writes the margins of a point that is zero outside these weights, and has the given `values` in them.
    pub(super) fn margins(
        &self,
        design: &DesignMatrix,
        stream: &mut Stream,
        values: &[f32],
        out: &Buffer,
    ) -> Result<()> {
        match &self.columns {
            Columns::OnDevice(columns) => {
                columns.write_step(stream, values)?;
                design.margins_from(
                    &columns.shards,
                    stream,
                    &columns.step,
                    Some(&design.device_targets),
                    out,
                )
            }
            Columns::OnHost(columns) => {
                let mut margins = columns.products(&self.indices, values);
                for (row, target) in margins.chunks_exact_mut(design.classes).zip(&design.targets) {
                    row.iter_mut().for_each(|z| *z -= target.offset);
                }
                stream.write(out.all(), &margins)
            }
        }
    }
}

/// It is `None` if memory runs out.
fn copy_columns(
    design: &DesignMatrix,
    stream: &mut Stream,
    columns: &[usize],
    spare: Vec<Shard>,
) -> Result<Option<Vec<Shard>>> {
    let norm = |column: usize| norm_bound(design.mean_squares[column], design.rows());
    let selection = ColumnSelection::new(&design.device, stream, &design.shards[0], columns, norm)?;
    let mut spare = spare.into_iter().map(|shard| shard.entries);
    let copy = |shard: &Shard| selection.copy(stream, shard, 0..shard.rows, None, spare.next());
    match design.shards.iter().map(copy).collect() {
        Err(Error::OutOfMemory(_)) => stream.finish().map(|()| None),
        copied => copied.map(Some),
    }
}

impl DeviceColumns {
    fn row_mean<'a>(&'a self, design: &DesignMatrix, coefficients: &'a Buffer) -> MatTVec<'a> {
        let sums = self.partial_sums.as_ref();
        let mat_t_vec = MatTVec::new(&self.shards, coefficients.all(), sums, self.gradient.all());
        MatTVec { scale: (design.rows() as f32).recip(), ..mat_t_vec }
    }

    fn write_step(&self, stream: &mut Stream, values: &[f32]) -> Result<()> {
        let mut vector = vec![0.0; self.step.len()];
        self.positions.iter().zip(values).for_each(|(&at, &value)| vector[at] = value);
        stream.write(self.step.all(), &vector)
    }

    fn of_weights(&self, vector: &[f32]) -> Vec<f64> {
        self.positions.iter().map(|&position| vector[position].into()).collect()
    }
}

impl LinearObjective<'_> {
    /// Waits for the loss's gradient in all weights, at the current margins.
    pub fn fetch_gradient(&self, stream: &mut Stream) -> Result<Vec<f32>> {
        let to = &self.scratch.row_mean;
        stream.record(Op::MatTVec(self.row_mean(&self.current.derivatives, None, to)))?;
        stream.fetch(to.all())
    }

    /// Makes the current margins those of `x`, and waits for the loss's gradient in all weights.
    pub fn fetch_gradient_at(&self, stream: &mut Stream, x: &Buffer) -> Result<Vec<f32>> {
        let to = &self.scratch.row_mean;
        stream.record(self.gradient_pass(x, self.row_mean(&self.current.derivatives, None, to)))?;
        stream.fetch(to.all())
    }

    /// Waits for the loss's gradient in some weights, at the current margins.
    pub fn restricted_gradient(&self, stream: &mut Stream, set: &Restriction) -> Result<Vec<f64>> {
        let derivatives = &self.current.derivatives;
        Ok(match &set.columns {
            Columns::OnHost(columns) => {
                columns.row_mean(&set.indices, &stream.fetch(derivatives.all())?)
            }
            Columns::OnDevice(columns) => {
                stream.record(Op::MatTVec(columns.row_mean(self.design, derivatives)))?;
                columns.of_weights(&stream.fetch(columns.gradient.all())?)
            }
        })
    }

    /// Sets the step that trials are taken along, and tries the whole of it. If that costs no second read of the rows, it
    /// also returns the gradient there.
    pub fn propose_step(
        &self,
        stream: &mut Stream,
        set: &Restriction,
        step: &[f64],
    ) -> Result<(Trial, Option<Vec<f64>>)> {
        let (products, coefficients) = (self.scratch.products.all(), &self.scratch.coefficients);
        let step = &Vec::from_iter(step.iter().map(|&change| change as f32));
        let columns = match &set.columns {
            Columns::OnDevice(columns) => columns,
            Columns::OnHost(columns) => {
                stream.write(products, &columns.products(&set.indices, step))?;
                return Ok((self.try_step(stream, 1.0)?, None));
            }
        };
        columns.write_step(stream, step)?;
        self.space.set_scalar(stream, workspace::LOOKAHEAD_STEP, 1.0)?;
        let ahead = LossQuery::Lookahead { u: products, workspace: &self.space.workspace };
        stream.record(Op::Pass(Pass {
            x: columns.step.all(),
            offsets: None,
            products,
            loss: Some(MarginLoss { out: coefficients.all(), ..self.loss_query(ahead) }),
            mat_t_vec: columns.row_mean(self.design, coefficients),
        }))?;
        let gradient = stream.read(&[columns.gradient.all()])?;
        let trial = self.try_step(stream, 1.0)?;
        Ok((trial, Some(columns.of_weights(&gradient.wait()?))))
    }

    /// Waits for the loss at a multiple of the proposed step.
    pub fn try_step(&self, stream: &mut Stream, length: f64) -> Result<Trial> {
        self.space.set_scalar(stream, workspace::TRIAL_STEP, length as f32)?;
        let query =
            LossQuery::Trial { u: self.scratch.products.all(), workspace: &self.space.workspace };
        stream.record(Op::MarginLoss(self.loss_query(query)))?;
        let means =
            self.space.fetch_trial(stream)?.map(|sum| (sum / self.design.rows() as f64) as f32);
        let TrialSums { loss, slope_change, .. } = TrialSums::unpack(means);
        Ok(Trial { loss: loss.into(), slope_change: slope_change.into() })
    }

    /// Moves the margins by a multiple of the proposed step.
    pub fn take_step(&self, stream: &mut Stream, length: f64) -> Result<()> {
        let scales = Combine::new(1.0, length as f32);
        self.space.combine(stream, &self.current.margins, scales, &self.scratch.products)?;
        stream.record(Op::MarginLoss(self.loss_query(LossQuery::Derivatives)))
    }

    /// Waits for the mean loss at the current margins. No step is proposed afterwards.
    pub fn fetch_loss(&self, stream: &mut Stream) -> Result<f64> {
        stream.record(Op::Clear(self.scratch.products.all()))?;
        Ok(self.try_step(stream, 0.0)?.loss)
    }
}
