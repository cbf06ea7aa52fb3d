//! Atomic writes: a file is replaced whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

#[cfg(not(target_family = "wasm"))]
use atomic_write_file::AtomicWriteFile;

use crate::{Error, Result};

/// File systems allow 255 bytes, and the temporary name has eight more than the final one.
const MAX_NAME_BYTES: usize = 247;

/// Fails as saving to `path` would, so that a long run need not find out at its end. It changes
/// nothing on disk.
#[cfg(not(target_family = "wasm"))]
pub fn check_writable(path: impl AsRef<Path>) -> Result<()> {
    let path = path.as_ref();
    let probe = |mut file: AtomicWriteFile| file.write_all(&[0]).and(file.discard());
    open(path).and_then(probe).map_err(|cause| write_error(path, &cause))
}

/// Replaces the file at `path` by this text, whole or not at all.
pub fn write_text(path: &Path, text: &str) -> Result<()> {
    write_atomically(path, |file| file.write_all(text.as_bytes()))
}

/// Writes an unnamed temporary file beside `path`, syncs it to disk, and then moves it to `path`.
#[cfg(not(target_family = "wasm"))]
pub(super) fn write_atomically(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    let attempt = || {
        let mut file = BufWriter::new(open(path)?);
        write(&mut file)?;
        file.into_inner()?.commit()
    };
    attempt().map_err(|cause| write_error(path, &cause))
}

/// Always fails.
#[cfg(target_family = "wasm")]
pub fn check_writable(path: impl AsRef<Path>) -> Result<()> {
    let cause = io::Error::new(io::ErrorKind::Unsupported, "WebAssembly has no files");
    Err(write_error(path.as_ref(), &cause))
}

#[cfg(target_family = "wasm")]
pub(super) fn write_atomically(
    path: &Path,
    _: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    check_writable(path)
}

/// Replaces `path` atomically through `temp_path`, a name in the same folder that no other process uses.
/// The name is fixed so that what a killed write leaves behind can be removed: a leftover with a
/// random name could not be told from a user's file.
pub(super) fn write_via_temp_file(
    path: &Path,
    temp_path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    let attempt = || {
        let resolved = destination(path)?;
        let file = File::create_new(temp_path)?;
        resolved
            .metadata()
            .map_or(Ok(()), |earlier| file.set_permissions(earlier.permissions()))?;
        let mut file = BufWriter::new(file);
        write(&mut file)?;
        file.into_inner()?.sync_all()?;
        fs::rename(temp_path, resolved)
    };
    attempt().map_err(|cause| {
        _ = fs::remove_file(temp_path);
        write_error(path, &cause)
    })
}

#[cfg(not(target_family = "wasm"))]
fn open(path: &Path) -> io::Result<AtomicWriteFile> {
    AtomicWriteFile::open(destination(path)?)
}

/// The file that a write to `path` replaces. Fails if that file cannot be replaced.
fn destination(path: &Path) -> io::Result<PathBuf> {
    // A link stays a link, and the file behind it is replaced.
    let resolved = path.canonicalize().unwrap_or_else(|_| path.into());
    let refuse = |reason| Err(io::Error::new(io::ErrorKind::InvalidInput, reason));
    match resolved.metadata() {
        Ok(metadata) if !metadata.is_file() => refuse("it is a folder or a device"),
        Ok(metadata) if metadata.permissions().readonly() => refuse("it is read-only"),
        _ if path.to_string_lossy().ends_with(std::path::is_separator) => refuse("it is a folder"),
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(cause),
        Err(_) if resolved.is_symlink() => refuse("it is a link to nothing"),
        _ if resolved.file_name().is_some_and(|name| name.len() > MAX_NAME_BYTES) => {
            refuse("its name is too long")
        }
        _ => Ok(resolved),
    }
}

fn write_error(path: &Path, cause: &io::Error) -> Error {
    Error::io(path, io::Error::new(cause.kind(), format!("it cannot be written: {cause}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_disk_leaves_the_earlier_file_and_no_other() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("model");
        write_atomically(&path, |file| file.write_all(b"earlier")).unwrap();
        let fill = |file: &mut dyn Write| {
            file.write_all(&[7; 100_000]).and(Err(io::ErrorKind::StorageFull.into()))
        };
        assert!(!write_atomically(&path, fill).unwrap_err().is_bad_input());
        assert!(
            !write_via_temp_file(&path, &folder.path().join("new"), fill)
                .unwrap_err()
                .is_bad_input()
        );
        assert_eq!(std::fs::read(&path).unwrap(), b"earlier");
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }

    #[cfg(unix)]
    #[test]
    fn a_link_and_a_mode_survive() {
        use std::os::unix::fs::{PermissionsExt, symlink};
        let folder = tempfile::tempdir().unwrap();
        let [resolved, link] = ["real", "link"].map(|name| folder.path().join(name));
        std::fs::write(&resolved, "earlier").unwrap();
        std::fs::set_permissions(&resolved, PermissionsExt::from_mode(0o600)).unwrap();
        symlink(&resolved, &link).unwrap();
        write_atomically(&link, |file| file.write_all(b"between")).unwrap();
        write_via_temp_file(&link, &folder.path().join("new"), |file| file.write_all(b"later"))
            .unwrap();
        assert!(link.is_symlink() && std::fs::read(&resolved).unwrap() == b"later");
        assert_eq!(resolved.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        std::fs::remove_file(&resolved).unwrap();
        assert!(check_writable(&link).unwrap_err().to_string().contains("a link to nothing"));
    }

    #[test]
    fn a_name_passes_the_check_only_if_it_can_be_written() {
        let folder = tempfile::tempdir().unwrap();
        for len in 240..260 {
            let path = folder.path().join("m".repeat(len));
            assert_eq!(check_writable(&path).is_ok(), len <= MAX_NAME_BYTES);
            assert_eq!(write_atomically(&path, |_| Ok(())).is_ok(), len <= MAX_NAME_BYTES);
        }
    }
}
