//! The term that ties one rank's weights to the consensus: y·x + ½(x − z)ᵀM(x − z).

use nalgebra::DMatrix;

use super::inverse::upload;
use super::{Linear, singular};
use crate::Result;
use crate::device::op::{Map, Op, Product, Shrinkage, Sums, Table, board};
use crate::device::{Buffer, Stream};
use crate::models::{Combine, Space};

pub(crate) struct Tie {
    /// R, for which RᵀR is M.
    root: [Table; 1],
    z: Buffer,
    y: Buffer,
    /// R times the last direction, and room to work in.
    along: Buffer,
    room: Buffer,
}

impl Linear<'_> {
    /// From now on methods see this rank's rows alone, tied by the metric M to `z` with multipliers `y`.
    /// Checks still see the whole problem.
    pub fn tie(
        &mut self,
        stream: &mut Stream,
        metric: &DMatrix<f64>,
        [z, y]: [&Buffer; 2],
    ) -> Result<()> {
        self.tie = None;
        let root = metric.clone().cholesky().ok_or_else(singular)?.l().transpose();
        let (root, [along, room]) =
            ([upload(&self.space.device, stream, &root)?], self.space.vectors()?);
        self.tie = Some(Tie { root, z: z.clone(), y: y.clone(), along, room });
        self.space.shrinkage = Shrinkage::NONE;
        Ok(())
    }
}

impl Tie {
    pub(super) fn add_gradient(
        &self,
        space: &Space,
        stream: &mut Stream,
        x: &Buffer,
        to: &Buffer,
    ) -> Result<()> {
        let (room, half) = (self.room.all(), self.along.all());
        space.subtract(stream, room, x.all(), self.z.all())?;
        stream.record(Op::Product(Product::new(&self.root[0], room, half)))?;
        let ridge = Some((1.0, self.y.all()));
        stream.record(Op::Sums(Sums { ridge, ..Sums::new(&self.root, half, None, room) }))?;
        space.combine(stream, to.all(), Combine::new(1.0, 1.0), room)
    }

    pub(super) fn aim(&self, stream: &mut Stream, direction: &Buffer) -> Result<()> {
        stream.record(Op::Product(Product::new(&self.root[0], direction.all(), self.along.all())))
    }

    /// Leaves its curvature along the direction, and its slope's change, where a coupling would.
    pub(super) fn trial(&self, space: &Space, stream: &mut Stream) -> Result<()> {
        let (along, stepped) = (self.along.all(), self.room.all());
        space.combine(stream, stepped, Combine::new(0.0, 1.0).adding(board::STEP), along)?;
        let penalty = Shrinkage { penalized: space.len, l2: 1.0, ..Shrinkage::NONE };
        stream.record(Op::Map(Map { penalty, ..space.dots(0, along, stepped, None) }))
    }
}
