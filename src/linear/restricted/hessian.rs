//! The loss's Hessian in a few weights, at the current margins.
//!
//! With one margin in a row it is a weighted Gram matrix of their columns. Under the softmax, with the probabilities p, the
//! entry of the weights (j, k) and (j′, k′) is the mean of xⱼ·xⱼ′·pₖ·([k = k′] − pₖ′). That takes two Gram matrices: of the
//! columns times √p, whose entries count within a class, and of the columns times p.

use super::{Columns, DeviceColumns, Restriction};
use crate::Result;
use crate::data::ColumnSelection;
use crate::device::op::{ClassFactors, LossQuery, MarginLoss, MatTVec, Op, Shard};
use crate::device::{Buffer, Stream, padded};
use crate::linear::design::norm_bound;
use crate::linear::{DesignMatrix, LinearObjective};

const MAX_DENSE_GRAM_WIDTH: usize = 4096;
/// A GPU's thread loops over a 256th of the pairs of a sparse row's entries, and some drivers stop long loops.
pub(crate) const MAX_SPARSE_GRAM_WIDTH: usize = 2048;
/// The most values of the columns that are copied at a time, for a Gram matrix.
const MAX_COPIED_VALUES: usize = 1 << 23;
/// The shards are multiplied as they are if that is no more than this many times the width.
const MAX_UNCOPIED_WIDTH: f64 = 1.15;

/// What the Hessian needs to know of each row, divided by the number of rows.
pub(crate) enum RowCurvatures {
    /// The weighted second derivative of each row's loss.
    OneMargin(Vec<f32>),
    Softmax {
        /// Each row's weight.
        weights: Vec<f32>,
        /// Each row's probability of each class. These are not divided.
        probabilities: Vec<f32>,
    },
}

impl DesignMatrix {
    /// The most weights whose Hessian can be summed as a matrix.
    pub fn max_gram_width(&self) -> usize {
        let mut width = if self.is_sparse() { MAX_SPARSE_GRAM_WIDTH } else { MAX_DENSE_GRAM_WIDTH };
        let fits = |words: usize| {
            self.device.fits_budget(4 * words) && words <= self.device.limits().max_binding_words
        };
        while width > 16 && !fits(2 * width * width) {
            width = width * 3 / 4;
        }
        width
    }
}

impl LinearObjective<'_> {
    /// Waits for the rows' curvatures.
    pub fn row_curvatures(&self, stream: &mut Stream) -> Result<RowCurvatures> {
        let design = self.design;
        let scale = (design.rows() as f32).recip();
        if design.classes > 1 {
            let weights = design.targets.iter().map(|target| scale * target.weight).collect();
            let probabilities = self.probabilities(stream, design.rows())?;
            return Ok(RowCurvatures::Softmax { weights, probabilities });
        }
        self.record_curvatures(stream, design.rows())?;
        let mut curvatures = stream.fetch(self.scratch.coefficients.all())?;
        curvatures.iter_mut().for_each(|curvature| *curvature *= scale);
        Ok(RowCurvatures::OneMargin(curvatures))
    }

    /// Waits for the Hessian of the mean loss of the first `rows` rows, row by row.
    pub fn restricted_hessian(
        &self,
        stream: &mut Stream,
        set: &Restriction,
        rows: usize,
    ) -> Result<Vec<f32>> {
        let Columns::OnDevice(columns) = &set.columns else {
            unreachable!("the host needs no matrix")
        };
        let (design, count) = (self.design, set.indices.len());
        let gram =
            RestrictedGram { design, set, columns, rows, coefficients: &self.scratch.coefficients };
        if design.classes == 1 {
            self.record_curvatures(stream, rows)?;
            return gram.sum(stream, None);
        }
        self.row_weights(stream, rows)?;
        let probabilities = self.probabilities(stream, rows)?;
        let roots = Vec::from_iter(probabilities.iter().map(|p| p.sqrt()));
        let mut classes =
            Vec::from_iter(set.indices.iter().map(|index| (index % design.classes) as u32));
        classes.resize(padded(count), 0);
        let column_classes = &design.device.upload(stream, &classes)?;
        let mut times = |factors: &[f32]| {
            let values = &design.device.upload(stream, factors)?;
            gram.sum(stream, Some(ClassFactors { values, classes: design.classes, column_classes }))
        };
        let (mut hessian, within_classes) = (times(&probabilities)?, times(&roots)?);
        for (at, (entry, within)) in hessian.iter_mut().zip(within_classes).enumerate() {
            let (row, column) = (at / count, at % count);
            // The diagonal is raised by what the difference may have lost to rounding.
            let within = if row == column { within * (1.0 + 1e-6) } else { within };
            *entry = if classes[row] == classes[column] { within - *entry } else { -*entry };
        }
        Ok(hessian)
    }

    /// Puts the curvatures of the first `rows` rows in the scratch's coefficients.
    fn record_curvatures(&self, stream: &mut Stream, rows: usize) -> Result<()> {
        stream.record(Op::MarginLoss(MarginLoss {
            z: self.current.margins.span(0..rows),
            out: self.scratch.coefficients.span(0..rows),
            ..self.loss_query(LossQuery::Curvatures)
        }))
    }

    /// Waits for the softmax's probabilities in the first `rows` rows.
    fn probabilities(&self, stream: &mut Stream, rows: usize) -> Result<Vec<f32>> {
        let classes = self.design.classes;
        let mut values = stream.fetch(self.current.derivatives.span(0..rows * classes))?;
        for (row, target) in values.chunks_exact_mut(classes).zip(&self.design.targets) {
            row.iter_mut()
                .for_each(|derivative| *derivative /= target.weight.max(f32::MIN_POSITIVE));
            row[target.label as usize] += 1.0;
            // A product of tiny factors would be denormal, and slow.
            row.iter_mut().for_each(|p| *p = if *p > 1e-12 { p.min(1.0) } else { 0.0 });
        }
        Ok(values)
    }
}

/// The mean over the first `rows` rows of coefficient·x·xᵀ, where x holds a row's value for each weight of a set.
struct RestrictedGram<'a> {
    design: &'a DesignMatrix,
    set: &'a Restriction,
    columns: &'a DeviceColumns,
    rows: usize,
    coefficients: &'a Buffer,
}

impl RestrictedGram<'_> {
    /// Waits for the matrix of the values times any `factors`.
    fn sum(&self, stream: &mut Stream, factors: Option<ClassFactors<'_>>) -> Result<Vec<f32>> {
        let Self { design, set, columns, rows, .. } = *self;
        let (device, count) = (&design.device, set.indices.len());
        let leading = columns.shards.iter().take_while(|shard| shard.first_row < rows);
        let shards =
            Vec::from_iter(leading.map(|shard| Shard {
                rows: shard.rows.min(rows - shard.first_row),
                ..shard.clone()
            }));
        let mut total = Vec::new();
        if factors.is_none() && shards[0].width as f64 <= MAX_UNCOPIED_WIDTH * count as f64 + 4.0 {
            return self.add(stream, &shards, &columns.positions, &mut total).map(|()| total);
        }

        let sources = Vec::from_iter(columns.positions.iter().map(|at| at / design.classes));
        let norm = |source: usize| {
            let index = set.indices[sources.partition_point(|&other| other < source)];
            norm_bound(design.mean_squares[index / design.classes], design.rows())
        };
        let selection = ColumnSelection::new(device, stream, &shards[0], &sources, norm)?;
        let max_values = MAX_COPIED_VALUES.min(device.max_chunk_words())
            / if design.is_sparse() { 2 } else { 1 };
        let max_row_len = shards
            .iter()
            .flat_map(|shard| &shard.sparse)
            .map(|s| s.max_row_len * design.classes)
            .max();
        let chunk_rows =
            (max_values / max_row_len.unwrap_or(count).clamp(1, selection.width)).max(1);
        let positions = Vec::from_iter(0..count);
        let mut spare = None;
        for shard in &shards {
            for first in (0..shard.rows).step_by(chunk_rows) {
                let chunk = first..shard.rows.min(first + chunk_rows);
                let copy = selection.copy(stream, shard, chunk, factors, spare.take())?;
                self.add(stream, std::slice::from_ref(&copy), &positions, &mut total)?;
                spare = Some(copy.entries);
            }
        }
        Ok(total)
    }

    /// Adds the terms of consecutive `shards` to `total`, whose rows and columns are theirs at the sorted `positions`. It is
    /// empty before the first.
    fn add(
        &self,
        stream: &mut Stream,
        shards: &[Shard],
        positions: &[usize],
        total: &mut Vec<f32>,
    ) -> Result<()> {
        let (device, width, first) = (&self.design.device, shards[0].width, shards[0].first_row);
        let rows: usize = shards.iter().map(|shard| shard.rows).sum();
        let out = device.alloc(width * width)?;
        let scratch = self.design.sum_scratch(&shards[0], out.len())?;
        let mat_t_vec = MatTVec::new(
            shards,
            self.coefficients.span(first..first + rows),
            scratch.as_ref(),
            out.all(),
        );
        stream.record(Op::MatTVec(MatTVec {
            gram: true,
            scale: (self.rows as f32).recip(),
            ..mat_t_vec
        }))?;
        let (mut gram, count) = (stream.fetch(out.all())?, positions.len());
        for (at, &row) in positions.iter().enumerate() {
            match positions[count - 1] + 1 == count {
                true => gram.copy_within(row * width..row * width + count, at * count),
                false => (at * count..)
                    .zip(positions)
                    .for_each(|(to, column)| gram[to] = gram[row * width + column]),
            }
        }
        gram.truncate(count * count);
        match total.is_empty() {
            true => *total = gram,
            false => total.iter_mut().zip(gram).for_each(|(sum, term)| *sum += term),
        }
        Ok(())
    }
}
