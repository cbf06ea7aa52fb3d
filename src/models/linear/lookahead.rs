//! One read of dense rows an iteration.
//!
//! An iteration needs the rows' products with its direction, and then their sum at the point that it moves
//! to. Where that point can be foretold, one pass takes both. If the step is then refused, the method stays
//! where it is, and keeps the gradient that it had.

use bytemuck::{Pod, Zeroable};

use super::Linear;
use crate::device::op::{Along, Line, Op, Pass, board};
use crate::device::{Buffer, MapFormula, Site, Source, Stream, Values};
use crate::models::Space;
use crate::ranks::Share;
use crate::storage::Keeper;
use crate::{Ranks, Result};

/// This rank's term of the rows' gradient, at the current point and at the one ahead.
pub(super) struct Lookahead {
    pub current: Buffer,
    ahead: Buffer,
    /// Whether `current` has yet to be summed from the slopes, after a checkpoint that did not hold it.
    pub is_stale: bool,
}

impl Linear<'_> {
    /// Looks ahead from now on, where that pays. The point must then be placed.
    pub fn look_ahead(&mut self) -> Result<()> {
        let design = self.design;
        let pays = Pass::reads_once(&design.tables[0], design.classes)
            && design.rows() * design.width() >= design.device.limits().pace.cached;
        if design.ranks().all(pays)? {
            let [current, ahead] = self.space.vectors()?;
            self.lookahead = Some(Lookahead { current, ahead, is_stale: false });
        }
        Ok(())
    }
}

impl Lookahead {
    /// Takes the margins along `direction`, and the gradient ahead of the margins `origin`.
    pub fn aim(
        &self,
        linear: &Linear<'_>,
        stream: &mut Stream,
        direction: &Buffer,
        origin: &Buffer,
    ) -> Result<()> {
        let (products, slopes) = (linear.u.all(), &linear.spare);
        let ahead = linear.line(Along::Ahead { u: products, board: &linear.space.board });
        stream.record(Op::Pass(Pass {
            x: direction.all(),
            offsets: None,
            products,
            line: Some(Line { z: origin.all(), out: slopes.all(), ..ahead }),
            sums: linear.mean(slopes, None, &self.ahead),
        }))
    }

    pub fn moved(&self, space: &Space, stream: &mut Stream) -> Result<()> {
        stream.record(Op::Map(
            space.map(Adopt::zeroed(), &[&self.current, &self.ahead].map(|v| Some(v.all()))),
        ))
    }

    /// The ranks' terms mean nothing to another number of ranks.
    pub fn keep(&mut self, ranks: &Ranks, keeper: &mut Keeper<'_>) -> Result<()> {
        let name = format!("row_gradients_of_{}", ranks.count());
        self.is_stale = !keeper.has(&name, !self.is_stale);
        if self.is_stale {
            Ok(())
        } else {
            keeper.buffer_of(&name, &Share::by_rank(ranks), &self.current)
        }
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
struct Adopt {
    unused: u32,
}

impl MapFormula for Adopt {
    const SOURCE: Source = wgsl!("steps/adopt");
    const WRITTEN: u32 = 1;

    #[inline(always)]
    fn apply(&self, v: &mut Values, site: &mut Site<'_>) -> [f32; 4] {
        v[0] = if site.scalars[board::LANDED] != 0.0 { v[1] } else { v[0] };
        [0.0; 4]
    }
}
