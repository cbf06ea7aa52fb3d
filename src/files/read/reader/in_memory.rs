//! Files whose contents the caller already holds.

use std::io::{BufReader, Cursor};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Reader;
use crate::Result;
use crate::files::read::source::{BLOCK_BYTES, Source};

#[derive(Clone)]
pub(super) struct HeldFile {
    name: PathBuf,
    contents: Arc<Vec<u8>>,
}

impl AsRef<[u8]> for HeldFile {
    fn as_ref(&self) -> &[u8] {
        &self.contents
    }
}

impl std::fmt::Debug for HeldFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.name.fmt(f)
    }
}

impl Reader {
    /// Supplies the contents of a data file, such as an upload. Reading `name` then takes these, and opens nothing. The name
    /// still tells the format, and is what messages call the file.
    ///
    /// ```
    /// let reader = gradwell::files::Reader::classes().in_memory("pets.csv", "kg,kind\n4,cat\n30,dog\n");
    /// assert_eq!(reader.read("pets.csv")?.rows(), 2);
    /// # Ok::<(), gradwell::Error>(())
    /// ```
    #[must_use]
    pub fn in_memory(mut self, name: impl Into<PathBuf>, contents: impl Into<Vec<u8>>) -> Self {
        self.held_files.push(HeldFile { name: name.into(), contents: Arc::new(contents.into()) });
        self
    }

    pub(super) fn open<'a>(&self, path: &'a Path) -> Result<Source<'a>> {
        let Some(held) = self.held_files.iter().rfind(|held| held.name == path) else {
            return Source::open(path);
        };
        let len = held.contents.len() as u64;
        // Blocks of a file's size make the format be told from the same bytes.
        let blocks = BufReader::with_capacity(BLOCK_BYTES, Cursor::new(held.clone()));
        Ok(Source { is_plain_file: false, ..Source::new(path, blocks, Some(len))? })
    }
}
