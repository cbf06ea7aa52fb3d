//! The flags that make a [`Problem`].

use std::path::PathBuf;

use anyhow::{Result, bail};
use gradwell::diagnostics::registries::describe_losses;
use gradwell::files::{Reader, read_penalty_factors};
use gradwell::{Dataset, Loss, Model, Problem};

use crate::reading::DataFlags;
use crate::{BadInput, class_weights, structure};

#[derive(clap::Args)]
#[group(id = "problem")]
#[command(next_help_heading = "Problem")]
pub struct Flags {
    /// A table (.csv, .tsv, .data, .txt, .parquet), LIBSVM text, .npz, .npy or IDX images; plain, .gz or .bz2; - for
    /// standard input
    #[arg(help_heading = "Arguments")]
    data: PathBuf,
    #[arg(long, value_name = "NAME", help = format!("{} [default: logistic for two classes, else softmax]", describe_losses(true)))]
    loss: Option<Loss>,
    /// With --loss quantile: the quantile to fit [default: 0.5]
    #[arg(long, value_name = "Q")]
    quantile: Option<f64>,
    /// With --loss huber: the error past which the loss is straight, in the target's units [default: 1]
    #[arg(long, value_name = "X", visible_alias = "delta")]
    huber_delta: Option<f64>,
    /// A column that is added to the score as it stands. For poisson and gamma, the logarithm of the exposure
    #[arg(long, value_name = "COLUMN")]
    offset: Option<String>,
    /// The L2 penalty [default: 0 beside --l1 or a structure, else 1/rows, where a weight of k is k rows]
    #[arg(long, value_name = "X")]
    l2: Option<f64>,
    /// The L1 penalty. Alone it gives the lasso, and with --l2 the elastic net
    #[arg(long, value_name = "X", default_value_t = 0.0)]
    l1: f64,
    /// A factor on a column's L1 and L2 penalties, where 0 leaves it unpenalised. Repeat it for several
    #[arg(long, value_name = "COLUMN=X", value_parser = parse_factor)]
    penalty_factor: Vec<(String, f64)>,
    /// A file of such factors, one for each feature
    #[arg(long, value_name = "FILE")]
    penalty_factors: Option<PathBuf>,
    /// Fit no intercept
    #[arg(long)]
    no_intercept: bool,
    /// Keep every weight at 0 or above
    #[arg(long, conflicts_with = "lower")]
    non_negative: bool,
    /// The least that a weight may be
    #[arg(long, value_name = "X")]
    lower: Option<f64>,
    /// The most that a weight may be
    #[arg(long, value_name = "X")]
    upper: Option<f64>,
    /// Divide each feature by its deviation, so that penalties treat all alike. The model still takes raw values
    #[arg(long)]
    pub standardize: bool,
    #[command(flatten)]
    class_weights: class_weights::Flags,
    #[command(flatten)]
    structure: structure::Flags,
    #[command(flatten)]
    reading: DataFlags,
}

fn parse_factor(text: &str) -> Result<(String, f64), &'static str> {
    let parsed = text
        .rsplit_once('=')
        .and_then(|(column, factor)| Some((column.into(), factor.trim().parse().ok()?)));
    let parsed = parsed.filter(|(_, factor)| (0.0..=f32::MAX.into()).contains(factor));
    parsed.ok_or("it is a column and a finite number from 0 up, such as age=0")
}

impl Flags {
    fn loss(&self, start: Option<&Model>) -> Option<Loss> {
        self.loss.or(start.map(Model::loss))
    }

    /// The files that these flags name as inputs.
    pub fn input_paths(&self) -> [Option<PathBuf>; 4] {
        [
            Some(self.data.clone()),
            self.structure.input_path(),
            self.reading.labels.clone(),
            self.penalty_factors.clone(),
        ]
    }

    pub fn reader(&self, start: Option<&Model>) -> Reader {
        self.reading.reader(self.loss(start))
    }

    pub fn read(&self, reader: Reader, start: Option<&Model>) -> Result<(Dataset, Problem)> {
        let data = self.reading.read(reader, &self.data, start)?;
        let problem = self
            .loss(start)
            .map_or_else(|| Problem::classifier(&data), |loss| Problem::new(&data, loss));
        let lower = self.lower.unwrap_or(if self.non_negative { 0.0 } else { f64::NEG_INFINITY });
        let mut problem = problem
            .l1(self.l1)
            .standardize(self.standardize)
            .intercept(!self.no_intercept)
            .bounds(lower, self.upper.unwrap_or(f64::INFINITY));
        problem = self.l2.into_iter().fold(problem, Problem::l2);
        problem = self.quantile.into_iter().fold(problem, Problem::quantile);
        problem = self.huber_delta.into_iter().fold(problem, Problem::huber_delta);
        problem = self.offset_feature(&data)?.into_iter().fold(problem, Problem::offset);
        problem = self.factors(&data)?.into_iter().fold(problem, Problem::penalty_factors);
        problem = start.into_iter().fold(problem, Problem::start_from);
        problem = problem.structure(self.structure.read(data.features())?);
        Ok((data, self.class_weights.apply_to_problem(problem)))
    }

    fn offset_feature(&self, data: &Dataset) -> Result<Option<usize>> {
        let Some(name) = &self.offset else { return Ok(None) };
        let features = data.features_of(name)?;
        if features.len() > 1 {
            bail!(BadInput(format!(
                "--offset: the column {name:?} must hold a number in every row"
            )));
        }
        Ok(Some(features.start))
    }

    fn factors(&self, data: &Dataset) -> Result<Option<Vec<f64>>> {
        let mut factors = match &self.penalty_factors {
            Some(path) => read_penalty_factors(path, data.features())?,
            None if self.penalty_factor.is_empty() => return Ok(None),
            None => vec![1.0; data.features()],
        };
        for (column, factor) in &self.penalty_factor {
            factors[data.features_of(column)?].fill(*factor);
        }
        Ok(Some(factors))
    }
}
