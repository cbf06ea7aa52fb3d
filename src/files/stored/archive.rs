//! Safetensors files with a versioned description, written whole or not at all.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use ndarray::{ArrayD, ArrayViewD};
use safetensors::{Dtype, SafeTensors};
use serde_json::json;

use crate::{Error, Result};

/// The newest format that this release reads, and the one that it writes.
const FORMAT_VERSION: u32 = 1;

/// Writes a file beside `path`, and moves it there once it is whole and on disk.
pub(crate) fn write_atomically(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> Result<()> {
    let attempt = || {
        let mut builder = tempfile::Builder::new();
        // A temporary file is private by default; this leaves its mode to the umask.
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        let file = builder.tempfile_in(path.parent().unwrap_or(path))?;
        let mut writer = BufWriter::new(file.as_file());
        write(&mut writer)?;
        writer.into_inner()?.sync_all()?;
        file.persist(path).map(drop).map_err(|failure| failure.error)
    };
    attempt().map_err(|cause| Error::io(path, cause))
}

/// Saves `f32` tensors. The header is written here and not by the safetensors crate, whose key
/// order varies from run to run: equal contents must give equal bytes.
pub(super) fn save(
    path: &Path,
    kind: &str,
    mut metadata: BTreeMap<&str, String>,
    tensors: &[(String, ArrayViewD<'_, f32>)],
) -> Result<()> {
    metadata.extend([("format_version", FORMAT_VERSION.to_string()), ("kind", kind.into())]);
    let mut header = BTreeMap::from([("__metadata__", json!(metadata))]);
    let mut end = 0;
    for (name, tensor) in tensors {
        let offsets = [end, end + 4 * tensor.len()];
        header.insert(
            name,
            json!({"dtype": "F32", "shape": tensor.shape(), "data_offsets": offsets}),
        );
        end = offsets[1];
    }
    let mut header = json!(header).to_string();
    header.push_str(&" ".repeat(header.len().next_multiple_of(8) - header.len()));
    write_atomically(path, |file| {
        file.write_all(&(header.len() as u64).to_le_bytes())?;
        file.write_all(header.as_bytes())?;
        let mut values = tensors.iter().flat_map(|(_, tensor)| tensor);
        values.try_for_each(|value| file.write_all(&value.to_le_bytes()))
    })
}

/// A safetensors file in memory.
pub(super) struct Archive<'a> {
    path: &'a Path,
    metadata: BTreeMap<String, String>,
    /// Those of type F32 or F64.
    pub tensors: BTreeMap<String, ArrayD<f32>>,
}

impl<'a> Archive<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        let bytes = std::fs::read(path).map_err(|cause| Error::io(path, cause))?;
        let broken = |cause| {
            Error::file(path, format!("not a safetensors file, or not a whole one ({cause})"))
        };
        let (_, header) = SafeTensors::read_metadata(&bytes).map_err(broken)?;
        let mut tensors = BTreeMap::new();
        for (name, view) in SafeTensors::deserialize(&bytes).map_err(broken)?.iter() {
            let data = view.data();
            let values: Vec<f32> = match view.dtype() {
                Dtype::F32 => data.as_chunks().0.iter().map(|&b| f32::from_le_bytes(b)).collect(),
                Dtype::F64 => {
                    data.as_chunks().0.iter().map(|&b| f64::from_le_bytes(b) as f32).collect()
                }
                _ => continue,
            };
            let tensor = ArrayD::from_shape_vec(view.shape(), values);
            tensors.insert(name.to_owned(), tensor.map_err(|cause| Error::file(path, cause))?);
        }
        let metadata = header.metadata().clone().unwrap_or_default().into_iter().collect();
        Ok(Self { path, metadata, tensors })
    }

    /// Whether gradwell wrote this file.
    pub fn is_ours(&self) -> bool {
        self.metadata.contains_key("format_version") && self.metadata.contains_key("kind")
    }

    /// Checks that this is one of our files, of this kind, in a format that this release knows.
    pub fn expect(&self, kind: &str) -> Result<()> {
        if !self.is_ours() {
            return Err(self.fault("gradwell did not save this file: it has no format_version"));
        }
        let version: u32 = self.json("format_version")?;
        if !(1..=FORMAT_VERSION).contains(&version) {
            return Err(self.fault(format!(
                "its format_version is {version}, and this release reads up to {FORMAT_VERSION}: \
                 upgrade gradwell"
            )));
        }
        match self.text("kind")? {
            found if found == kind => Ok(()),
            found => Err(self.fault(format!("it is of kind {found:?}, not {kind:?}"))),
        }
    }

    pub fn text(&self, key: &str) -> Result<&str> {
        let missing = || self.fault(format!("its metadata has no {key}"));
        self.metadata.get(key).map(String::as_str).ok_or_else(missing)
    }

    pub fn json<T: serde::de::DeserializeOwned>(&self, key: &str) -> Result<T> {
        serde_json::from_str(self.text(key)?)
            .map_err(|cause| self.fault(format!("its {key} cannot be read: {cause}")))
    }

    pub fn fault(&self, reason: impl ToString) -> Error {
        Error::file(self.path, reason)
    }
}
