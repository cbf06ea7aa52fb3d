//! The Hessian as a preconditioner: summed on the device, and factored on the host.

use nalgebra::{DMatrix, DVector};

use super::design::SAMPLE;
use super::{InverseRoot, Linear};
use crate::device::op::{Along, Line, Op, Sums, Table};
use crate::device::{Buffer, Span, Stream};
use crate::{Error, Loss, Result};

/// The widest table whose Hessian is worth its d² entries.
pub(crate) const WIDEST: usize = 1028;
/// The products worth spending on sparse rows.
const SPARSE_WORK: usize = 1 << 26;
/// The host's picoseconds to factor a matrix, for each d³ and each d², and for a row's share of a check
/// in an iteration. Measured with [`Pace::CPU`](crate::device::Pace::CPU).
const FACTORING: [f64; 2] = [50.0, 20_000.0];
const CHECKING: f64 = 6000.0;

impl Linear<'_> {
    /// The iterations that cost as much as summing and factoring the Hessian.
    pub(super) fn price_hessian(&self) -> usize {
        let (design, pace) = (self.design, self.design.device.limits().pace);
        let [rows, sampled, width, stored] =
            [design.rows(), design.rows().min(self.gram_rows()), design.width(), design.mean_row]
                .map(|count| count as f64);
        let [rows, sampled] = [rows, sampled].map(|all| all / design.ranks().count() as f64);
        // A sparse row serves its classes one by one, and takes each pair of its values once.
        let (read, product) = match design.stored {
            Some(_) => (pace.sparse as f64 * design.classes as f64, pace.sparse as f64 / 2.0),
            None => (pace.dense as f64 * (design.classes as f64 / 8.0).max(1.0), pace.gram as f64),
        };
        let iteration =
            pace.iteration as f64 + rows * (2.0 * stored * read + CHECKING * design.classes as f64);
        let hessian = sampled * stored * stored * product
            + width * width * (FACTORING[0] * width + FACTORING[1]);
        (hessian / iteration) as usize
    }

    /// The inverse of a sample's Hessian at the current margins, with any coupling's.
    pub(super) fn factor_hessian(&self, stream: &mut Stream) -> Result<Option<InverseRoot>> {
        let Some(room) = self.gram_room()? else { return Ok(None) };
        let (design, (mut sum, rows)) =
            (self.design, self.sum_hessian(stream, &room, self.gram_rows())?);
        design.ranks().sum(sum.as_mut_slice())?;
        let mut hessian = self.with_ridge(sum / design.ranks().total(rows as f64)?);
        self.with_term(|term, coupling| {
            term.hessian(coupling, stream, design.width()).map(|bend| hessian += bend)
        })?;
        InverseRoot::if_any(&design.device, stream, hessian)
    }

    /// This rank's term of the Hessian at the current margins, with its share of the ridge's. Its diagonal is
    /// thickened by what one row would give it.
    pub fn own_hessian(&self, stream: &mut Stream) -> Result<DMatrix<f64>> {
        let design = self.design;
        let room = self.gram_room()?.ok_or_else(|| {
            Error::Limit(format!(
                "the device has no room for consensus-admm's matrices of {0} × {0}: raise \
                 --device-memory, or use lbfgs or fista",
                design.features
            ))
        })?;
        let (sum, rows) =
            self.sum_hessian(stream, &room, self.gram_rows() * design.ranks().count())?;
        let floor = self.with_ridge(DMatrix::zeros(design.width(), design.width()));
        Ok((sum / rows as f64 + floor) * design.share.fraction())
    }

    /// The sum over its own among the leading rows, at most `most`, and their number.
    fn sum_hessian(
        &self,
        stream: &mut Stream,
        room: &[Buffer; 2],
        most: usize,
    ) -> Result<(DMatrix<f64>, usize)> {
        let (sample, rows) = self.design.sample(most);
        let (z, curvatures) =
            (self.z.span(0..rows * self.design.classes), self.spare.span(0..rows));
        stream.record(Op::Line(Line { z, out: curvatures, ..self.line(Along::Curvatures) }))?;
        gram(stream, (&sample, None), curvatures, room).map(|sum| (sum, rows))
    }

    /// A matrix that is at least the Hessian of the loss and the ridge everywhere, if it is affordable.
    pub fn bound_hessian(&self, stream: &mut Stream) -> Result<Option<DMatrix<f64>>> {
        let Some(room) = self.gram_room()? else { return Ok(None) };
        let (design, weights) = (self.design, self.spare.span(0..self.design.own_rows()));
        let (loss, z) = (Loss::Square.margin_kernel(), self.z.span(0..design.own_rows()));
        stream.record(Op::Line(Line {
            loss,
            classes: 1,
            z,
            out: weights,
            ..self.line(Along::Curvatures)
        }))?;
        let mut sum = DMatrix::zeros(design.width(), design.width());
        for table in &design.tables {
            // A sample's worth of rows at a time keeps each dispatch short.
            let list = design.device.upload(stream, &Vec::from_iter(0..table.rows as u32))?;
            for first in (0..table.rows).step_by(self.gram_rows()) {
                let end = table.rows.min(first + self.gram_rows());
                let weights = weights.part(table.first_row + first..table.first_row + end);
                sum += gram(
                    stream,
                    (std::slice::from_ref(table), Some(list.span(first..end))),
                    weights,
                    &room,
                )?;
            }
        }
        design.ranks().sum(sum.as_mut_slice())?;
        Ok(Some(self.with_ridge(sum * (1.05 * design.loss.smoothness() / design.rows() as f64))))
    }

    /// The Hessian of the ridge, plus that of a proximal term for steps of `eta` at the host's rates.
    pub fn proximal_matrix(&self, eta: f64) -> DMatrix<f64> {
        let ridge = |column| if column < self.design.features { self.penalty.l2 } else { 0.0 };
        let entry = |column: usize, _| (eta * self.host_rates[column]).recip() + ridge(column);
        DMatrix::from_diagonal(&DVector::from_fn(self.design.width(), entry))
    }

    fn gram_rows(&self) -> usize {
        let affordable = SPARSE_WORK / self.design.mean_row.pow(2);
        if self.design.stored.is_some() { affordable.max(SAMPLE) } else { SAMPLE }
    }

    /// A result and a scratch.
    fn gram_room(&self) -> Result<Option<[Buffer; 2]>> {
        let (device, width) = (&self.design.device, self.design.width());
        let binding = device.limits().binding;
        let room = self.design.tables[0].scratch_len(width * width, device.spare());
        // Besides these there is the factor, and the sums so far of tables that are streamed.
        let is_affordable = device.has_room(3 * width * width + room);
        if width > WIDEST
            || !self.design.ranks().all(room.max(width * width) <= binding && is_affordable)?
        {
            return Ok(None);
        }
        Ok(Some([device.alloc(width * width)?, device.alloc(room)?]))
    }

    fn with_ridge(&self, mut hessian: DMatrix<f64>) -> DMatrix<f64> {
        let design = self.design;
        for column in 0..design.width() {
            // Where no sampled row bends, the diagonal keeps the size that one row would give it.
            let floor =
                design.loss.smoothness() * design.usual_squares[column] / design.rows() as f64;
            let ridge = if column < design.features { self.penalty.l2 } else { 0.0 };
            hessian[(column, column)] = hessian[(column, column)].max(floor) + ridge;
        }
        hessian
    }
}

/// The sum of each row's outer product with itself, times its coefficient.
fn gram(
    stream: &mut Stream,
    (tables, list): (&[Table], Option<Span<'_>>),
    coefficients: Span<'_>,
    [result, scratch]: &[Buffer; 2],
) -> Result<DMatrix<f64>> {
    let sums = Sums::new(tables, coefficients, Some(scratch), result.all());
    let scale = coefficients.len as f64;
    stream.record(Op::Sums(Sums { gram: true, list, scale: scale.recip() as f32, ..sums }))?;
    let entries = stream.fetch(result.all())?.into_iter().map(|mean| scale * f64::from(mean));
    Ok(DMatrix::from_iterator(tables[0].width, tables[0].width, entries))
}
