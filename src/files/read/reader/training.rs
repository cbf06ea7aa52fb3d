//! Reading a training set, which may be divided among ranks.

use std::path::Path;

use super::Reader;
use crate::files::read::context::FileContext;
use crate::files::read::partition::RowDealer;
use crate::files::read::table::Request;
use crate::files::read::{classes, rank_files};
use crate::{Dataset, Model, Ranks, Result};

impl Reader {
    /// Reads this rank's rows: a whole file if `pattern` holds `{rank}`, and otherwise its part of
    /// the file that all ranks read. `model` is the model to be trained further, if any.
    pub(super) fn read_training(&self, pattern: &Path, model: Option<&Model>) -> Result<Dataset> {
        let ranks = &self.ranks();
        let single_rank = &Ranks::default();
        let path = self.rank_path(pattern);
        let is_file_per_rank = path != pattern;
        if is_file_per_rank {
            rank_files::check_no_extra_file(pattern, ranks)?;
        }
        let mut source = self.open(&path)?;
        let file = source.file;
        source.partition =
            if is_file_per_rank { RowDealer::ALL } else { RowDealer::of_rank(ranks) };
        let request = Request {
            warm_start: model.map(Into::into),
            ..self.request(self.target_kind, if is_file_per_rank { ranks } else { single_rank })
        };
        let rows = self.read_rows(source, request)?;
        let data = if is_file_per_rank {
            rows.into_dataset(file)?.pool(ranks)?
        } else {
            rows.into_shared_dataset(file, ranks)?
        };
        let warnings = classes::check(FileContext(pattern), &data, self.refuse_quantities)?;
        if ranks.is_root() {
            warnings.iter().for_each(|warning| FileContext(pattern).warn(warning));
        }
        Ok(data)
    }
}
