//! Seeded random inputs.

use std::sync::LazyLock;

use ndarray::Array2;
use rand::RngExt;

use crate::data::{BatchSampler, SeedPurpose, dense_size, seeded_rng};
use crate::device::{Buffer, Csr, Curvature, Stream};
use crate::linear::{DesignMatrix, LinearObjective, Preconditioning, ProblemData};
use crate::loss::Predicts;
use crate::nn::Scaling;
use crate::objective::{CurvatureProduct, LossAccumulator, Objective};
use crate::penalty::Penalty;
use crate::solvers::DeviceMlp;
use crate::{
    Activation, Dataset, Device, Features, Loss, Mlp, Model, Precision, Ranks, Result, Weights,
};

/// Random values, uniform in ±1.
pub(super) fn noise(len: usize, seed: u64) -> Vec<f32> {
    let mut random = seeded_rng(seed, SeedPurpose::ShardAssignment);
    (0..len).map(|_| 2.0 * random.random::<f32>() - 1.0).collect()
}

pub(super) fn noise_matrix(rows: usize, columns: usize, seed: u64) -> Array2<f32> {
    Array2::from_shape_vec((rows, columns), noise(rows * columns, seed)).expect("the length fits")
}

/// A problem with no intercept, weights or preprocessing.
pub(super) fn problem_data(data: Dataset, loss: Loss) -> ProblemData {
    ProblemData {
        total_weight: data.rows() as f64,
        data,
        loss: loss.into(),
        score_offsets: None,
        intercept: false,
        class_weights: Vec::new(),
        compression: Default::default(),
        standardization: None,
    }
}

/// The objective whose full gradient is timed.
pub(super) fn ridge_objective<'a>(
    design: &'a DesignMatrix,
    stream: &mut Stream,
) -> Result<LinearObjective<'a>> {
    static RIDGE: LazyLock<Penalty> = LazyLock::new(|| Penalty::new(1e-4, 0.0));
    LinearObjective::new(design, &RIDGE, None, Preconditioning::Identity, stream)
}

/// The size of a linear problem whose data is about as hard as real data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// The number of rows.
    pub rows: usize,
    /// The number of features.
    pub features: usize,
    /// The number of values in each sparse row, at most half the features. `None` makes the rows dense.
    pub stored: Option<usize>,
}

impl Shape {
    /// The correlation of neighbouring dense columns, which gives a condition number near 1e4.
    const CORRELATION: f32 = 0.98;

    /// The size of the values and, in sparse rows, their column indices.
    pub fn bytes(self) -> f64 {
        self.rows as f64
            * self.stored.map_or(4.0 * self.features as f64, |stored| 8.0 * stored as f64)
    }

    /// Rows with noisy targets that suit `loss`: values, two classes, or three for the softmax.
    pub fn dataset(self, loss: Loss) -> Result<Dataset> {
        let (features, mut scores) =
            self.stored.map_or_else(|| self.dense(), |stored| Ok(self.sparse(stored)))?;
        let sum_of_squares: f64 = scores.iter().map(|&z| f64::from(z * z)).sum();
        let rms = (sum_of_squares / self.rows as f64).sqrt() as f32;
        for (z, noise) in scores.iter_mut().zip(noise(self.rows, 3)) {
            *z = 2.0 * *z / rms + noise + 0.25;
        }
        match loss.spec().predicts {
            Predicts::Values if loss.has_log_link() => {
                let has_zeros = loss.check_target(0.0).is_ok();
                let value =
                    |z: &f32| if has_zeros { (0.5 * z).exp().floor() } else { (0.5 * z).exp() };
                Dataset::values(features, ndarray::Array1::from_iter(scores.iter().map(value)))
            }
            Predicts::Values => Dataset::values(features, ndarray::Array1::from(scores)),
            Predicts::Labels => Dataset::values(
                features,
                scores.iter().map(|&z| f32::from(z > 0.0)).collect::<ndarray::Array1<_>>(),
            ),
            Predicts::Classes => Dataset::classes(
                features,
                scores.iter().map(|&z| u8::from(z > -1.0) + u8::from(z > 1.0)),
            ),
            Predicts::TwoClasses => Dataset::classes(features, scores.iter().map(|&z| z > 0.0)),
        }
    }

    /// This rank's partition of [`dataset`](Self::dataset).
    pub fn share(self, loss: Loss, ranks: &Ranks) -> Result<Dataset> {
        let all = self.dataset(loss)?;
        let start = |rank: usize| self.rows * rank / ranks.count();
        all.select_rows(&all.row_indices[start(ranks.rank())..start(ranks.rank() + 1)])?.pool(ranks)
    }

    /// Correlated dense rows, and their scores under random weights.
    fn dense(self) -> Result<(Features, Vec<f32>)> {
        let mut values = noise(dense_size(self.rows, self.features)?, 1);
        let true_weights = noise(self.features, 2);
        let noise_scale = (1.0 - Self::CORRELATION.powi(2)).sqrt();
        let mut scores = Vec::with_capacity(self.rows);
        for row in values.chunks_mut(self.features) {
            for column in 1..row.len() {
                row[column] = Self::CORRELATION * row[column - 1] + noise_scale * row[column];
            }
            scores.push(row.iter().zip(&true_weights).map(|(a, w)| a * w).sum());
        }
        let matrix = Array2::from_shape_vec((self.rows, self.features), values);
        Ok((matrix.expect("the length fits").into(), scores))
    }

    /// Sparse rows like TF-IDF's, and their scores under random weights. The rows have unit norm, the columns have
    /// Zipf's frequencies, and a rarer column has larger values.
    fn sparse(self, stored: usize) -> (Features, Vec<f32>) {
        let mut random = seeded_rng(1, SeedPurpose::ShardAssignment);
        let mut draw_column = || (self.features as f64 + 1.0).powf(random.random()) as usize - 1;
        let idf = |column: usize| (2.0 + column as f32).ln();
        let true_weights = noise(self.features, 2);
        let mut matrix = Csr::empty(self.features);
        let mut columns = Vec::new();
        let mut scores = Vec::new();
        for _ in 0..self.rows {
            while columns.len() < stored {
                columns.resize_with(stored, &mut draw_column);
                columns.sort_unstable();
                columns.dedup();
            }
            let norm = columns.iter().map(|&column| idf(column).powi(2)).sum::<f32>().sqrt();
            scores.push(columns.iter().map(|&column| idf(column) * true_weights[column]).sum());
            matrix.push_row(columns.drain(..).map(|column| (column, idf(column) / norm)));
        }
        (matrix.into(), scores)
    }
}

impl std::fmt::Display for Shape {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}x{}", self.rows, self.features)?;
        self.stored.iter().try_for_each(|stored| write!(f, "x{stored}"))
    }
}

/// A network and its data on a device, with one epoch's batches drawn.
pub(super) struct UploadedNetwork {
    pub mlp: DeviceMlp,
    pub sampler: BatchSampler,
    pub losses: LossAccumulator,
}

/// An untrained network, and data for it.
pub(crate) struct NetworkProblem {
    pub model: Model,
    pub data: Dataset,
    pub precision: Precision,
}

impl NetworkProblem {
    pub fn random(
        widths: &[usize],
        activation: Activation,
        loss: Loss,
        rows: usize,
    ) -> Result<Self> {
        let features = noise_matrix(rows, widths[0], 1);
        let outputs = widths[widths.len() - 1];
        let data = match loss.spec().predicts {
            Predicts::Classes | Predicts::TwoClasses => {
                Dataset::classes(features, (0..rows).map(|row| row % outputs))?
            }
            Predicts::Values => Dataset::values(features, 2.0 * noise_matrix(rows, outputs, 2))?,
            Predicts::Labels => Dataset::values(
                features,
                noise_matrix(rows, outputs, 2).mapv(|y| f32::from(y > 0.0)),
            )?,
        };
        let mlp = Mlp::new(&widths[1..widths.len() - 1]).activation(activation).loss(loss);
        Self::new(&mlp, data)
    }

    pub fn new(mlp: &Mlp, data: Dataset) -> Result<Self> {
        Ok(Self { model: mlp.initial_model(&data)?, data, precision: Precision::F32 })
    }

    pub(super) fn upload(
        &self,
        device: &Device,
        stream: &mut Stream,
        batch: usize,
    ) -> Result<UploadedNetwork> {
        let settings = Mlp::new(&[]).standardize(false).batch(batch);
        let scaling = Scaling::new(&self.data, settings.scaling_plan(&self.model))?;
        let model = Model { weights: scaling.unfold(&self.model.weights), ..self.model.clone() };
        let mlp = DeviceMlp::new(device, stream, &model, &self.data, scaling, &settings, None)?;
        let mut sampler = BatchSampler::new(device, &mlp.data.shards, batch)?;
        sampler.draw_epoch(stream, crate::Sampling::default(), 0, 1)?;
        let losses = LossAccumulator::new(device, self.data.rows(), batch)?;
        Ok(UploadedNetwork { mlp, sampler, losses })
    }

    /// The curvature of all rows as one batch, times `direction`. The weights must fit in one buffer.
    /// The product is taken twice, so that the second reuses the forward pass.
    pub fn curvature_product(
        &self,
        device: &Device,
        matrix: Curvature,
        direction: &Weights,
    ) -> Result<Weights> {
        let stream = &mut device.stream();
        let UploadedNetwork { mlp, sampler, .. } = self.upload(device, stream, self.data.rows())?;
        let direction = &mlp.parameters.architecture.layout.upload(device, stream, direction)?[0];
        let mut objective = mlp.objective(stream, Precision::F32)?;
        let to = &mlp.parameters.gradients[0];
        for is_repeated in [false, true] {
            let product = CurvatureProduct { matrix, direction, to, is_repeated };
            objective.curvature_product(stream, sampler.batch(0), product)?;
        }
        Ok(mlp.parameters.architecture.layout.unpack(&stream.fetch(to.all())?))
    }

    /// The mean loss of all rows as one batch, and its gradient.
    pub fn gradient(&self, device: &Device) -> Result<(f64, Weights)> {
        let stream = &mut device.stream();
        let rows = self.data.rows();
        let UploadedNetwork { mlp, sampler, losses } = self.upload(device, stream, rows)?;
        let batch = sampler.batches().next().expect("one batch");
        mlp.objective(stream, self.precision)?.gradient(stream, batch, losses.slots(0, rows))?;
        let spans: Vec<_> = mlp.parameters.gradients.iter().map(Buffer::all).collect();
        let gradient = mlp.parameters.architecture.layout.unpack(&stream.read(&spans)?.wait()?);
        Ok((LossAccumulator::mean(sampler.ranks(), &stream.fetch(losses.all())?, rows)?, gradient))
    }
}
