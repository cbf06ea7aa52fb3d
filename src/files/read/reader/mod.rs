//! The public [`Reader`]: its settings, and its entry points.

mod dispatch;
mod in_memory;
mod preview;
mod training;

use std::path::{Path, PathBuf};

use ndarray::Array2;

use self::in_memory::HeldFile;
pub use self::preview::ColumnPreview;
use super::Format;
use super::context::FileContext;
use super::partition::RowDealer;
use super::rows::{ParsedRows, Reference, TargetKind};
use super::source::Source;
use super::table::{Options, Request};
use crate::ranks::RowPartition;
use crate::{Dataset, Features, Loss, Model, Ranks, Result};

/// Reads a data set from a file, which may be compressed by gzip or bzip2.
///
/// | file | read as |
/// |---|---|
/// | `.csv`, `.tsv` | a table, with a header or without; commas, semicolons or tabs |
/// | `.data`, `.dat`, `.test`, `.txt`, or `-` for standard input | such a table or one lined up by spaces, unless it is LIBSVM text |
/// | `.parquet` | a table, with the cargo feature `parquet` |
/// | `.npz` | NumPy arrays `X` and `y`, or a SciPy sparse matrix with [labels](Self::labels_of) |
/// | `.npy` | a NumPy matrix, with [labels](Self::labels_of) |
/// | IDX images | pixels divided by 255, with labels from the `labels-idx1` file beside it |
/// | anything else | LIBSVM text |
///
/// Sparse data stays sparse unless over half its values are not zero.
///
/// A table's text columns become one feature for each category, booleans one of 0 or 1, and ISO dates and times
/// seconds. A missing value is replaced by its column's mean, and marked by a feature of its own. A column that names
/// each row is left out. [`Dataset::columns`] tells how each was taken. Models keep that encoding, and later tables are
/// read with it.
///
/// ```no_run
/// let reader = gradwell::files::Reader::classes().label("species").drop("island");
/// let train = reader.read("train.csv")?;
/// let test = reader.read_like("test.csv", &train)?;
/// # Ok::<(), gradwell::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Reader {
    target_kind: TargetKind,
    refuse_quantities: bool,
    options: Options,
    format: Option<Format>,
    first_index: Option<u32>,
    memory_map: bool,
    ranks: Option<Ranks>,
    label_files: Vec<LabelFile>,
    held_files: Vec<HeldFile>,
}

/// A file of NumPy features, and the file that holds its labels.
#[derive(Clone, Debug)]
struct LabelFile {
    data: PathBuf,
    labels: PathBuf,
}

impl Reader {
    /// A reader whose labels are classes.
    pub fn classes() -> Self {
        Self {
            target_kind: TargetKind::Classes,
            refuse_quantities: false,
            options: Options::default(),
            format: None,
            first_index: None,
            memory_map: false,
            ranks: None,
            label_files: Vec::new(),
            held_files: Vec::new(),
        }
    }

    /// A reader whose labels are values to predict.
    pub fn values() -> Self {
        Self { target_kind: TargetKind::Values, ..Self::classes() }
    }

    /// A reader whose labels suit `loss`. In a text file, a value that the loss cannot take is refused by its line.
    pub fn for_loss(loss: Loss) -> Self {
        let mut reader = if loss.takes_classes() { Self::classes() } else { Self::values() };
        reader.options.loss = Some(loss);
        reader.boolean_targets(loss == Loss::MultiLabel)
    }

    /// Whether to refuse training labels that may be a quantity, such as prices or ages. Set it where the labels
    /// are only assumed to be classes.
    #[must_use]
    pub fn refuse_quantities(mut self, refuse: bool) -> Self {
        self.refuse_quantities = refuse;
        self
    }

    /// Names a table's label column, by its header or by a number from 1. The default is the last.
    /// Repeat it for several values to predict.
    #[must_use]
    pub fn label(mut self, column: impl Into<String>) -> Self {
        self.options.labels.push(column.into());
        self
    }

    /// Names a table's column of row weights.
    #[must_use]
    pub fn weight(mut self, column: impl Into<String>) -> Self {
        self.options.weight = Some(column.into());
        self
    }

    /// Leaves a table's column out. Repeat it for several.
    #[must_use]
    pub fn drop(mut self, column: impl Into<String>) -> Self {
        self.options.dropped.push(column.into());
        self
    }

    /// Takes a table's column for categories, even if they are numbers or name each row. Repeat it for several.
    #[must_use]
    pub fn categorical(mut self, column: impl Into<String>) -> Self {
        self.options.categorical.push(column.into());
        self
    }

    /// Has [`read_aligned`](Self::read_aligned) copy a table's column as text. Repeat it for several.
    #[must_use]
    pub fn keep(mut self, column: impl Into<String>) -> Self {
        self.options.copied.push(column.into());
        self
    }

    /// Says what a file holds whose name does not tell, such as `-` for standard input.
    #[must_use]
    pub fn format(mut self, format: Format) -> Self {
        self.format = Some(format);
        self
    }

    /// Leaves out a table's rows that miss a value, with a warning, instead of imputing it.
    #[must_use]
    pub fn skip_missing(mut self, skip: bool) -> Self {
        self.options.skip_missing = skip;
        self
    }

    /// Reads true, false, yes and no among a table's values as 1 and 0, for the multi-label loss.
    #[must_use]
    pub fn boolean_targets(mut self, boolean: bool) -> Self {
        self.options.boolean_targets = boolean;
        self
    }

    /// Says whether a table's first row, below any title, is a header. By default its cells tell.
    #[must_use]
    pub fn header(mut self, header: bool) -> Self {
        self.options.header = Some(header);
        self
    }

    /// Says whether LIBSVM's indices count from 0 or from 1. By default a training file counts from 0
    /// if it has such an index, and a later file as the training file did.
    #[must_use]
    pub fn first_index(mut self, index: u32) -> Self {
        self.first_index = Some(index);
        self
    }

    /// Names the `.npy` file that holds the labels of the arrays in `data`, which is to be read by that
    /// same path. Repeat it for a test set.
    #[must_use]
    pub fn labels_of(mut self, data: impl Into<PathBuf>, labels: impl Into<PathBuf>) -> Self {
        self.label_files.push(LabelFile { data: data.into(), labels: labels.into() });
        self
    }

    /// Maps a `.npy` matrix of `float32` in C order into memory, and does not copy it. One that is too
    /// large for memory is mapped anyway. Other files are read as usual.
    ///
    /// The file must not be changed while the data is in use: if it is cut short, the system ends the
    /// process.
    #[must_use]
    pub fn memory_map(mut self, map: bool) -> Self {
        self.memory_map = map;
        self
    }

    /// Shares a training set among `ranks`, all of which must read it. Of n ranks, each keeps every nth row of the
    /// file. If its path holds `{rank}`, each instead reads the whole of the file that has its number there,
    /// as for [`Dataset::pool`], and there must be no more such files than ranks.
    ///
    /// Test sets and features to predict from are never shared.
    #[must_use]
    pub fn share(mut self, ranks: &Ranks) -> Self {
        self.ranks = Some(ranks.clone());
        self
    }

    /// Reads a training set.
    pub fn read(&self, path: impl AsRef<Path>) -> Result<Dataset> {
        self.read_training(path.as_ref(), None)
    }

    /// Reads a set to train `model` further on. LIBSVM text takes the model's first index and width, and a
    /// table its encoding.
    pub fn read_for(&self, path: impl AsRef<Path>, model: &Model) -> Result<Dataset> {
        self.read_training(path.as_ref(), Some(model))
    }

    /// Reads a test set with the features of `training`. Where both files have a header, columns
    /// are matched by name.
    pub fn read_like(&self, path: impl AsRef<Path>, training: &Dataset) -> Result<Dataset> {
        self.read_test_set(path.as_ref(), training.into(), training.outputs())
    }

    /// Reads a test set for `model`, as [`read_like`](Self::read_like) would for the data that it was trained on.
    pub fn read_test(&self, path: impl AsRef<Path>, model: &Model) -> Result<Dataset> {
        self.read_test_set(path.as_ref(), model.into(), model.outputs())
    }

    fn read_test_set(
        &self,
        path: &Path,
        reference: Reference<'_>,
        training_outputs: usize,
    ) -> Result<Dataset> {
        let source = self.open(path)?;
        let file = source.file;
        let single_rank = &Ranks::default();
        let request =
            Request { reference: Some(reference), ..self.request(self.target_kind, single_rank) };
        let data = self.read_rows(source, request)?.into_dataset(file)?;
        let outputs = data.outputs();
        if self.target_kind == TargetKind::Values && outputs != training_outputs {
            return Err(file.error(format!(
                "it has {outputs} targets a row, and the training data {training_outputs}"
            )));
        }
        Ok(data)
    }

    /// Reads the features that `model` takes. The file need have no labels. Empty rows are left out: to set
    /// predictions beside the file's rows, use [`read_aligned`](Self::read_aligned).
    pub fn read_features(&self, path: impl AsRef<Path>, model: &Model) -> Result<Features> {
        self.read_unlabelled(path.as_ref(), model).map(|rows| rows.features)
    }

    /// Reads the features that `model` takes, and tells which of the file's rows they come from.
    pub fn read_aligned(&self, path: impl AsRef<Path>, model: &Model) -> Result<AlignedRows> {
        let reader =
            Self { options: Options { align_rows: true, ..self.options.clone() }, ..self.clone() };
        let rows = reader.read_unlabelled(path.as_ref(), model)?;
        let places = rows.row_indices()?;
        let names = rows.copied.names;
        let kept = Array2::from_shape_vec((places.len(), names.len()), rows.copied.cells);
        Ok(AlignedRows {
            features: rows.features,
            places,
            kept_names: names,
            kept: kept.expect("a row of cells for each row of the file"),
        })
    }

    fn read_unlabelled(&self, path: &Path, model: &Model) -> Result<ParsedRows> {
        let single_rank = &Ranks::default();
        let request = Request {
            reference: Some(model.into()),
            ..self.request(TargetKind::FeaturesOnly, single_rank)
        };
        let rows = self.read_rows(self.open(path)?, request)?;
        rows.features.check_finite("feature").map_err(|cause| FileContext(path).error(cause))?;
        Ok(rows)
    }

    /// The embedded digits, with labels as this reader takes them. See [`digits`].
    pub fn digits(&self) -> Result<(Dataset, Dataset)> {
        let bytes: &[u8] = include_bytes!("../../../../assets/digits.csv.gz");
        let source = Source::new(Path::new("digits.csv.gz"), bytes, None)?;
        let file = source.file;
        let all = self
            .read_rows(source, self.request(self.target_kind, &Ranks::default()))?
            .into_dataset(file)?;
        let (test, train): (Vec<u32>, Vec<u32>) =
            all.row_indices.iter().partition(|&row| row % 5 == 4);
        let ranks = &self.ranks();
        let dealer = RowDealer::of_rank(ranks);
        let partition = RowPartition::new(ranks, train.len(), dealer.rows(train.len()));
        Ok((
            all.select_rows(&dealer.select(&train, 1))?.into_distributed(partition)?,
            all.select_rows(&test)?,
        ))
    }

    fn request<'a>(&'a self, target_kind: TargetKind, ranks: &'a Ranks) -> Request<'a> {
        Request { options: &self.options, target_kind, reference: None, warm_start: None, ranks }
    }

    fn ranks(&self) -> Ranks {
        self.ranks.clone().unwrap_or_default()
    }

    /// Replaces any `{rank}` in `path` with this rank's number, if the reader has ranks.
    fn rank_path(&self, path: &Path) -> PathBuf {
        self.ranks.as_ref().map_or(path.into(), |ranks| super::part_path(path, ranks.rank()))
    }
}

/// Rows to predict from, with their places in the file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AlignedRows {
    /// The features of the rows that can get a prediction.
    pub features: Features,
    /// For each of the file's rows, from the first with data to the last: its row in `features`.
    /// That is `None` if the row misses every value, or a value that cannot be imputed.
    pub places: Vec<Option<usize>>,
    /// The names of the columns that [`Reader::keep`] asked for.
    pub kept_names: Vec<String>,
    /// The cells of the kept columns, with a row for each entry of `places`.
    pub kept: Array2<String>,
}

/// Handwritten digits of 8 × 8 pixels: a training set of 1,438 rows, and every fifth row as a test
/// set of 359.
///
/// Optical Recognition of Handwritten Digits, by E. Alpaydin and C. Kaynak (1998), UCI Machine
/// Learning Repository, CC BY 4.0. The 1,797-row test part, as distributed with scikit-learn.
pub fn digits() -> Result<(Dataset, Dataset)> {
    Reader::classes().digits()
}
