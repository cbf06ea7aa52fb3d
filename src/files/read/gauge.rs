//! Telling from the start of a file that the whole will be too large.

use std::cell::Cell;
use std::io::{self, BufRead, Read};
use std::rc::Rc;

use crate::{Error, Result, memory};

/// The most bytes that a compressed file may hold.
const MAX_UNZIPPED: f64 = (1_u64 << 36) as f64;
/// Less than this says too little about the rest.
const FIRST_LOOK: usize = 1 << 25;

/// Watches something grow as a file is read.
#[derive(Clone)]
pub(super) struct Gauge {
    /// The file's length as it is stored, unless it is a pipe.
    len: Option<u64>,
    consumed: Rc<Cell<u64>>,
    next_look: u64,
}

impl Gauge {
    /// A gauge, and the stream that moves it.
    pub fn on<R: BufRead>(bytes: R, len: Option<u64>) -> (Self, Counted<R>) {
        let consumed = Rc::new(Cell::new(0));
        let gauge = Self { len, consumed: consumed.clone(), next_look: FIRST_LOOK as u64 };
        (gauge, Counted { bytes, consumed })
    }

    /// Fails if a reader that now holds `held` bytes will run out of memory at this rate.
    #[inline]
    pub fn check_memory(&mut self, held: usize) -> Result<()> {
        self.look(held as u64).map_or(Ok(()), |whole| {
            memory::check(whole - held as f64, || "going by its start, the rest of the data".into())
        })
    }

    /// Ends an unzipped stream that will pass the limit at this rate.
    pub fn limit<R: Read>(&self, unzipped: R) -> Limited<R> {
        Limited { unzipped, gauge: self.clone(), given: 0 }
    }

    /// Now and then, what `amount` will have become at the end.
    #[inline]
    fn look(&mut self, amount: u64) -> Option<f64> {
        (amount >= self.next_look).then(|| {
            self.next_look = amount + amount / 4;
            let share = self.len.map_or(1.0, |len| self.consumed.get() as f64 / len as f64);
            amount as f64 / share.min(1.0)
        })
    }
}

pub(super) struct Counted<R> {
    bytes: R,
    consumed: Rc<Cell<u64>>,
}

impl<R: BufRead> Read for Counted<R> {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        self.bytes.read(to).inspect(|&len| self.consumed.update(|sum| sum + len as u64))
    }
}

impl<R: BufRead> BufRead for Counted<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.bytes.fill_buf()
    }

    fn consume(&mut self, len: usize) {
        self.consumed.update(|sum| sum + len as u64);
        self.bytes.consume(len);
    }
}

pub(super) struct Limited<R> {
    unzipped: R,
    gauge: Gauge,
    given: u64,
}

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        if let Some(whole) = self.gauge.look(self.given).filter(|&whole| whole > MAX_UNZIPPED) {
            let [whole, limit] = [whole, MAX_UNZIPPED].map(memory::size);
            return Err(io::Error::other(Error::Limit(format!(
                "going by its start, it unzips to about {whole}, past the limit of {limit}"
            ))));
        }
        self.unzipped.read(to).inspect(|&len| self.given += len as u64)
    }
}
