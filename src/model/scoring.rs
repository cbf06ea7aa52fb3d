//! Running a model on rows in host memory.

use std::sync::Arc;

use ndarray::Array2;

use super::{Model, Predictions};
use crate::data::{BatchSampler, ExactColumns, Offsets, Shards, check_finite};
use crate::device::op::{Gather, Op};
use crate::device::{HostMatrix, HostRows, Standardizer, padded};
use crate::nn::Network;
use crate::weights::{ModelOffsets, Weights};
use crate::{Dataset, Device, Error, Result};

impl Model {
    pub(super) fn predict_dataset(&self, device: &Device, data: &Dataset) -> Result<Predictions> {
        self.predict_listed(device, data, &data.row_indices)
    }

    /// Scores any rows of a data set's matrix.
    pub(crate) fn predict_listed(
        &self,
        device: &Device,
        data: &Dataset,
        rows: &[u32],
    ) -> Result<Predictions> {
        self.predict_rows(device, data.matrix.clone(), &data.exact_columns, &data.offsets, rows)
    }

    /// Scores the listed rows of a matrix, from which `data_offsets` have already been subtracted.
    pub(super) fn predict_rows(
        &self,
        device: &Device,
        matrix: HostMatrix,
        exact: &ExactColumns,
        data_offsets: &Offsets,
        rows: &[u32],
    ) -> Result<Predictions> {
        let (features, outputs) = (self.features(), self.outputs());
        if matrix.columns() != features {
            let given = matrix.columns();
            return Err(Error::Shape(format!("the model takes {features} features, not {given}")));
        }
        crate::memory::check_available(4.0 * rows.len() as f64 * outputs as f64, || {
            format!("scoring {} rows by {outputs} outputs", rows.len())
        })?;
        let exact = &mut exact.clone();
        let matrix = self.weights.compression.apply(matrix, exact, data_offsets)?;
        // A column that is known only in `f32` loses nothing if an `f32` is subtracted as it is uploaded.
        let targets = &self.weights.offsets.targets;
        let (exact_offsets, rounded_offsets): (Vec<_>, Vec<_>) =
            self.feature_offsets().iter().partition(|&(column, _)| exact.contains(column));
        let mut shifts = Standardizer::identity(features);
        rounded_offsets.iter().for_each(|&(column, offset)| shifts.mean[column] = offset as f32);
        let exact_offsets = Offsets::from_iter(exact_offsets);
        let matrix = &exact.recentre(matrix, data_offsets, &exact_offsets)?;
        let mut subtracted = Offsets::default();
        match &self.input_layer {
            Some(layer) => shifts = layer.standardizer(&exact_offsets),
            None => {
                let rounded =
                    rounded_offsets.iter().map(|&(column, _)| (column, shifts.mean[column].into()));
                subtracted = rounded.chain(exact_offsets.iter()).collect();
            }
        }
        let weights =
            &self.weights.rebased(&ModelOffsets { features: subtracted, targets: targets.clone() });
        let scores = match rows {
            [] => Vec::new(),
            _ if self.linear => {
                crate::linear::score(device, &weights.layers[0], matrix, shifts.mean, rows)?
            }
            _ => self.network_scores(device, weights, matrix, Arc::new(shifts), rows)?,
        };
        let mut scores = Array2::from_shape_vec((rows.len(), outputs), scores).expect("a row each");
        if self.loss.has_log_link() {
            scores.mapv_inplace(f32::exp);
        }
        check_finite(scores.view(), "the features are too large for the model: score")?;
        Ok(Predictions::new(scores, targets, self.labels.clone(), self.loss))
    }

    /// Scores the listed rows a shard at a time, so the device need not hold them all.
    fn network_scores(
        &self,
        device: &Device,
        weights: &Weights,
        matrix: &HostMatrix,
        standardizer: Arc<Standardizer>,
        rows: &[u32],
    ) -> Result<Vec<f32>> {
        let (features, outputs) = (self.features(), self.outputs());
        let architecture = self.architecture(device)?;
        let mut stream = device.stream();
        let parameters = architecture.upload(device, &mut stream, weights, self.grid_entries())?;
        let network = Network::for_inference(device, &architecture, rows.len())?;
        let width = padded(features.max(outputs));
        let mut scores = Vec::new();
        for range in
            Shards::fitting(device.max_chunk_words().max(width), rows.len(), width, 1)?.ranges()
        {
            let (matrix, standardizer) = (matrix.clone(), standardizer.clone());
            let rows = rows[range].to_vec();
            let mut sampler =
                BatchSampler::new(device, &Shards::single(rows.len())?, network.max_pass_rows)?;
            sampler.use_storage_order(&mut stream)?;
            let shard_scores = device.alloc(rows.len() * padded(outputs))?;
            let shard =
                device.upload_rows(&mut stream, HostRows { matrix, rows, standardizer }, None)?;
            for segment in sampler.batches().map(|batch| batch.single_segment()) {
                let input = Gather { features: &shard, order: segment.device_rows };
                let batch_scores = network.forward(&mut stream, &parameters, input, None)?;
                let start = segment.device_rows.start * batch_scores.stride;
                let len = batch_scores.rows * batch_scores.stride;
                stream.record(Op::Copy {
                    from: batch_scores.buffer.span(0..len),
                    to: shard_scores.span(start..start + len),
                })?;
            }
            let padded_scores = stream.fetch(shard_scores.all())?;
            scores.extend(padded_scores.chunks(padded(outputs)).flat_map(|row| &row[..outputs]));
        }
        self.output_activation
            .into_iter()
            .for_each(|activation| activation.kernel().apply_on_host(&mut scores));
        Ok(scores)
    }
}
