//! The flags that say how to read a data file.

use std::path::{Path, PathBuf};

use gradwell::files::{Format, Reader};
use gradwell::{Dataset, Loss, Model, Result};

use crate::output;

#[derive(clap::Args)]
#[command(next_help_heading = "Data")]
pub struct DataFlags {
    /// The label column: a name, or a number from 1; several for several values [default: the last]
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    label: Vec<String>,
    /// A column of row weights
    #[arg(long, value_name = "COLUMN")]
    weight: Option<String>,
    /// Columns to leave out, separated by commas
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    drop: Vec<String>,
    /// Columns whose numbers are codes for categories, separated by commas
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    categorical: Vec<String>,
    /// Leave out rows that miss a value, instead of imputing it
    #[arg(long)]
    skip_missing: bool,
    /// The first row names the columns [default: detected from its cells]
    #[arg(long, conflicts_with = "no_header")]
    header: bool,
    /// The first row is data
    #[arg(long)]
    no_header: bool,
    /// The format of standard input, or of a file whose name does not show it: csv, tsv, table (spaces
    /// too), libsvm, npy, npz or parquet [default: detected from the content]
    #[arg(long, value_name = "NAME")]
    format: Option<Format>,
    /// LIBSVM: the index of the first feature [default: the model's, or 0 if the training file has one]
    #[arg(long, value_name = "0|1", value_parser = clap::value_parser!(u32).range(0..=1))]
    first_index: Option<u32>,
    /// The labels, for an array file that has none, such as a SciPy sparse matrix
    #[arg(long, value_name = "FILE.npy")]
    pub labels: Option<PathBuf>,
}

impl DataFlags {
    /// A reader set up by these flags. With no `loss`, the labels must clearly be classes.
    pub fn reader(&self, loss: Option<Loss>) -> Reader {
        let reader =
            loss.map_or_else(|| Reader::classes().refuse_quantities(true), Reader::for_loss);
        let reader = self.label.iter().fold(reader, Reader::label);
        let reader = self.weight.iter().fold(reader, Reader::weight);
        let reader = self.categorical.iter().fold(reader, Reader::categorical);
        let reader = self.format.into_iter().fold(reader, Reader::format);
        let has_header = (self.header || self.no_header).then_some(self.header);
        let reader = has_header.into_iter().fold(reader, Reader::header);
        let reader = self.first_index.into_iter().fold(reader, Reader::first_index);
        self.drop.iter().fold(reader, Reader::drop).skip_missing(self.skip_missing)
    }

    /// Reads the training set, with the features of any model that the run starts from.
    pub fn read(
        &self,
        reader: Reader,
        path: &Path,
        initial_model: Option<&Model>,
    ) -> Result<Dataset> {
        let reader =
            self.labels.iter().fold(reader, |reader, labels| reader.labels_of(path, labels));
        // When each rank reads its own file, only that rank can warn about it.
        let was_quiet =
            output::set_quiet(output::is_quiet() && !path.to_string_lossy().contains("{rank}"));
        let data =
            initial_model.map_or_else(|| reader.read(path), |model| reader.read_for(path, model));
        output::set_quiet(was_quiet);
        data
    }
}
