//! The memory that a device's buffers hold, and the most that they may.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use crate::memory::size;
use crate::{Error, Result};

#[derive(Default)]
pub(crate) struct Budget {
    /// In bytes.
    most: Option<u64>,
    usage: Mutex<Usage>,
}

#[derive(Default)]
struct Usage {
    held: u64,
    peaks: Vec<Weak<AtomicU64>>,
}

/// Counts its bytes as held for as long as it lives.
pub(crate) struct Lease {
    budget: Arc<Budget>,
    bytes: u64,
}

/// The most bytes held at once since it was made.
pub(crate) struct Peak(Arc<AtomicU64>);

impl Budget {
    pub fn of(bytes: u64) -> Self {
        Self { most: Some(bytes), usage: Mutex::default() }
    }

    pub fn lease(self: &Arc<Self>, words: usize) -> Result<Lease> {
        let (mut usage, bytes) = (self.usage(), 4 * words as u64);
        let held = usage.held + bytes;
        if let Some(most) = self.most.filter(|&most| held > most) {
            let most = size(most as f64);
            return Err(Error::OutOfMemory(format!(
                "the job needs more than the device's budget of {most}, which must hold all but the data: \
                 the weights, the solver's state, and a few values for each row"
            )));
        }
        usage.held = held;
        usage
            .peaks
            .iter()
            .filter_map(Weak::upgrade)
            .for_each(|peak| _ = peak.fetch_max(held, Relaxed));
        Ok(Lease { budget: self.clone(), bytes })
    }

    /// The words that may still be leased.
    pub fn left(&self) -> usize {
        self.most.map_or(usize::MAX, |most| ((most - self.usage().held) / 4) as usize)
    }

    pub fn watch(&self) -> Peak {
        let mut usage = self.usage();
        let peak = Arc::new(AtomicU64::new(usage.held));
        usage.peaks.retain(|peak| peak.strong_count() > 0);
        usage.peaks.push(Arc::downgrade(&peak));
        Peak(peak)
    }

    fn usage(&self) -> MutexGuard<'_, Usage> {
        self.usage.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.budget.usage().held -= self.bytes;
    }
}

impl Peak {
    pub fn bytes(&self) -> u64 {
        self.0.load(Relaxed)
    }
}
