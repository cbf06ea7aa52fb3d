//! Several processes on one job. Each holds some of the rows, and a copy of everything else.
//!
//! Every sum over rows is added up across the ranks, so all ranks take the same steps and make the same
//! choices. A single process makes the same calls, which then exchange nothing.

mod group;
#[cfg(feature = "mpi")]
mod mpi;
mod row_partition;

use std::cell::Cell;
use std::sync::Arc;

use bytemuck::Pod;
pub(crate) use group::Traffic;
use group::{Group, Operation};
pub(crate) use row_partition::RowPartition;
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64;

use crate::device::{Span, Stream};
use crate::{Device, Error, Result};

/// The processes of an MPI job, which fit one model together. The default is one process alone.
///
/// Each rank runs the same program on its own rows: see [`Dataset::pool`](crate::Dataset::pool) and
/// `Reader::share`. Every call that takes such a data set must be made by all ranks, in the same order and
/// with the same settings, and gives them all the same result. Only rank 0 reads and writes checkpoints.
///
/// ```no_run
/// # use gradwell::{Dataset, Loss, Problem, Ranks, Solver};
/// # let own_rows = |rank: usize| Dataset::classes(ndarray::array![[0.0], [rank as f32]], [0, 1]);
/// let ranks = Ranks::world()?;
/// let data = own_rows(ranks.rank())?.pool(&ranks)?;
/// let solution = Problem::new(&data, Loss::Logistic).solve(&ranks.auto_device()?, Solver::auto())?;
/// if ranks.rank() == 0 {
///     solution.model().save("model.safetensors")?;
/// }
/// # Ok::<(), gradwell::Error>(())
/// ```
///
/// A rank leaves the job when its last clone of this is dropped, those in data sets included. Any that
/// still wait for it then get [`Error::Rank`], so a rank that fails or panics hangs no other.
#[derive(Clone, Default)]
pub struct Ranks(Option<Arc<Group>>);

impl Ranks {
    /// All processes that `mpirun` started. It needs the cargo feature `mpi`.
    ///
    /// It starts MPI, which ends with the last clone: drop that on this thread. If the program has
    /// started MPI itself, it must have asked for `MPI_THREAD_SERIALIZED` or more.
    pub fn world() -> Result<Self> {
        #[cfg(feature = "mpi")]
        return mpi::world().map(|group| Self(Some(group)));
        #[cfg(not(feature = "mpi"))]
        Err(no_mpi_error())
    }

    /// This process's number, from 0.
    pub fn rank(&self) -> usize {
        self.0.as_ref().map_or(0, |group| group.rank)
    }

    /// The number of processes.
    pub fn count(&self) -> usize {
        self.0.as_ref().map_or(1, |group| group.count)
    }

    /// [`Device::auto`], with a machine's adapters of the best kind assigned to its ranks round-robin.
    pub fn auto_device(&self) -> Result<Device> {
        crate::blocking::block_on(Device::auto_for_local_rank(self.local_rank()))?
    }

    /// [`Device::gpu`], with a machine's adapters of the best kind assigned to its ranks round-robin.
    pub fn gpu_device(&self) -> Result<Device> {
        crate::blocking::block_on(Device::gpu_for_local_rank(self.local_rank()))?
    }

    /// Waits for all ranks. If any has failed, the job ends and all get the error of the lowest rank that
    /// failed. The other ranks get it as [`Error::Rank`]. A failure also reaches ranks that are waiting in
    /// any other call.
    pub fn agree<T>(&self, outcome: Result<T>) -> Result<T> {
        let Some(group) = self.group() else { return outcome };
        match outcome {
            Ok(value) => group.sum_f64(Operation::Barrier, &mut []).map(|()| value),
            Err(error) => Err(group.fail(error)),
        }
    }

    /// This rank's number among the ranks on the same machine.
    fn local_rank(&self) -> usize {
        self.0.as_ref().map_or(0, |group| group.local_rank)
    }

    /// The connection to the other ranks, if there are any.
    fn group(&self) -> Option<&Group> {
        self.0.as_deref().filter(|group| group.count > 1)
    }

    pub(crate) fn is_single_rank(&self) -> bool {
        self.group().is_none()
    }

    pub(crate) fn is_root(&self) -> bool {
        self.rank() == 0
    }

    pub(crate) fn traffic(&self) -> Traffic {
        self.group().map(Group::traffic).unwrap_or_default()
    }

    /// Replaces each value by its sum over the ranks.
    pub(crate) fn sum_f64(&self, values: &mut [f64]) -> Result<()> {
        self.group().map_or(Ok(()), |group| group.sum_f64(Operation::SumF64, values))
    }

    /// Replaces each `f32` by its sum over the ranks.
    pub(crate) fn sum_f32(&self, values: &mut [f32]) -> Result<()> {
        self.group().map_or(Ok(()), |group| group.sum_f32(values))
    }

    pub(crate) fn sum_array<const N: usize>(&self, mut values: [f64; N]) -> Result<[f64; N]> {
        self.sum_f64(&mut values).map(|()| values)
    }

    pub(crate) fn sum_scalar(&self, value: f64) -> Result<f64> {
        self.sum_array([value]).map(|[total]| total)
    }

    /// Whether `condition` is true on every rank.
    pub(crate) fn all_true(&self, condition: bool) -> Result<bool> {
        Ok(self.sum_scalar(f64::from(!condition))? == 0.0)
    }

    /// Whether `condition` is true on every rank. Fails unless all ranks have the same `point`, bit for bit.
    pub(crate) fn all_true_at_same_point(&self, point: &[f32], condition: bool) -> Result<bool> {
        let Some(group) = self.group() else { return Ok(condition) };
        let hash = xxh3_64(bytemuck::cast_slice(point));
        let mut votes_against = [f64::from(!condition)];
        group.sum_f64(Operation::Vote(hash), &mut votes_against).map(|()| votes_against == [0.0])
    }

    /// Replaces the values in these device spans by their sums over the ranks, in one exchange.
    pub(crate) fn sum_spans(&self, stream: &mut Stream, spans: &[Span<'_>]) -> Result<()> {
        let Some(group) = self.group() else { return Ok(()) };
        let mut values = stream.read(spans)?.wait()?;
        group.sum_f32(&mut values)?;
        let mut end = 0;
        spans.iter().try_for_each(|&span| {
            end += span.len;
            stream.write(span, &values[end - span.len..end])
        })
    }

    /// Returns every rank's values, in rank order. Their lengths may differ.
    pub(crate) fn all_gather<T: Pod>(&self, local: &[T]) -> Result<Vec<Vec<T>>> {
        let Some(group) = self.group() else { return Ok(vec![local.to_vec()]) };
        let all = group.gather(bytemuck::cast_slice(local))?;
        Ok(all.iter().map(|bytes| bytemuck::pod_collect_to_vec(bytes)).collect())
    }

    /// Returns every rank's value, in rank order. The values are sent as JSON.
    pub(crate) fn all_gather_json<T: Serialize + DeserializeOwned>(
        &self,
        local: &T,
    ) -> Result<Vec<T>> {
        let all = self.all_gather(serde_json::json!(local).to_string().as_bytes())?;
        let values = all.iter().map(|text| serde_json::from_slice(text)).collect::<Result<_, _>>();
        values.map_err(|cause| Error::Data(format!("the ranks' releases differ: {cause}")))
    }

    /// Returns one value from every rank, in rank order.
    pub(crate) fn all_gather_scalar<T: Pod>(
        &self,
        local: T,
    ) -> Result<impl Iterator<Item = T> + use<T>> {
        Ok(self.all_gather(&[local])?.into_iter().flatten())
    }

    pub(crate) fn max_scalar(&self, local: f64) -> Result<f64> {
        Ok(self.all_gather_scalar(local)?.fold(local, f64::max))
    }

    /// Returns rank 0's values on every rank.
    pub(crate) fn broadcast_from_root<T: Pod>(&self, local: &[T]) -> Result<Vec<T>> {
        Ok(self.all_gather(if self.is_root() { local } else { &[] })?.swap_remove(0))
    }

    /// Runs a job on each rank's `device`. The devices must round alike, or the ranks' copies of the
    /// parameters would drift apart. With a single rank, a job that runs out of memory before it has
    /// set its flag is run again with streamed data.
    pub(crate) fn run_on_device<T>(
        &self,
        device: &Device,
        mut job: impl FnMut(&Device, &Cell<bool>) -> Result<T>,
    ) -> Result<T> {
        self.require_equal("devices", &device.arithmetic())?;
        device.with_streaming_fallback(|device, begun| {
            // One rank cannot start again without the others.
            begun.set(!self.is_single_rank());
            job(device, begun)
        })
    }

    /// Fails unless all ranks give the same text. `what` is a plural noun for the error message.
    pub(crate) fn require_equal(&self, what: &str, local: &str) -> Result<()> {
        let all = self.all_gather(local.as_bytes())?;
        let Some(other) = all.iter().position(|text| *text != all[0]) else { return Ok(()) };
        let text = |rank: usize| String::from_utf8_lossy(&all[rank]);
        Err(mismatch_error(what, 0, &text(0), other, &text(other)))
    }
}

/// The error for two ranks whose `what`, a plural noun, differ.
pub(crate) fn mismatch_error(
    what: &str,
    rank: usize,
    value: &str,
    other_rank: usize,
    other_value: &str,
) -> Error {
    Error::Data(format!(
        "the ranks' {what} must be alike, but rank {rank} has {value} and rank {other_rank} has \
         {other_value}"
    ))
}

impl std::fmt::Debug for Ranks {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "rank {} of {}", self.rank(), self.count())
    }
}

#[cfg(any(test, not(feature = "mpi")))]
fn no_mpi_error() -> Error {
    Error::setting(
        "build",
        "it has no MPI: install an MPI library and libclang (on Debian: openmpi-bin \
         libopenmpi-dev libclang-dev), and build gradwell with --features mpi",
    )
}

#[test]
fn a_build_without_mpi_is_bad_input_that_says_how_to_get_it() {
    assert!(no_mpi_error().is_bad_input() && no_mpi_error().to_string().contains("--features mpi"));
}
