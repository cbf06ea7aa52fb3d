//! The link over MPI, whose own errors end the whole job.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use mpi::Threading;
use mpi::collective::SystemOperation;
use mpi::environment::{self, Universe};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Equivalence, Root};

use super::group::{Group, Link};
use crate::{Error, Result};

/// The most values in one call. MPI counts them in 32 bits, and a sum needs a copy of them.
const AT_ONCE: usize = 1 << 22;

struct World {
    rank: usize,
    count: usize,
    rank_on_machine: usize,
    /// A duplicate of the world's, so that no call of ours can meet one of the program's own.
    communicator: Option<SimpleCommunicator>,
    /// Ends MPI when it is dropped. Absent if the program started MPI itself.
    _universe: Option<Universe>,
}

// SAFETY: a communicator is a handle that any thread may use under MPI_THREAD_SERIALIZED, and the group
// makes one call at a time.
unsafe impl Send for World {}
// SAFETY: likewise.
unsafe impl Sync for World {}

impl Drop for World {
    /// A program that has ended MPI has freed the communicator with it.
    fn drop(&mut self) {
        if environment::is_finalized() {
            std::mem::forget(self.communicator.take());
        }
    }
}

pub(super) fn world() -> Result<Arc<Group>> {
    static JOINED: Mutex<Weak<Group>> = Mutex::new(Weak::new());
    let mut joined = JOINED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(group) = joined.upgrade() {
        return Ok(group);
    }
    if environment::is_finalized() {
        return Err(Error::setting("ranks", "MPI has ended, and cannot start again: keep a clone"));
    }
    // The CPU backend records from whichever thread of its pool is free.
    let universe = mpi::initialize_with_threading(Threading::Serialized).map(|started| started.0);
    if environment::threading_support() < Threading::Serialized {
        return Err(Error::setting("ranks", "MPI was started without MPI_THREAD_SERIALIZED"));
    }
    let all = SimpleCommunicator::world().duplicate();
    let group = Arc::new(Group::new(World {
        rank: all.rank() as usize,
        count: all.size() as usize,
        rank_on_machine: all.split_shared(all.rank()).rank() as usize,
        communicator: Some(all),
        _universe: universe,
    }));
    *joined = Arc::downgrade(&group);
    Ok(group)
}

impl World {
    fn all(&self) -> &SimpleCommunicator {
        self.communicator.as_ref().expect("it lasts until the drop")
    }

    fn sum<T: Equivalence + Copy>(&self, values: &mut [T]) {
        for sums in values.chunks_mut(AT_ONCE) {
            let own = sums.to_vec();
            self.all().all_reduce_into(&own[..], sums, SystemOperation::sum());
        }
    }
}

impl Link for World {
    fn rank(&self) -> usize {
        self.rank
    }

    fn count(&self) -> usize {
        self.count
    }

    fn rank_on_machine(&self) -> usize {
        self.rank_on_machine
    }

    fn is_open(&self) -> bool {
        !environment::is_finalized()
    }

    fn sum_doubles(&self, values: &mut [f64]) {
        self.sum(values);
    }

    fn sum_singles(&self, values: &mut [f32]) {
        self.sum(values);
    }

    fn broadcast(&self, from: usize, bytes: &mut [u8]) {
        for part in bytes.chunks_mut(AT_ONCE) {
            self.all().process_at_rank(from as i32).broadcast_into(part);
        }
    }
}
