//! A linear model's data on a device.
//!
//! With an intercept, dense columns and regression targets are centred, which changes nothing but the intercept's
//! meaning. The intercept is the weight of a column of ones, after the features.

mod columns;
mod upload;

use ndarray::{Array1, ArrayView2};
pub(super) use upload::norm_bound;

use crate::device::op::{MatVec, Op, RowTarget, Shard};
use crate::device::{Buffer, Stream};
use crate::loss::LinearLoss;
use crate::penalty::Penalty;
use crate::ranks::RowPartition;
use crate::weights::{Layer, ModelOffsets, Weights};
use crate::{Device, Ranks, Result};

/// The number of rows from which a Hessian is estimated.
pub(super) const SAMPLE_ROWS: usize = 1 << 13;

pub(crate) struct DesignMatrix {
    pub device: Device,
    pub loss: LinearLoss,
    /// The bound on the loss's curvature. For a loss that has none it is a typical curvature, or the inverse of the width
    /// over which a corner is first rounded.
    pub smoothness: f64,
    pub intercept: bool,
    pub features: usize,
    /// The number of margins that a row has. It is 1 except under the softmax.
    pub classes: usize,
    /// This rank's rows.
    pub shards: Vec<Shard>,
    pub partition: RowPartition,
    pub is_streamed: bool,
    /// The mean number of entries that the first shard stores in a row.
    pub mean_row_len: usize,
    /// The largest sample weight, and at least 1.
    pub(super) max_row_weight: f64,
    pub(super) targets: Vec<RowTarget>,
    pub(super) device_targets: Buffer,
    /// The mean square of each column, after centring.
    pub(super) mean_squares: Vec<f64>,
    /// The mean square of each column without its outliers: see [`columns`].
    pub inlier_mean_squares: Vec<f64>,
    /// The squared norm of the vector of feature means, after centring.
    pub(super) squared_norm_of_mean: f64,
    /// If the data is sparse, the number of rows that store each column.
    pub(super) sparse_column_counts: Option<Vec<u32>>,
    /// The mean loss at a point of zeros.
    pub(super) null_loss: f64,
    /// The part of the centring that a fitted model stores in `f64`.
    pub offsets: ModelOffsets,
    /// The rest of the centring, of each feature and of the targets. It is folded into a model's bias.
    shifts: Vec<f32>,
    target_centre: f64,
}

impl DesignMatrix {
    /// The number of rows on all ranks together.
    pub fn rows(&self) -> usize {
        self.partition.total_rows
    }

    pub fn local_rows(&self) -> usize {
        self.targets.len()
    }

    pub fn ranks(&self) -> &Ranks {
        &self.partition.ranks
    }

    /// The number of columns, with the intercept's and the padding.
    pub fn width(&self) -> usize {
        self.mean_squares.len()
    }

    pub fn is_sparse(&self) -> bool {
        self.sparse_column_counts.is_some()
    }

    /// The trace of the loss's Hessian in the features' weights, at its greatest curvature. It is 1 if they are all zero.
    pub fn feature_trace(&self) -> f64 {
        let trace = self.smoothness * self.inlier_mean_squares[..self.features].iter().sum::<f64>();
        if trace > 1e-30 { trace } else { 1.0 }
    }

    /// The number of entries that each column stores.
    pub(super) fn column_counts(&self) -> impl Iterator<Item = usize> {
        let counts = self.sparse_column_counts.as_ref();
        (0..self.width())
            .map(move |column| counts.map_or(self.rows(), |counts| counts[column] as usize))
    }

    /// The mean number of entries that a row stores in a column.
    pub fn column_density(&self, column: usize) -> f64 {
        let counts = self.sparse_column_counts.as_ref();
        counts.map_or(1.0, |counts| f64::from(counts[column]) / self.rows() as f64)
    }

    /// The number of penalised weights. They come first in a point.
    pub fn penalized_len(&self) -> usize {
        self.features * self.classes
    }

    /// The indices of the intercepts in a point. The range is empty if there are none.
    pub fn intercepts(&self) -> std::ops::Range<usize> {
        self.penalized_len()..(self.features + usize::from(self.intercept)) * self.classes
    }

    /// `out = rows · x`, less the offsets of `targets`.
    pub(super) fn margins(
        &self,
        stream: &mut Stream,
        x: &Buffer,
        targets: Option<&Buffer>,
        out: &Buffer,
    ) -> Result<()> {
        self.margins_from(&self.shards, stream, x, targets, out)
    }

    /// [`margins`](Self::margins), for `shards` that hold some columns of these rows.
    pub(super) fn margins_from(
        &self,
        shards: &[Shard],
        stream: &mut Stream,
        x: &Buffer,
        targets: Option<&Buffer>,
        out: &Buffer,
    ) -> Result<()> {
        shards.iter().try_for_each(|shard| {
            let first = shard.first_row * self.classes;
            let out = out.span(first..first + shard.rows * self.classes);
            stream.record(Op::MatVec(MatVec { targets, ..MatVec::new(shard, x.all(), out) }))
        })
    }

    /// The partial sums of a plain sum of `len` values over shards like this one. The CPU backend has its own.
    pub(super) fn sum_scratch(&self, shard: &Shard, len: usize) -> Result<Option<Buffer>> {
        let device = &self.device;
        let alloc = || device.alloc(shard.scratch_len(len, device.max_scratch_words().max(len)));
        device.limits().is_queued.then(alloc).transpose()
    }

    /// The features whose mean square is dominated by a few outliers.
    pub fn outlier_features(&self) -> impl Iterator<Item = usize> {
        (0..self.features).filter(|&j| self.mean_squares[j] > self.inlier_mean_squares[j])
    }

    /// How far each of this rank's rows is on the correct side at `point`. Under the softmax, a row has one such margin
    /// against each other class.
    pub fn signed_margins(&self, stream: &mut Stream, point: &[f32]) -> Result<Vec<f32>> {
        let x = self.device.upload(stream, point)?;
        let margins = self.device.alloc(self.local_rows() * self.classes)?;
        self.margins(stream, &x, None, &margins)?;
        let mut signed = Vec::new();
        for (z, target) in
            stream.fetch(margins.all())?.chunks_exact(self.classes).zip(&self.targets)
        {
            let class = target.label as usize;
            match z {
                [only] => signed.push(target.label * only),
                _ => signed.extend((0..z.len()).filter(|&k| k != class).map(|k| z[class] - z[k])),
            }
        }
        Ok(signed)
    }

    /// This rank's part of the first `max_rows` rows of all ranks, and its number of rows.
    pub(super) fn sample(&self, max_rows: usize) -> (Vec<Shard>, usize) {
        let rows = self.partition.local_range(0..max_rows).len().max(1);
        let leading = self.shards.iter().take_while(|shard| shard.first_row < rows);
        let truncated =
            |shard: &Shard| Shard { rows: shard.rows.min(rows - shard.first_row), ..shard.clone() };
        (leading.map(truncated).collect(), rows)
    }

    /// A class's intercept in `point`, less its bias in the model.
    fn intercept_shift(&self, point: &[f32], class: usize) -> f64 {
        let weights = point[class..].iter().step_by(self.classes);
        weights
            .zip(&self.shifts)
            .filter(|(w, _)| **w != 0.0)
            .map(|(&w, &shift)| f64::from(w) * f64::from(shift))
            .sum::<f64>()
            - self.target_centre
    }

    /// The model's bias for each class, before it is rounded to `f32`.
    pub(super) fn biases(&self, point: &[f32]) -> Vec<f64> {
        let bias = |class| {
            let intercept = point[self.intercepts()].get(class);
            intercept.map_or(0.0, |&b| f64::from(b) - self.intercept_shift(point, class))
        };
        (0..self.classes).map(bias).collect()
    }

    pub fn to_weights(&self, point: &[f32]) -> Weights {
        let by_feature =
            ArrayView2::from_shape((self.features, self.classes), point).expect("a whole point");
        let weight = by_feature.t().as_standard_layout().into_owned();
        let bias = Array1::from_iter(self.biases(point).into_iter().map(|bias| bias as f32));
        Weights::with_offsets(vec![Layer { weight, bias }], self.offsets.clone())
    }

    /// The point that holds `start`, or else zeros, clamped to the penalty's bounds.
    pub fn initial_point(&self, start: Option<&Weights>, penalty: &Penalty) -> Vec<f32> {
        let start = start.map(|weights| weights.rebased(&self.offsets));
        let start = start.as_ref().map(|weights| &weights.layers[0]);
        let (low, high) = penalty.f32_bounds();
        let mut point = vec![0.0; self.width() * self.classes];
        for (index, w) in point[..self.penalized_len()].iter_mut().enumerate() {
            let (feature, class) = (index / self.classes, index % self.classes);
            // A column of zeros changes no loss, so sparse steps would never reach its weight.
            let start = start.filter(|_| self.mean_squares[feature] > 0.0);
            *w = start.map_or(0.0, |layer| layer.weight[(class, feature)]).clamp(low, high);
        }
        let biases = start.iter().flat_map(|layer| &layer.bias);
        for (class, (index, &bias)) in self.intercepts().zip(biases).enumerate() {
            point[index] = (f64::from(bias) + self.intercept_shift(&point, class)) as f32;
        }
        point
    }
}
