//! The Hessian as a preconditioner: summed on the device, and factored on the host.

use nalgebra::DMatrix;

use super::Linear;
use super::design::SAMPLE;
use crate::Result;
use crate::device::Stream;
use crate::device::op::{Along, Line, Op, Sums, Table};

/// The widest table whose Hessian is worth its d² entries.
const WIDEST: usize = 1028;
/// The products worth spending on sparse rows.
const SPARSE_WORK: usize = 1 << 26;

impl Linear<'_> {
    /// The inverse of the Cholesky factor of a sample's Hessian at the current margins.
    pub(super) fn factor_hessian(&self, stream: &mut Stream) -> Result<Option<Table>> {
        let (design, width) = (self.design, self.design.width());
        let binding = design.device.limits().binding;
        let room = design.tables[0].scratch_len(width * width, binding);
        if width > WIDEST || room.max(width * width) > binding {
            return Ok(None);
        }
        let affordable = SPARSE_WORK / design.tables[0].mean_row().pow(2);
        let sample =
            [design.sample(if design.stored.is_some() { affordable.max(SAMPLE) } else { SAMPLE })];
        let (rows, device) = (sample[0].rows, &design.device);
        let (gram, scratch) = (device.alloc(width * width)?, device.alloc(room)?);
        let (z, curvatures) = (self.z.span(0..rows * design.classes), self.spare.span(0..rows));
        stream.record(Op::Line(Line { z, out: curvatures, ..self.line(Along::Curvatures) }))?;
        let sums = Sums::new(&sample, curvatures, Some(&scratch), gram.all());
        stream.record(Op::Sums(Sums { gram: true, scale: (rows as f32).recip(), ..sums }))?;

        let mut hessian = DMatrix::from_iterator(
            width,
            width,
            stream.fetch(gram.all())?.into_iter().map(f64::from),
        );
        for column in 0..width {
            // Where no sampled row bends, the diagonal keeps the size that one row would give it.
            let floor =
                design.loss.smoothness() * design.usual_squares[column] / design.rows() as f64;
            let ridge = if column < design.features { self.penalty.l2 } else { 0.0 };
            let entry = hessian[(column, column)].max(floor) + ridge;
            hessian[(column, column)] = if entry > 1e-30 { entry } else { 1.0 };
        }
        let Some(root) = inverse_factor(hessian) else { return Ok(None) };
        let entries: Vec<_> = root.transpose().iter().map(|&entry| entry as f32).collect();
        Ok(Some(Table::dense(device.upload(stream, &entries)?, width, width)))
    }
}

/// Thickens the diagonal by what `f32` sums may have lost, and by more until the matrix factors.
fn inverse_factor(hessian: DMatrix<f64>) -> Option<DMatrix<f64>> {
    let factor = [1e-6, 1e-5, 1e-3].into_iter().find_map(|thickening| {
        let mut thick = hessian.clone();
        thick.set_diagonal(&(hessian.diagonal() * (1.0 + thickening)));
        thick.cholesky()
    })?;
    let (width, lower) = (hessian.nrows(), factor.unpack_dirty());
    let mut inverse = DMatrix::identity(width, width);
    for first in 0..width {
        // The inverse is lower triangular too, so each column needs only the corner below it.
        let corner = lower.view_range(first.., first..);
        corner.solve_lower_triangular_unchecked_mut(&mut inverse.view_range_mut(first.., first));
    }
    inverse.iter().all(|entry: &f64| entry.abs() < 1e18).then_some(inverse)
}
