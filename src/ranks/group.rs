//! The exchanges of a job, made so that no rank waits for ever.
//!
//! Each begins with a *greeting*, a sum of one fixed size. A rank that has failed can thus join whichever
//! exchange the others are in, and ranks that are in different ones find that out. A few values ride in
//! the greeting itself.

#![cfg_attr(not(feature = "mpi"), allow(dead_code))]

use std::sync::{Mutex, MutexGuard, PoisonError};

use xxhash_rust::xxh3::xxh3_64;

use crate::{Error, Result};

/// The values that ride in a greeting, after the count of failures and the two sums of signatures.
const RIDERS: usize = 5;

/// Collective operations, which every rank calls with the same lengths.
pub(super) trait Link: Send + Sync {
    fn rank(&self) -> usize;
    fn count(&self) -> usize;
    fn rank_on_machine(&self) -> usize;
    /// Whether operations may still be called.
    fn is_open(&self) -> bool;
    fn sum_doubles(&self, values: &mut [f64]);
    fn sum_singles(&self, values: &mut [f32]);
    fn broadcast(&self, from: usize, bytes: &mut [u8]);
}

#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Sum,
    Words,
    Gather,
    Agreement,
    Farewell,
    /// At the point with this digest.
    Vote(u64),
}

impl Purpose {
    /// Few enough bits that the sum of all ranks' squares is exact.
    fn signature(self, len: usize) -> f64 {
        let kind = match self {
            Self::Sum => 0,
            Self::Words => 1,
            Self::Gather => 2,
            Self::Agreement => 3,
            Self::Farewell => return 0.0,
            Self::Vote(digest) => digest,
        };
        f64::from(xxh3_64(bytemuck::bytes_of(&[kind, len as u64])) as u16) + 1.0
    }
}

/// What one rank has put into exchanges.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Traffic {
    pub exchanges: u64,
    pub bytes: u64,
}

impl Traffic {
    pub fn since(self, earlier: Self) -> Self {
        Self { exchanges: self.exchanges - earlier.exchanges, bytes: self.bytes - earlier.bytes }
    }
}

/// Why the job is over.
#[derive(Clone)]
struct Failure {
    rank: usize,
    reason: String,
    is_bad_input: bool,
}

impl From<Failure> for Error {
    fn from(Failure { rank, reason, is_bad_input }: Failure) -> Self {
        Self::Rank { rank, reason, is_bad_input }
    }
}

#[derive(Default)]
struct State {
    traffic: Traffic,
    failure: Option<Failure>,
}

pub(super) struct Group {
    pub link: Box<dyn Link>,
    /// Held throughout an exchange.
    state: Mutex<State>,
}

impl Group {
    pub fn new(link: impl Link + 'static) -> Self {
        Self { link: Box::new(link), state: Mutex::default() }
    }

    pub fn traffic(&self) -> Traffic {
        self.state().traffic
    }

    pub fn sum(&self, purpose: Purpose, values: &mut [f64]) -> Result<()> {
        let (len, bytes) = (values.len(), size_of_val(values));
        if len <= RIDERS {
            return self.greet((purpose, len), 0, values, None).map(drop);
        }
        let _alone = self.greet((purpose, len), bytes, &mut [], None)?;
        self.link.sum_doubles(values);
        Ok(())
    }

    pub fn sum_words(&self, values: &mut [f32]) -> Result<()> {
        let _alone =
            self.greet((Purpose::Words, values.len()), size_of_val(values), &mut [], None)?;
        self.link.sum_singles(values);
        Ok(())
    }

    pub fn gather(&self, own: &[u8]) -> Result<Vec<Vec<u8>>> {
        let _alone = self.greet((Purpose::Gather, 0), own.len(), &mut [], None)?;
        Ok(self.collect(own))
    }

    /// Tells the others, unless the job is over. Gives the error that all now have.
    pub fn fail(&self, own: Error) -> Error {
        let told = self.greet((Purpose::Agreement, 0), 0, &mut [], Some(&own)).err();
        let is_own =
            |told: &Error| matches!(told, Error::Rank { rank, .. } if *rank == self.link.rank());
        told.filter(|told| !is_own(told)).unwrap_or(own)
    }

    /// Begins an exchange of `bytes` more, or finds that the job is over.
    fn greet(
        &self,
        (purpose, len): (Purpose, usize),
        bytes: usize,
        riders: &mut [f64],
        own: Option<&Error>,
    ) -> Result<MutexGuard<'_, State>> {
        let mut state = self.state();
        if let Some(failure) = &state.failure {
            return Err(failure.clone().into());
        }
        if !self.link.is_open() {
            return Err(Error::setting("ranks", "the program has ended MPI"));
        }
        let (signature, mut greeting) = (purpose.signature(len), [0.0; 3 + RIDERS]);
        greeting[..3].copy_from_slice(&[own.is_some().into(), signature, signature * signature]);
        greeting[3..][..riders.len()].copy_from_slice(riders);
        self.link.sum_doubles(&mut greeting);
        state.traffic.exchanges += 1;
        state.traffic.bytes += (size_of_val(&greeting) + bytes) as u64;
        let [failures, sum, squares] = [0, 1, 2].map(|at| greeting[at] as u128);
        // The square of the mean is the mean of the squares only if all are equal.
        if failures > 0 || sum * sum != squares * self.link.count() as u128 {
            return Err(state.failure.insert(self.inquire(signature, own)).clone().into());
        }
        riders.copy_from_slice(&greeting[3..][..riders.len()]);
        Ok(state)
    }

    /// All ranks say what they were doing.
    fn inquire(&self, signature: f64, own: Option<&Error>) -> Failure {
        let reasons = self.collect(own.map(Error::to_string).unwrap_or_default().as_bytes());
        let faults = self.collect(&[own.is_some_and(Error::is_bad_input).into()]);
        let signatures = self.collect(&signature.to_le_bytes());
        let farewell = Purpose::Farewell.signature(0).to_le_bytes();
        let failed = reasons.iter().position(|reason| !reason.is_empty());
        let left = || signatures.iter().position(|signature| *signature == farewell);
        let (rank, reason) = match (failed, left()) {
            (Some(rank), _) => (rank, String::from_utf8_lossy(&reasons[rank]).into()),
            (None, Some(rank)) => (rank, "it has left the job".into()),
            (None, None) => (
                signatures.iter().position(|other| *other != signatures[0]).unwrap_or(0),
                "it is out of step with rank 0: all need the same settings, release and driver"
                    .into(),
            ),
        };
        Failure { rank, reason, is_bad_input: faults[rank] == [1] }
    }

    fn collect(&self, own: &[u8]) -> Vec<Vec<u8>> {
        let mut lens = vec![0.0; self.link.count()];
        lens[self.link.rank()] = own.len() as f64;
        self.link.sum_doubles(&mut lens);
        let of = |(rank, len): (usize, f64)| {
            let mut bytes =
                if rank == self.link.rank() { own.into() } else { vec![0; len as usize] };
            self.link.broadcast(rank, &mut bytes);
            bytes
        };
        lens.into_iter().enumerate().map(of).collect()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // Those who still wait are the ones to be told.
        drop(self.greet((Purpose::Farewell, 0), 0, &mut [], None));
    }
}
