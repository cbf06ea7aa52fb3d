//! The method of multipliers (Hestenes 1969; Rockafellar 1976) for the hinge.
//!
//! An inner method minimises a rounded hinge that is shifted by the multipliers. They are updated
//! whenever they, and not the inner method, owe most of the gap.

use super::Resumable;
use crate::Result;
use crate::device::{Buffer, Stream};
use crate::models::linear::Linear;
use crate::models::{Check, Judged};
use crate::scheduler::Method;

/// Updates that come within this many passes of each other show that a sharper hinge is affordable.
const QUICK: usize = 20;
const SHARPEST: f64 = 1e-5;

pub(crate) struct Multiplier<M> {
    inner: M,
    /// The width over which the hinge is rounded.
    gamma: f64,
    last_update: usize,
}

impl<M> Multiplier<M> {
    pub fn new<'a>(
        problem: &mut Linear<'a>,
        stream: &mut Stream,
        inner: impl FnOnce(&mut Linear<'a>, &mut Stream) -> Result<M>,
    ) -> Result<Self> {
        problem.recentre_hinge(stream, 1.0)?;
        Ok(Self { inner: inner(problem, stream)?, gamma: 1.0, last_update: 0 })
    }
}

impl<'a, M: Resumable<Linear<'a>>> Method<Linear<'a>> for Multiplier<M> {
    /// The objective does not fall steadily, since the inner method minimises another.
    fn patience(&self) -> usize {
        10 * self.inner.patience()
    }

    fn round(&mut self, problem: &mut Linear<'a>, stream: &mut Stream, cap: usize) -> Result<()> {
        self.inner.round(problem, stream, cap)
    }

    fn point(&self) -> &Buffer {
        self.inner.point()
    }

    fn dual(&self, problem: &Linear<'a>) -> Option<Buffer> {
        self.inner.dual(problem)
    }

    fn review(
        &mut self,
        problem: &mut Linear<'a>,
        stream: &mut Stream,
        check: &Check,
    ) -> Result<()> {
        if check.distance > 2.0 * check.slack {
            return Ok(());
        }
        let now = problem.spent().epochs;
        if now - std::mem::replace(&mut self.last_update, now) <= QUICK {
            self.gamma = (self.gamma / 2.0).max(SHARPEST);
        }
        problem.recentre_hinge(stream, self.gamma)?;
        self.inner.resume(problem, stream)
    }
}
