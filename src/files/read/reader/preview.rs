//! A look at a table's columns, before one is chosen as the target.

use std::path::Path;

use super::Reader;
use crate::Result;
use crate::files::read::Format;
use crate::files::read::table::{self, Separators};

/// A column of a table, as its first rows show it.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct ColumnPreview {
    /// Its place in the file, counted from 1.
    pub number: usize,
    /// Its header, if the table has one.
    pub name: Option<String>,
    /// Its first cells, at most a thousand.
    pub cells: Vec<String>,
    /// Whether those hold numbers, and no text.
    pub numeric: bool,
}

impl Reader {
    /// The columns of a table of text, such as a `.csv` file. Only its first rows are read.
    pub fn preview(&self, path: impl AsRef<Path>) -> Result<Vec<ColumnPreview>> {
        let mut source = self.open(path.as_ref())?;
        let separators = match source.format(self.format)? {
            Format::Csv | Format::Tsv => Separators::Delimiters,
            Format::Table => Separators::DelimitersOrSpaces,
            _ => {
                return Err(source
                    .file
                    .error("it is not a table of text, such as a .csv or .tsv file"));
            }
        };
        table::preview(source, separators, &self.options)
    }
}
