//! The device's part of a certificate: the margins z, the dual variables α, and v = mean(α·row). It needs nothing from
//! the host, so the next round can be queued behind it while the host does the rest.

use super::balancer::Balancer;
use crate::Result;
use crate::device::op::{LossQuery, MarginLoss, Op, Pass};
use crate::device::{Buffer, Readback, Stream};
use crate::linear::objective::Scratch;
use crate::linear::{DesignMatrix, LinearObjective};
use crate::splitting::{Coupling, PendingSplit, SplitVariables};

/// The readbacks that a certificate is computed from.
pub(crate) struct CertificateInputs {
    /// The point, followed under the hinge by α before balancing; and any coupling's multipliers.
    pub(super) point: PendingSplit,
    /// z, α and this rank's term of v, end to end.
    pub(super) rows: Readback,
}

pub(crate) struct CertificateBuffers {
    pub(super) balancer: Balancer,
    /// Under the hinge, the point with its intercept zeroed. Rows crowd at a margin of 1, where the rounding of the
    /// intercept into each margin would outweigh a small objective. So the host adds it, in `f64`.
    without_intercept: Option<Buffer>,
}

impl CertificateBuffers {
    pub fn new(design: &DesignMatrix, stream: &mut Stream) -> Result<Self> {
        let host_adds_intercept = !design.loss.is_smooth() && design.intercept;
        let alloc_point = || design.device.alloc(design.width() * design.classes);
        Ok(Self {
            balancer: Balancer::new(design, stream)?,
            without_intercept: host_adds_intercept.then(alloc_point).transpose()?,
        })
    }
}

impl LinearObjective<'_> {
    /// Queues the inputs for the point `x`. α comes from `dual`, or else is the loss derivatives at `x`. The
    /// multipliers come from `split`, or else from the coupling.
    pub(in crate::linear) fn queue_certificate_inputs(
        &self,
        stream: &mut Stream,
        x: &Buffer,
        dual: Option<&Buffer>,
        split: Option<&SplitVariables>,
    ) -> Result<CertificateInputs> {
        let design = self.design;
        let Scratch { products: margins, coefficients: alpha, row_mean: v, .. } = &self.scratch;
        let offsets = Some(&design.device_targets);
        match dual {
            Some(dual) if dual.id() == alpha.id() => {}
            Some(dual) => stream.copy(dual, alpha)?,
            None => {
                design.margins(stream, x, offsets, margins)?;
                stream.record(Op::MarginLoss(
                    self.exact_loss_query(margins, LossQuery::Derivatives),
                ))?;
            }
        }
        let spans: &[_] =
            if design.loss.is_smooth() { &[x.all()] } else { &[x.all(), alpha.all()] };
        let point = Coupling::read_with_split(self.coupling.as_ref(), stream, spans, split)?;
        if design.intercept && self.has_duality_gap() {
            self.certificate.balancer.balance(design, stream, alpha)?;
        }

        // Given dual variables, one pass computes both z and v, unless the point is in v's buffer.
        let is_one_pass = dual.is_some() && x.id() != v.id();
        let without_intercept = self.certificate.without_intercept.as_ref();
        if let Some(copy) = without_intercept {
            stream.copy(x, copy)?;
            stream.record(Op::Clear(copy.span(design.intercepts())))?;
        }
        let x = without_intercept.unwrap_or(x);
        let mat_t_vec = self.row_mean(alpha, None, v);
        if is_one_pass {
            let (x, products) = (x.all(), margins.all());
            stream.record(Op::Pass(Pass { x, offsets, products, loss: None, mat_t_vec }))?;
        } else {
            if dual.is_some() || without_intercept.is_some() {
                design.margins(stream, x, offsets, margins)?;
            }
            stream.record(Op::MatTVec(mat_t_vec))?;
        }
        Ok(CertificateInputs { point, rows: stream.read(&[margins.all(), alpha.all(), v.all()])? })
    }

    /// A query of the problem's loss, with no smoothing, whose output is the scratch's coefficients.
    pub(super) fn exact_loss_query<'b>(
        &'b self,
        margins: &'b Buffer,
        query: LossQuery<'b>,
    ) -> MarginLoss<'b> {
        MarginLoss {
            loss: self.design.loss.margin_kernel(),
            targets: &self.design.device_targets,
            z: margins.all(),
            out: self.scratch.coefficients.all(),
            ..self.loss_query(query)
        }
    }

    /// What the host adds to each class's margins: any intercept that the device left out, and the rounding of the
    /// bias to `f32`. The certificate is for the model as it will be saved.
    pub(super) fn margin_shifts(&self, point: &[f32]) -> Vec<f64> {
        let left_out = match self.certificate.without_intercept {
            Some(_) => point[self.design.intercepts().start].into(),
            None => 0.0,
        };
        let biases = self.design.biases(point).into_iter();
        biases.map(|bias| f64::from(bias as f32) - bias + left_out).collect()
    }
}
