//! NumPy archives. Values are converted as they stream in, so `float64` needs no copy of its own.

use std::fs::File;
use std::io::{BufReader, Cursor, Read, Seek};

use ndarray::Array2;
use ndarray_npy::npy::header::Header;
use zip::ZipArchive;

use super::rows::{Collector, Rows, Wanted, checked_size, reserve};
use super::source::{Place, Source};
use crate::{Error, Result};

pub(super) fn read(mut source: Source<'_>, wanted: Wanted) -> Result<Rows> {
    let place = source.place;
    if source.gzipped {
        let mut bytes = Vec::new();
        source.bytes.read_to_end(&mut bytes).map_err(|cause| place.unreadable(cause))?;
        return read_archive(place, Cursor::new(bytes), wanted);
    }
    let file = File::open(place.0).map_err(|cause| Error::io(place.0, cause))?;
    read_archive(place, BufReader::new(file), wanted)
}

fn read_archive(place: Place<'_>, file: impl Read + Seek, wanted: Wanted) -> Result<Rows> {
    let broken = |cause| place.fault(format!("not a whole .npz file ({cause})"));
    let mut archive = ZipArchive::new(file).map_err(broken)?;
    let x = Array::open(place, &mut archive, "X")?;
    if x.axes != 2 {
        return Err(place.fault(format!("X has {} axes, and must be rows by features", x.axes)));
    }
    let features = x.numbers()?;
    let mut targets = Collector::new(wanted);
    if wanted != Wanted::FeaturesOnly {
        let y = Array::open(place, &mut archive, "y")?;
        let (rows, fits) =
            (features.nrows(), y.axes <= 2 && (y.shape.1 == 1 || wanted == Wanted::Values));
        if y.shape.0 != rows || !fits {
            return Err(place.fault(format!(
                "y has shape {:?}, and needs a label for each of {rows} rows",
                y.shape
            )));
        }
        match wanted {
            Wanted::Values => targets = Collector::Values(y.numbers()?.into_raw_vec_and_offset().0),
            _ => y.labels(&mut targets)?,
        }
    }
    Ok(Rows { features: features.into(), targets, weights: None, schema: Default::default() })
}

/// One array, read up to its data.
struct Array<'a> {
    place: Place<'a>,
    name: &'static str,
    data: Box<dyn Read + 'a>,
    element: Element,
    axes: usize,
    shape: (usize, usize),
    fortran: bool,
}

#[derive(Clone, Copy)]
enum Element {
    Number {
        size: usize,
        decode: fn(&[u8]) -> f64,
        /// Keeps every digit of a 64-bit integer.
        spell: fn(&[u8]) -> String,
    },
    /// Of so many UTF-32 characters.
    Text(usize),
}

impl Element {
    fn parse(descriptor: &str) -> Option<Self> {
        let (order, code) = descriptor.split_at_checked(1)?;
        macro_rules! number {
            ($type:ty) => {
                match order {
                    ">" => number!($type, from_be_bytes),
                    _ => number!($type, from_le_bytes),
                }
            };
            ($type:ty, $from:ident) => {
                Some(Self::Number {
                    size: size_of::<$type>(),
                    decode: |bytes| <$type>::$from(bytemuck::pod_read_unaligned(bytes)) as f64,
                    spell: |bytes| <$type>::$from(bytemuck::pod_read_unaligned(bytes)).to_string(),
                })
            };
        }
        match code {
            "f4" => number!(f32),
            "f8" => number!(f64),
            "i1" => number!(i8),
            "i2" => number!(i16),
            "i4" => number!(i32),
            "i8" => number!(i64),
            "u1" | "b1" => number!(u8),
            "u2" => number!(u16),
            "u4" => number!(u32),
            "u8" => number!(u64),
            _ => descriptor
                .strip_prefix("<U")?
                .parse()
                .ok()
                .filter(|n| (1..1 << 16).contains(n))
                .map(Self::Text),
        }
    }
}

impl<'a> Array<'a> {
    fn open(
        place: Place<'a>,
        archive: &'a mut ZipArchive<impl Read + Seek>,
        name: &'static str,
    ) -> Result<Self> {
        let unreadable =
            |cause: &dyn ToString| place.fault(format!("{name}: {}", cause.to_string()));
        let named = |name: &str| archive.index_for_name(&format!("{name}.npy"));
        let Some(index) =
            named(name).or(named(&name.to_lowercase())).or(named(&name.to_uppercase()))
        else {
            return Err(place.fault(format!(
                "it has no array {name}: save it with numpy.savez(file, X=X, y=y)"
            )));
        };
        let mut data = Box::new(archive.by_index(index).map_err(|e| unreadable(&e))?);
        let Header { type_descriptor, layout, shape } =
            Header::from_reader(&mut data).map_err(|e| unreadable(&e))?;
        let element = type_descriptor.as_string().and_then(|descriptor| Element::parse(descriptor));
        let cure = if name == "y" { "y.astype(str), or numbers" } else { "X.astype('float32')" };
        let unknown = || place.fault(format!("{name} has the type {type_descriptor}: save {cure}"));
        let side = |axis: usize| shape.get(axis).copied().unwrap_or(1);
        let (axes, shape, fortran) = (shape.len(), (side(0), side(1)), layout.is_fortran());
        Ok(Self { place, name, data, element: element.ok_or_else(unknown)?, axes, shape, fortran })
    }

    /// In standard layout.
    fn numbers(self) -> Result<Array2<f32>> {
        let Element::Number { size, decode, .. } = self.element else {
            return Err(self.place.fault(format!("{} holds text, not numbers", self.name)));
        };
        let (rows, columns) = self.shape;
        let count = checked_size(self.place, rows, columns)?;
        let (mut values, mut done) = (Vec::new(), 0);
        if self.fortran {
            values = crate::error::zeros(count)?;
        }
        Source::items(self.place, self.data, (count, size), |bytes| {
            let block = bytes.chunks_exact(size).map(|item| decode(item) as f32);
            if self.fortran {
                block.zip(done..).for_each(|(x, at)| values[at % rows * columns + at / rows] = x);
                done += bytes.len() / size;
            } else {
                reserve(&mut values, block.len())?;
                values.extend(block);
            }
            Ok(())
        })?;
        Ok(Array2::from_shape_vec(self.shape, values).expect("every value was read"))
    }

    fn labels(self, targets: &mut Collector) -> Result<()> {
        let size = match self.element {
            Element::Number { size, .. } => size,
            Element::Text(characters) => 4 * characters,
        };
        let label = |item: &[u8]| match self.element {
            Element::Number { spell, .. } => spell(item),
            Element::Text(_) => {
                let codes = item.as_chunks().0.iter().map(|&code| u32::from_le_bytes(code));
                codes.take_while(|&code| code != 0).filter_map(char::from_u32).collect()
            }
        };
        let mut row = 0;
        Source::items(self.place, self.data, (self.shape.0, size), |bytes| {
            bytes.chunks_exact(size).try_for_each(|item| {
                row += 1;
                targets
                    .push(&label(item))
                    .map_err(|why| self.place.fault(format!("y[{}]: {why}", row - 1)))
            })
        })
    }
}
