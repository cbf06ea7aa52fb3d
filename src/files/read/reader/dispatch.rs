//! Passing a file to the reader of its format, and the checks that all formats have in common.

use std::path::PathBuf;

use super::Reader;
use crate::files::read::context::FileContext;
use crate::files::read::rows::{ParsedRows, Reference, TargetKind};
use crate::files::read::source::Source;
use crate::files::read::table::{self, Request, Separators};
use crate::files::read::{Format, idx, libsvm, numpy};
use crate::{Error, Result};

impl Reader {
    pub(super) fn read_rows(
        &self,
        mut source: Source<'_>,
        request: Request<'_>,
    ) -> Result<ParsedRows> {
        let Source { file, partition, .. } = source;
        let format = source.format(self.format)?;
        let Request { target_kind, ranks, reference, warm_start, .. } = request;
        let reference = reference.or(warm_start.filter(|_| format == Format::Libsvm));
        self.check_settings(file, format, reference.is_some())?;
        let labels = self.labels_path(file);
        let labels = labels.as_deref();
        let offsets = Reference::offsets(reference);
        let rows = match format {
            Format::Npy => numpy::read_npy(source, labels, target_kind, self.memory_map, offsets),
            Format::Npz => numpy::read_npz(source, labels, target_kind, offsets),
            _ if labels.is_some() => {
                Err(file.error("only a .npz or .npy file takes its labels from another file"))
            }
            Format::Csv | Format::Tsv => table::read(source, Separators::Delimiters, request),
            Format::Table => table::read(source, Separators::DelimitersOrSpaces, request),
            Format::Parquet => read_parquet(source, request),
            Format::Libsvm => libsvm::read(
                source,
                self.first_index,
                ranks,
                target_kind,
                self.options.loss,
                reference,
            ),
            Format::Idx => idx::read(source, target_kind),
        }?;
        check_shape(file, &rows, target_kind, partition.step, reference)?;
        Ok(rows)
    }

    /// Fails if a setting is invalid, or does not apply to this format.
    fn check_settings(
        &self,
        file: FileContext<'_>,
        format: Format,
        has_reference: bool,
    ) -> Result<()> {
        let needs_table =
            !self.options.copied.is_empty() || !has_reference && self.options.names_columns();
        if needs_table && !format.is_table() {
            return Err(
                file.error("columns can be named only in a table, such as a .csv or .tsv file")
            );
        }
        if let Some(index @ 2..) = self.first_index {
            return Err(Error::setting("first index", format!("it must be 0 or 1, not {index}")));
        }
        Ok(())
    }

    /// The path that [`Reader::labels_of`] last gave for this file.
    fn labels_path(&self, file: FileContext<'_>) -> Option<PathBuf> {
        let entry =
            self.label_files.iter().rfind(|entry| self.rank_path(&entry.data) == file.path())?;
        Some(self.rank_path(&entry.labels))
    }
}

#[cfg(feature = "parquet")]
fn read_parquet(source: Source<'_>, request: Request<'_>) -> Result<ParsedRows> {
    use crate::files::read::parquet;

    let text = parquet::as_csv(source, &request.options.dropped, request.reference.is_some())?;
    let options = &table::Options { header: Some(true), ..request.options.clone() };
    table::read(text, Separators::Commas, Request { options, ..request })
}

#[cfg(not(feature = "parquet"))]
fn read_parquet(source: Source<'_>, _: Request<'_>) -> Result<ParsedRows> {
    Err(source.file.error("this build lacks the cargo feature `parquet`"))
}

/// Fails unless every rank has a row, and the features are as many as the training data's.
fn check_shape(
    file: FileContext<'_>,
    rows: &ParsedRows,
    target_kind: TargetKind,
    rank_count: usize,
    reference: Option<Reference<'_>>,
) -> Result<()> {
    let count = rows.count;
    if count == 0 {
        // A file to predict from is valid even if all its rows were left out.
        let is_valid = target_kind == TargetKind::FeaturesOnly && !rows.gaps.is_empty();
        return if is_valid { Ok(()) } else { Err(file.error("the file has no rows of data")) };
    }
    if count < rank_count {
        return Err(file.error(format!("its {count} rows are too few for {rank_count} ranks")));
    }
    let width = rows.features.columns();
    if let Some(Reference { features, .. }) = reference
        && features != width
    {
        return Err(
            file.error(format!("it has {width} features, and the training data {features}"))
        );
    }
    Ok(())
}
