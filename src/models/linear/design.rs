//! A linear model's data on a device.
//!
//! With an intercept, dense columns and regression targets are centred, which changes nothing but
//! the intercept's meaning. The intercept is the weight of a column of ones, after the features.

use std::sync::{Arc, OnceLock};

use ndarray::{Array1, Array2};
use rand::seq::SliceRandom;

use super::columns::survey;
use crate::data::{Draw, Labels, Packing, Schema, Targets, generator};
use crate::device::op::{MAX_CLASSES, Op, Product, Table, Target, board};
use crate::device::{Buffer, HostMatrix, Needs, Stream, padded};
use crate::models::{Layer, Model, Penalty, Weights};
use crate::{Dataset, Device, Error, Loss, Result};

/// The most weights in a linear model.
const MAX_WEIGHTS: usize = 1 << 24;
/// The rows that stand for all, in an estimate.
pub(super) const SAMPLE: usize = 1 << 13;
/// More rows than this are shuffled, so that the leading ones and each table are a fair sample. Their
/// order is part of a checkpoint, so it must not depend on the device or on its memory.
const FEW_ROWS: usize = 64;
/// The largest mean square of a column or of the targets. Sums of such squares still fit an `f32`.
const MAX_SQUARE: f64 = 1e28;
/// A column's mean square is warned of at this many times its usual one.
const NOTABLE: f64 = 1e4;

/// What a solver keeps besides its values for each row.
#[derive(Clone, Copy)]
pub(crate) struct Keeps {
    /// Each the size of the weights.
    pub vectors: usize,
    pub hessian: bool,
}

impl Keeps {
    /// What any solver does.
    pub const LITTLE: Self = Self { vectors: 16, hessian: false };
}

/// All of a problem but its penalty.
#[derive(Clone, Debug)]
pub(crate) struct Specification {
    pub data: Dataset,
    pub loss: Loss,
    pub intercept: bool,
    /// Each class's. Empty if they are equal.
    pub class_weights: Vec<f64>,
}

impl Specification {
    /// The margins of each row.
    pub fn classes(&self) -> usize {
        if self.loss == Loss::Softmax { self.data.outputs() } else { 1 }
    }

    /// The values in a point.
    pub fn weights(&self) -> usize {
        padded(self.data.features() + usize::from(self.intercept)) * self.classes()
    }

    pub fn check(&self) -> Result<()> {
        let (loss, outputs) = (self.loss, self.data.outputs());
        loss.check_suits(&self.data)?;
        if loss != Loss::Softmax && outputs > 1 + usize::from(loss.takes_classes()) {
            let reason = match loss.takes_classes() {
                true => {
                    format!("{loss} is for two classes, and the data has {outputs}: use softmax")
                }
                false => format!("a linear model takes one target, and the data has {outputs}"),
            };
            return Err(Error::setting("loss", reason));
        }
        if outputs > MAX_CLASSES {
            return Err(Error::Limit(format!(
                "{outputs} classes are past the limit of {MAX_CLASSES}"
            )));
        }
        match self.weights() {
            ..=MAX_WEIGHTS => Ok(()),
            weights => Err(Error::Limit(format!(
                "{weights} weights are past a linear model's limit of {MAX_WEIGHTS}"
            ))),
        }
    }

    /// The words for each weight and feature are fitted to the default solver's peak.
    fn check_memory(&self, device: &Device, may_stream: bool) -> Result<()> {
        let (rows, classes) = (self.data.rows(), self.classes());
        let stored = match &self.data.matrix {
            _ if may_stream => 0.0,
            HostMatrix::Dense(_) => rows as f64 * self.data.features() as f64,
            HostMatrix::Sparse(matrix) => {
                2.0 * matrix.values.len() as f64 * rows as f64 / matrix.rows() as f64
            }
        };
        let vectors = 4.0 * rows as f64 * classes as f64 + 16.0 * self.weights() as f64;
        // A check on the host holds as much again as a solver's vectors.
        let host = vectors + 16.0 * self.data.features() as f64;
        let words = host + if device.shares_host_memory() { stored + vectors } else { 0.0 };
        crate::memory::check(4.0 * words, || {
            format!(
                "a linear model of {rows} rows, {} features and {classes} outputs",
                self.data.features()
            )
        })
    }

    /// About the words on the device besides the data. A Hessian that would crowd it out is done without.
    fn state(&self, device: &Device, Keeps { vectors, hessian }: Keeps) -> usize {
        let width = self.weights() / self.classes();
        let is_kept =
            hessian && width <= super::hessian::WIDEST && device.has_room(6 * width * width);
        let by_row = self.data.rows() * (10 + 4 * self.classes());
        by_row
            + vectors * self.weights()
            + board::LIST
            + if is_kept { 3 * width * width } else { 0 }
    }

    /// A row's label, weight and value.
    fn row(&self, row: u32) -> (f32, f64, f64) {
        let weight =
            self.data.weights.as_ref().map_or(1.0, |weights| f64::from(weights[row as usize]));
        match &self.data.targets {
            Targets::Values(values) => (0.0, weight, f64::from(values[(row as usize, 0)])),
            Targets::Classes { of_row, .. } => {
                let class = of_row[row as usize];
                let label = if self.loss == Loss::Softmax {
                    class as f32
                } else {
                    2.0 * class as f32 - 1.0
                };
                (label, weight * self.class_weights.get(class as usize).unwrap_or(&1.0), 0.0)
            }
        }
    }

    /// The data without its rows of no weight, whose values must change nothing.
    fn weighted_rows(&self) -> Result<Dataset> {
        let rows: Vec<_> =
            self.data.members.iter().copied().filter(|&row| self.row(row).1 > 0.0).collect();
        let mut labels = rows.iter().map(|&row| self.row(row).0);
        let first = labels.next();
        if first.is_none() || self.loss.takes_classes() && labels.all(|label| Some(label) == first)
        {
            return Err(Error::Data(
                "too few rows have any weight: a classifier needs two classes with some".into(),
            ));
        }
        Ok(if rows.len() < self.data.rows() { self.data.select(&rows) } else { self.data.clone() })
    }

    /// Each listed row's target, with weights of mean 1, and what regression targets are centred on.
    fn targets(&self, rows: &[u32]) -> (Vec<Target>, f64) {
        let row = |&row: &u32| self.row(row);
        let (total, sum) = rows
            .iter()
            .map(row)
            .fold((0.0, 0.0), |(total, sum), (_, w, y)| (total + w, sum + w * y));
        let (centre, unit) =
            (if self.intercept { sum / total } else { 0.0 }, rows.len() as f64 / total);
        let target = |(label, weight, y): (f32, f64, f64)| Target {
            label,
            weight: (weight * unit) as f32,
            offset: (y - centre) as f32,
            norm: 0.0,
        };
        (rows.iter().map(row).map(target).collect(), centre)
    }
}

pub(crate) struct Design {
    pub device: Device,
    pub loss: Loss,
    pub intercept: bool,
    pub features: usize,
    pub classes: usize,
    pub tables: Vec<Table>,
    pub is_streamed: bool,
    pub(super) targets: Vec<Target>,
    pub(super) device_targets: Buffer,
    /// The mean square of each column of the tables.
    pub(super) squares: Vec<f64>,
    /// Those, leaving out any few values that swamp the rest.
    pub(super) usual_squares: Vec<f64>,
    /// The squared norm of the features' mean in the tables.
    pub(super) mean_norm: f64,
    /// For sparse tables: the rows that store each column.
    pub(super) stored: Option<Vec<u32>>,
    pub(super) idle: OnceLock<f64>,
    shifts: Vec<f32>,
    centre: f64,
    labels: Option<Arc<Labels>>,
    schema: Arc<Schema>,
}

impl Design {
    /// Given what its solver `keeps`, the data is streamed if it does not fit beside that.
    pub fn upload(
        device: &Device,
        specification: &Specification,
        keeps: Option<Keeps>,
    ) -> Result<Self> {
        let &Specification { loss, intercept, .. } = specification;
        specification.check_memory(device, keeps.is_some())?;
        let data = &specification.weighted_rows()?;
        let (statistics, count, mut stream) = (&data.statistics, data.rows(), device.stream());
        let columns = survey(data, intercept);
        let shifts: Vec<_> = columns.iter().map(|column| column.shift).collect();
        let mut squares: Vec<_> = columns.iter().map(|column| column.square).collect();
        if let Some(column) = squares.iter().position(|&square| square > MAX_SQUARE) {
            return Err(too_large(&format!("feature {column} (counting from 0) is")));
        }
        if let Some(column) = columns.iter().position(|c| c.square > NOTABLE * c.usual) {
            log::warn!(
                "feature {column} (counting from 0) is far larger in some rows than it varies in most, \
                 which may keep f32 from the minimum: look for a missing-value code, or transform it"
            );
        }
        let packing = Packing::new(&data.matrix, shifts.clone(), intercept);
        squares.extend(intercept.then_some(1.0));
        squares.resize(packing.width, 0.0);
        let others = squares[columns.len()..].iter().copied();
        let usual_squares = columns.iter().map(|column| column.usual).chain(others).collect();
        let stored = statistics.stored.as_ref().map(|stored| {
            let full = |column: usize| {
                shifts
                    .get(column)
                    .map_or(intercept && column == shifts.len(), |&shift| shift != 0.0)
            };
            let of = |column| {
                if full(column) { count as u32 } else { stored.get(column).copied().unwrap_or(0) }
            };
            (0..packing.width).map(of).collect()
        });

        let mut rows = data.members.to_vec();
        if count > FEW_ROWS {
            rows.shuffle(&mut generator(0, Draw::Placement));
        }
        let (targets, centre) = specification.targets(&rows);
        if targets.iter().any(|target| f64::from(target.offset).powi(2) > MAX_SQUARE) {
            return Err(too_large("the targets are"));
        }
        let device_targets = device.upload(&mut stream, &targets)?;
        let norm = |square: &f64| (1.01 * (square * count as f64).sqrt()).max(1e-18) as f32;
        let norms = device.upload(&mut stream, &squares.iter().map(norm).collect::<Vec<_>>())?;
        let (words, longest_row) = packing.words(&rows);
        let paging = keeps.and_then(|keeps| {
            device.paging(Needs {
                data: words,
                longest_row,
                state: specification.state(device, keeps),
            })
        });
        let runs =
            packing.cut(paging.map_or(device.whole_shard(), |paging| paging.words), &rows)?;
        let tables = (runs.into_iter())
            .map(|run| packing.table((device, &mut stream), (&rows, run), &norms, paging))
            .collect::<Result<_>>()?;
        stream.submit()?;
        Ok(Self {
            device: device.clone(),
            loss,
            intercept,
            features: data.features(),
            classes: specification.classes(),
            tables,
            is_streamed: paging.is_some(),
            targets,
            device_targets,
            squares,
            usual_squares,
            mean_norm: columns.iter().map(|column| column.mean.powi(2)).sum(),
            stored,
            idle: OnceLock::new(),
            shifts,
            centre,
            labels: data.class_labels().cloned(),
            schema: data.schema.clone(),
        })
    }

    pub fn rows(&self) -> usize {
        self.targets.len()
    }

    pub fn width(&self) -> usize {
        self.squares.len()
    }

    /// The indices of the intercept in a point. Empty without one.
    pub fn intercepts(&self) -> std::ops::Range<usize> {
        self.features * self.classes..(self.features + usize::from(self.intercept)) * self.classes
    }

    /// `out = rows · x`, less the offsets of `targets`.
    pub(super) fn margins(
        &self,
        stream: &mut Stream,
        x: &Buffer,
        targets: Option<&Buffer>,
        out: &Buffer,
    ) -> Result<()> {
        self.tables.iter().try_for_each(|table| {
            let out = out.span(
                table.first_row * self.classes..(table.first_row + table.rows) * self.classes,
            );
            stream.record(Op::Product(Product { targets, ..Product::new(table, x.all(), out) }))
        })
    }

    /// The leading rows, at most `most`, and their number.
    pub(super) fn sample(&self, most: usize) -> (Vec<Table>, usize) {
        let leading = self.tables.iter().take_while(|table| table.first_row < most);
        let cut =
            |table: &Table| Table { rows: table.rows.min(most - table.first_row), ..table.clone() };
        (leading.map(cut).collect(), self.rows().min(most))
    }

    /// What centring adds to a class's intercept.
    fn lift(&self, point: &[f32], class: usize) -> f64 {
        let weights = point[class..].iter().step_by(self.classes);
        weights.zip(&self.shifts).map(|(&w, &shift)| f64::from(w) * f64::from(shift)).sum::<f64>()
            - self.centre
    }

    /// Each class's bias for the features as given.
    pub(super) fn biases(&self, point: &[f32]) -> Vec<f64> {
        let bias = |class| {
            point[self.intercepts()]
                .get(class)
                .map_or(0.0, |&b| f64::from(b) - self.lift(point, class))
        };
        (0..self.classes).map(bias).collect()
    }

    pub fn model(&self, point: &[f32]) -> Model {
        let weight = Array2::from_shape_fn((self.classes, self.features), |(class, feature)| {
            point[feature * self.classes + class]
        });
        let bias = Array1::from_iter(self.biases(point).into_iter().map(|bias| bias as f32));
        Model {
            weights: Weights { layers: vec![Layer { weight, bias }] },
            activations: Vec::new(),
            linear: true,
            loss: self.loss,
            labels: self.labels.clone(),
            schema: self.schema.clone(),
        }
    }

    /// The point of `start`, or of zeros, moved within the bounds.
    pub fn point(&self, start: Option<&Layer>, penalty: &Penalty) -> Vec<f32> {
        let (mut point, (low, high)) =
            (vec![0.0; self.width() * self.classes], penalty.inner_bounds());
        for (index, w) in point[..self.intercepts().start].iter_mut().enumerate() {
            // A column of zeros moves no loss, so sparse steps never reach its weight.
            let (feature, class) = (index / self.classes, index % self.classes);
            let given = start
                .filter(|_| self.squares[feature] > 0.0)
                .map_or(0.0, |layer| layer.weight[(class, feature)]);
            *w = given.clamp(low, high);
        }
        for (class, (index, &bias)) in
            self.intercepts().zip(start.iter().flat_map(|layer| &layer.bias)).enumerate()
        {
            point[index] = (f64::from(bias) + self.lift(&point, class)) as f32;
        }
        point
    }
}

fn too_large(what: &str) -> Error {
    Error::Data(format!("{what} too large for f32 arithmetic: scale them to below 1e14"))
}

/// A linear model's scores for the listed rows. The device holds one table of them at a time.
pub(crate) fn score(
    device: &Device,
    layer: &Layer,
    matrix: &HostMatrix,
    rows: &[u32],
) -> Result<Vec<f32>> {
    let (packing, classes) =
        (Packing::new(matrix, vec![0.0; matrix.columns()], true), layer.bias.len());
    let mut point: Vec<_> = layer.weight.t().iter().chain(&layer.bias).copied().collect();
    point.resize(packing.width * classes, 0.0);
    let (mut stream, mut scores) = (device.stream(), Vec::new());
    let x = device.upload(&mut stream, &point)?;
    for rows in rows.chunks((MAX_WEIGHTS / classes).min(device.part() / (classes + 1)).max(1)) {
        for run in packing
            .cut(device.part().max(2 * packing.words(rows).1).min(device.whole_shard()), rows)?
        {
            let out = device.alloc(run.len() * classes)?;
            // Only sums need a table's norms.
            let table = packing.table((device, &mut stream), (rows, run), &x, None)?;
            stream.record(Op::Product(Product::new(&table, x.all(), out.all())))?;
            scores.extend(stream.fetch(out.all())?);
        }
    }
    Ok(scores)
}
