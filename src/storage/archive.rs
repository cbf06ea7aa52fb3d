//! Safetensors files with a version and a checksum.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::Path;

use ndarray::{ArrayD, CowArray, IxDyn};
use safetensors::Dtype;
use safetensors::tensor::Metadata;
use serde_json::json;

use super::Digest;
use super::atomic::write_atomically;
use crate::memory::zeros;
use crate::{Error, Result};

const _: () =
    assert!(cfg!(target_endian = "little"), "tensors are stored in the host's byte order");

/// The newest format that this release reads, and the one that it writes.
const FORMAT_VERSION: u32 = 1;
const CHECKSUM_KEY: &str = "checksum";

/// An array in an archive, either borrowed or owned.
pub(crate) enum Tensor<'a> {
    F32(CowArray<'a, f32, IxDyn>),
    F64(CowArray<'a, f64, IxDyn>),
}

/// A tensor as safetensors stores it.
struct RawTensor<'a> {
    dtype: &'static str,
    shape: &'a [usize],
    /// The values in row-major order.
    bytes: Cow<'a, [u8]>,
}

impl<'a> Tensor<'a> {
    pub fn flat(values: &'a [f32]) -> Self {
        Self::F32(ndarray::aview1(values).into_dyn().into())
    }

    pub fn into_f32(self) -> ArrayD<f32> {
        match self {
            Self::F32(values) => values.into_owned(),
            Self::F64(values) => values.mapv(|value| value as f32),
        }
    }

    pub fn into_f64(self) -> ArrayD<f64> {
        match self {
            Self::F32(values) => values.mapv(f64::from),
            Self::F64(values) => values.into_owned(),
        }
    }

    fn raw(&self) -> RawTensor<'_> {
        fn bytes<'b, T: bytemuck::Pod>(values: &'b CowArray<'_, T, IxDyn>) -> Cow<'b, [u8]> {
            match values.as_slice() {
                Some(values) => Cow::Borrowed(bytemuck::cast_slice(values)),
                None => values.iter().flat_map(bytemuck::bytes_of).copied().collect(),
            }
        }
        match self {
            Self::F32(values) => {
                RawTensor { dtype: "F32", shape: values.shape(), bytes: bytes(values) }
            }
            Self::F64(values) => {
                RawTensor { dtype: "F64", shape: values.shape(), bytes: bytes(values) }
            }
        }
    }
}

/// The contents of a safetensors file.
pub(crate) struct Archive<'a> {
    path: &'a Path,
    pub metadata: BTreeMap<String, String>,
    /// The `f32` and `f64` tensors. Tensors of other types are skipped on reading.
    pub tensors: BTreeMap<String, Tensor<'a>>,
}

impl<'a> Archive<'a> {
    /// An empty archive, to be filled and saved.
    pub fn new(path: &'a Path, kind: &str) -> Self {
        let metadata = [("format_version", FORMAT_VERSION.to_string()), ("kind", kind.into())];
        let metadata = metadata.map(|(key, text)| (key.into(), text)).into();
        Self { path, metadata, tensors: BTreeMap::new() }
    }

    pub fn set_metadata(&mut self, key: &str, text: impl ToString) {
        self.metadata.insert(key.into(), text.to_string());
    }

    pub fn save(self) -> Result<()> {
        write_atomically(self.path, |file| self.write(file))
    }

    pub fn into_bytes(self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write(&mut bytes).expect("a vector takes any write");
        bytes
    }

    /// The header is written here and not by the safetensors crate, whose key order varies from run
    /// to run: equal contents must give equal bytes.
    pub(super) fn write(mut self, file: &mut dyn io::Write) -> io::Result<()> {
        self.set_metadata(CHECKSUM_KEY, self.checksum());
        let mut tensors: Vec<_> = self.tensors.iter().map(|(name, t)| (name, t.raw())).collect();
        // With the wider type first, every tensor is aligned.
        tensors.sort_by_key(|(_, tensor)| tensor.dtype == "F32");
        let mut header = BTreeMap::from([("__metadata__", json!(self.metadata))]);
        let mut start = 0;
        for (name, RawTensor { dtype, shape, bytes }) in &tensors {
            let end = start + bytes.len();
            header.insert(
                name,
                json!({"dtype": dtype, "shape": shape, "data_offsets": [start, end]}),
            );
            start = end;
        }
        let mut header = json!(header).to_string();
        header.push_str(&" ".repeat(header.len().next_multiple_of(8) - header.len()));
        file.write_all(&(header.len() as u64).to_le_bytes())?;
        file.write_all(header.as_bytes())?;
        tensors.iter().try_for_each(|(_, tensor)| file.write_all(&tensor.bytes))
    }

    /// Reads any safetensors file.
    pub fn open(path: &'a Path) -> Result<Self> {
        let io_error = |cause| Error::io(path, cause);
        let file = File::open(path).map_err(io_error)?;
        let len = file.metadata().map_err(io_error)?.len();
        Self::read(path, BufReader::new(file), len)
    }

    /// The text of one key of a file's metadata. No tensor is read.
    pub fn peek_metadata(path: &Path, key: &str) -> Option<String> {
        let file = File::open(path).ok()?;
        let len = file.metadata().ok()?.len();
        let header = read_header(path, &mut BufReader::new(file), len).ok()?;
        header.metadata().as_ref()?.get(key).cloned()
    }

    pub fn from_bytes(path: &'a Path, bytes: &[u8]) -> Result<Self> {
        Self::read(path, io::Cursor::new(bytes), bytes.len() as u64)
    }

    fn read(path: &'a Path, mut file: impl Read + Seek, len: u64) -> Result<Self> {
        let io_error = |cause| Error::io(path, cause);
        let header = read_header(path, &mut file, len)?;
        let mut tensors = BTreeMap::new();
        for name in header.offset_keys() {
            let info = header.info(&name).expect("one of its keys");
            let (start, end) = info.data_offsets;
            let bytes = end - start;
            let tensor = match info.dtype {
                Dtype::F32 => Tensor::F32(read_array(path, &mut file, &info.shape, bytes)?),
                Dtype::F64 => Tensor::F64(read_array(path, &mut file, &info.shape, bytes)?),
                _ => {
                    file.seek_relative(bytes as i64).map_err(io_error)?;
                    continue;
                }
            };
            tensors.insert(name, tensor);
        }
        let metadata = header.metadata().clone().unwrap_or_default().into_iter().collect();
        Ok(Self { path, metadata, tensors })
    }

    /// Whether gradwell wrote this file.
    pub fn is_from_gradwell(&self) -> bool {
        let keys = ["format_version", "kind", CHECKSUM_KEY].into_iter();
        keys.filter(|&key| self.metadata.contains_key(key)).count() >= 2
    }

    /// Checks that gradwell wrote this file, that it is intact, that this release reads its format, and
    /// that it is of one of these `kinds`. Returns its kind.
    pub fn validate<'k>(&self, kinds: &[&'k str]) -> Result<&'k str> {
        if !self.is_from_gradwell() {
            return Err(self.error("gradwell did not save this file: it has no format_version"));
        }
        let version: u64 = self.metadata_json("format_version")?;
        if version > u64::from(FORMAT_VERSION) {
            return Err(self.error(format!(
                "its format_version is {version}, newer than the {FORMAT_VERSION} that this release \
                 reads: upgrade gradwell"
            )));
        }
        if self.metadata.get(CHECKSUM_KEY).is_some_and(|saved| *saved != self.checksum()) {
            return Err(self.error("it is corrupt: its contents do not match its checksum"));
        }
        let found = self.metadata_text("kind")?;
        let wrong_kind =
            || self.error(format!("it is of kind {found:?}, not {}", kinds.join(" or ")));
        kinds.iter().copied().find(|&kind| kind == found).ok_or_else(wrong_kind)
    }

    pub fn metadata_text(&self, key: &str) -> Result<&str> {
        let missing = || self.error(format!("it is corrupt: its metadata has no {key}"));
        self.metadata.get(key).map(String::as_str).ok_or_else(missing)
    }

    pub fn metadata_json<T: serde::de::DeserializeOwned>(&self, key: &str) -> Result<T> {
        serde_json::from_str(self.metadata_text(key)?)
            .map_err(|cause| self.error(format!("its {key} cannot be read: {cause}")))
    }

    pub fn error(&self, reason: impl ToString) -> Error {
        Error::file(self.path, reason)
    }

    /// The checksum covers the contents but not their layout, so another program may rewrite the file.
    fn checksum(&self) -> String {
        let mut digest = Digest::default();
        for (key, text) in self.metadata.iter().filter(|(key, _)| *key != CHECKSUM_KEY) {
            digest.update(key.as_bytes()).update(text.as_bytes());
        }
        for (name, tensor) in &self.tensors {
            let RawTensor { shape, bytes, .. } = tensor.raw();
            digest.update(name.as_bytes()).update_indices(shape).update(&bytes);
        }
        digest.finish()
    }
}

/// Reads the header, and checks that it accounts for exactly the file's `len` bytes.
fn read_header(path: &Path, file: &mut impl Read, len: u64) -> Result<Metadata> {
    let io_error = |cause| Error::io(path, cause);
    let truncated = || Error::file(path, format!("it is cut short, after {len} bytes"));
    // A file starts with the header's length in eight bytes, and then the header's opening brace.
    let mut start = Vec::new();
    file.take(9).read_to_end(&mut start).map_err(io_error)?;
    let header_len = match start.split_first_chunk() {
        None => return Err(truncated()),
        Some((header_len, b"{" | b"")) => u64::from_le_bytes(*header_len),
        Some(_) => return Err(Error::file(path, "it is not a safetensors file")),
    };
    let data_len = len.checked_sub(header_len.saturating_add(8)).ok_or_else(truncated)?;
    let text = (&start[8..]).chain(file).take(header_len);
    let header: Metadata = serde_json::from_reader(text)
        .map_err(|cause| Error::file(path, format!("it is corrupt: in its header, {cause}")))?;
    match data_len.checked_sub(header.data_len() as u64) {
        Some(0) => Ok(header),
        Some(extra) => {
            Err(Error::file(path, format!("it is corrupt: {extra} bytes follow its end")))
        }
        None => Err(truncated()),
    }
}

fn read_array<T: bytemuck::Pod>(
    path: &Path,
    file: &mut impl io::Read,
    shape: &[usize],
    bytes: usize,
) -> Result<CowArray<'static, T, IxDyn>> {
    let mut values = zeros::<T>(bytes / size_of::<T>())?;
    file.read_exact(bytemuck::cast_slice_mut(&mut values))
        .map_err(|cause| Error::io(path, cause))?;
    ArrayD::from_shape_vec(shape, values).map(Into::into).map_err(|cause| Error::file(path, cause))
}
