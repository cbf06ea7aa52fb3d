//! The flags that say how to read a table.

use gradwell::Loss;
use gradwell::files::Reader;

#[derive(clap::Args)]
#[command(next_help_heading = "Tables")]
pub struct Tables {
    /// The label column: a name, or a number from 1; several for several values [default: the last]
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    label: Vec<String>,
    /// A column of row weights
    #[arg(long, value_name = "COLUMN")]
    weight: Option<String>,
    /// Columns to leave out, separated by commas
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    drop: Vec<String>,
    /// Leave out rows that miss a value
    #[arg(long)]
    skip_missing: bool,
    /// The first row names the columns [default: told from its cells]
    #[arg(long, conflicts_with = "no_header")]
    header: bool,
    /// The first row is data
    #[arg(long)]
    no_header: bool,
}

impl Tables {
    pub fn reader(&self, loss: Loss) -> Reader {
        let reader = if loss.takes_classes() { Reader::classes() } else { Reader::values() };
        let reader = self.label.iter().fold(reader, Reader::label);
        let reader = self.weight.iter().fold(reader, Reader::weight);
        let said = (self.header || self.no_header).then_some(self.header);
        let reader = said.into_iter().fold(reader, Reader::header);
        self.drop.iter().fold(reader, Reader::drop).skip_missing(self.skip_missing)
    }
}
