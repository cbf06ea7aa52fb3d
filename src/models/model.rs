//! A trained model.

use std::sync::Arc;

use ndarray::Array2;

use super::{Activation, Layout, Loss, Network, Predictions, Weights};
use crate::data::{Labels, Order, Schema, Shards, Targets, check_finite};
use crate::device::op::{Gather, Op};
use crate::device::{HostMatrix, HostRows, Standardizer, padded};
use crate::{Dataset, Device, Error, Features, Result};

/// A trained network or linear model, in host memory. It takes raw features and runs on any device.
#[derive(Clone, Debug)]
pub struct Model {
    pub(crate) weights: Weights,
    pub(crate) activations: Vec<Activation>,
    /// Whether it solves a [`Problem`](crate::Problem), and so has one layer.
    pub(crate) linear: bool,
    pub(crate) loss: Loss,
    pub(crate) labels: Option<Arc<Labels>>,
    pub(crate) schema: Arc<Schema>,
}

impl Model {
    /// The weights, with standardisation folded in.
    pub fn weights(&self) -> &Weights {
        &self.weights
    }

    /// Each hidden layer's activation.
    pub fn activations(&self) -> &[Activation] {
        &self.activations
    }

    /// The loss it was trained with.
    pub fn loss(&self) -> Loss {
        self.loss
    }

    /// The label of each class, or `None` for a regression model.
    pub fn labels(&self) -> Option<&[String]> {
        self.labels.as_ref().map(|labels| labels.names())
    }

    /// Runs the model on each row of `features`.
    pub fn predict(&self, device: &Device, features: impl Into<Features>) -> Result<Predictions> {
        let features = features.into();
        features.check_finite("feature")?;
        let rows: Vec<u32> = (0..features.rows()).map(|row| row as u32).collect();
        self.run(device, &features.0, &rows)
    }

    /// The share of rows whose class is predicted. Rows count equally, and a label that the model
    /// does not know counts as a miss.
    pub fn accuracy(&self, device: &Device, data: &Dataset) -> Result<f64> {
        let (Some(known), Targets::Classes { labels, of_row }) = (&self.labels, &data.targets)
        else {
            return Err(Error::Data("accuracy needs a model and data with classes".into()));
        };
        let classes = known.matching(labels);
        if let Some(class) = classes.iter().position(Option::is_none) {
            let label = &labels.names()[class];
            log::warn!("the model has no class {label:?}, so rows with that label count as misses");
        }
        let predicted = self.run(device, &data.matrix, &data.members)?.classes();
        let wanted = data.members.iter().map(|&row| classes[of_row[row as usize] as usize]);
        let hits = wanted.zip(predicted).filter(|&(wanted, class)| wanted == Some(class)).count();
        Ok(data.ranks().total(hits as f64)? / data.rows() as f64)
    }

    /// The root of the mean squared error over all rows and outputs. Rows count equally.
    pub fn rmse(&self, device: &Device, data: &Dataset) -> Result<f64> {
        let (None, Targets::Values(values)) = (&self.labels, &data.targets) else {
            return Err(Error::Data("RMSE needs a model and data with values".into()));
        };
        let predictions = self.run(device, &data.matrix, &data.members)?;
        let (scores, given) = (predictions.scores(), values.ncols());
        if scores.ncols() != given {
            let outputs = scores.ncols();
            return Err(Error::Shape(format!("the model has {outputs} outputs, the data {given}")));
        }
        let wanted = data.members.iter().flat_map(|&row| values.row(row as usize));
        let squares =
            scores.iter().zip(wanted).map(|(&z, &y)| (f64::from(z) - f64::from(y)).powi(2));
        Ok((data.ranks().total(squares.sum())? / (data.rows() * given) as f64).sqrt())
    }

    fn run(&self, device: &Device, matrix: &HostMatrix, rows: &[u32]) -> Result<Predictions> {
        let widths = self.weights.widths();
        let (features, outputs) = (widths[0], widths[widths.len() - 1]);
        if matrix.columns() != features {
            let given = matrix.columns();
            return Err(Error::Shape(format!("the model takes {features} features, not {given}")));
        }
        crate::memory::check(4.0 * rows.len() as f64 * outputs as f64, || {
            format!("scoring {} rows by {outputs} outputs", rows.len())
        })?;
        let scores = match rows {
            [] => Vec::new(),
            _ if self.linear => {
                super::linear::score(device, &self.weights.layers[0], matrix, rows)?
            }
            _ => self.run_network(device, matrix, rows)?,
        };
        let scores = Array2::from_shape_vec((rows.len(), outputs), scores).expect("a row each");
        check_finite(scores.view(), "the features are too large for the model: score")?;
        Ok(Predictions { scores, labels: self.labels.clone() })
    }

    /// Scores the listed rows a shard at a time, so the device need not hold them all.
    fn run_network(&self, device: &Device, matrix: &HostMatrix, rows: &[u32]) -> Result<Vec<f32>> {
        let (widths, mut scores) = (self.weights.widths(), Vec::new());
        let (features, outputs) = (widths[0], widths[widths.len() - 1]);
        let (layout, mut stream) = (Layout::new(device, &widths)?, device.stream());
        let parameters = layout.upload(device, &mut stream, &self.weights)?;
        let network = Network::for_scoring(device, &layout, &self.activations, rows.len())?;
        let standardizer = Arc::new(Standardizer::identity(features));
        let width = padded(features.max(outputs));
        for range in Shards::fitting(device.part().max(width), rows.len(), width, 1)?.ranges() {
            let (matrix, standardizer) = (matrix.clone(), standardizer.clone());
            let rows = rows[range].to_vec();
            let mut order = Order::new(device, &Shards::whole(rows.len())?, network.pass_rows)?;
            order.keep_as_stored(&mut stream)?;
            let all = device.alloc(rows.len() * padded(outputs))?;
            let table = device.table(&mut stream, HostRows { matrix, rows, standardizer }, None)?;
            for segment in order.batches().map(|batch| batch.whole()) {
                let input = Gather { table: &table, order: segment.order };
                let part = network.forward(&mut stream, &parameters, input, None)?;
                let (at, len) = (segment.order.start * part.stride, part.rows * part.stride);
                stream.record(Op::Copy {
                    from: part.buffer.span(0..len),
                    to: all.span(at..at + len),
                })?;
            }
            let words = stream.read(&[all.all()])?.wait()?;
            scores.extend(words.chunks(padded(outputs)).flat_map(|row| &row[..outputs]));
        }
        Ok(scores)
    }
}
