//! The state of a linear model's objective, and the device operations that the other modules build on.

use std::sync::{Arc, OnceLock};

use super::aliasing::Candidate;
use super::certificate::{CertificateBuffers, CertificateInputs};
use super::consensus::ConsensusTerm;
use super::lookahead::Lookahead;
use super::preconditioner::{DiagonalPreconditioner, cap_at_median};
use super::smoothed_loss::SmoothedLoss;
use super::{DesignMatrix, Preconditioning};
use crate::Result;
use crate::device::op::{LossQuery, MarginLoss, MatTVec, Op, Pass, RidgeTerm};
use crate::device::{Buffer, Stream};
use crate::objective::{Certifiable, Certificate, Refinement, WorkDone};
use crate::penalty::Penalty;
use crate::splitting::{AugmentedTerm, Coupling, SplitTerms};
use crate::storage::Checkpointer;
use crate::vector::VectorSpace;

pub(crate) struct LinearObjective<'a> {
    pub design: &'a DesignMatrix,
    pub penalty: &'a Penalty,
    pub(super) space: VectorSpace,
    pub(super) work_done: WorkDone,
    pub(super) loss: SmoothedLoss,
    pub(super) preconditioner: DiagonalPreconditioner,
    pub(super) current: CurrentPoint,
    pub(super) scratch: Scratch,
    pub(super) certificate: CertificateBuffers,
    pub(super) coupling: Option<Coupling>,
    /// The coupling's augmented Lagrangian term, if it counts as part of the loss.
    pub(super) augmented: Option<AugmentedTerm>,
    /// If set, solvers see only this rank's rows, and this term in place of the penalty.
    pub(super) consensus: Option<ConsensusTerm>,
    pub(super) lookahead: Option<Lookahead>,
    pub(super) aliased: OnceLock<Vec<Candidate>>,
}

/// What is known of the solver's current point, for each row and class. A certificate leaves it intact.
pub(super) struct CurrentPoint {
    pub margins: Buffer,
    /// The weighted loss derivatives. A stochastic solver keeps its table here instead: SAGA's from each row's last
    /// step, and SVRG's from its snapshot.
    pub derivatives: Buffer,
}

/// The intermediates of a pass over the rows, in the order that it fills them. A certificate overwrites all of them.
pub(super) struct Scratch {
    /// The rows' products with a vector, for each class. During a line search that vector is the direction.
    pub products: Buffer,
    /// What each row is multiplied by in a sum of the rows, for each class.
    pub coefficients: Buffer,
    pub partial_sums: Buffer,
    /// The mean of the rows times their coefficients. It has the length of a point.
    pub row_mean: Buffer,
}

impl<'a> LinearObjective<'a> {
    pub fn new(
        design: &'a DesignMatrix,
        penalty: &'a Penalty,
        terms: Option<&Arc<SplitTerms>>,
        kind: Preconditioning,
        stream: &mut Stream,
    ) -> Result<Self> {
        let DesignMatrix { device, shards, features, classes, .. } = design;
        let len = design.width() * classes;
        let partial_sums =
            device.alloc(shards[0].scratch_len(len, device.max_scratch_words().max(len)))?;
        shards[0].init_scratch(&partial_sums).map_or(Ok(()), |op| stream.record(op))?;
        let mut by_column = kind.inverse_diagonal(design, penalty);
        let (space, coupling) = match terms {
            Some(terms) => {
                cap_at_median(&mut by_column, design);
                let (space, coupling) =
                    Coupling::new(device, stream, terms, penalty.l2, len, &by_column)?;
                (space, Some(coupling))
            }
            None => (VectorSpace::new(device, stream, len, penalty, *features, *classes)?, None),
        };
        let on_device = space.upload_per_class(stream, by_column.iter().copied())?;
        let per_row = || device.alloc(design.local_rows() * classes);
        Ok(Self {
            design,
            penalty,
            space,
            work_done: WorkDone::default(),
            loss: SmoothedLoss::new(design),
            preconditioner: DiagonalPreconditioner { kind, by_column, on_device },
            certificate: CertificateBuffers::new(design, stream)?,
            current: CurrentPoint { margins: per_row()?, derivatives: per_row()? },
            scratch: Scratch {
                products: per_row()?,
                coefficients: per_row()?,
                partial_sums,
                row_mean: device.alloc(len)?,
            },
            coupling,
            augmented: None,
            consensus: None,
            lookahead: None,
            aliased: OnceLock::new(),
        })
    }

    /// A query of the smoothed loss at the current margins, whose output is the current derivatives.
    pub(super) fn loss_query<'b>(&'b self, query: LossQuery<'b>) -> MarginLoss<'b> {
        MarginLoss {
            loss: self.loss.kernel,
            targets: &self.loss.targets,
            row_indices: None,
            first_row: 0,
            classes: self.design.classes,
            z: self.current.margins.all(),
            query,
            out: self.current.derivatives.all(),
        }
    }

    /// The ridge's gradient at `x`, as a factor and the penalised weights.
    pub(super) fn ridge_gradient<'b>(&self, x: &'b Buffer) -> RidgeTerm<'b> {
        RidgeTerm { factor: self.penalty.l2 as f32, vector: x.span(0..self.design.penalized_len()) }
    }

    /// This rank's term of the mean of the rows times their `coefficients`. The root rank adds the ridge's gradient at
    /// `ridge_at`.
    pub(super) fn row_mean<'b>(
        &'b self,
        coefficients: &'b Buffer,
        ridge_at: Option<&'b Buffer>,
        to: &'b Buffer,
    ) -> MatTVec<'b> {
        let design = self.design;
        let ridge_at = ridge_at.filter(|_| design.ranks().is_root() && self.consensus.is_none());
        let partial_sums = Some(&self.scratch.partial_sums);
        MatTVec {
            scale: (design.rows() as f32).recip(),
            ridge: ridge_at.map(|x| self.ridge_gradient(x)),
            ..MatTVec::new(&design.shards, coefficients.all(), partial_sums, to.all())
        }
    }

    /// One pass that takes the rows' products with `direction`, turns them into coefficients by `loss`, and takes the
    /// [`row_mean`](Self::row_mean) of those. The products and coefficients are left in the scratch.
    pub(super) fn direction_pass<'b>(
        &'b self,
        direction: &'b Buffer,
        loss: MarginLoss<'b>,
        ridge_at: Option<&'b Buffer>,
        to: &'b Buffer,
    ) -> Op<'b, 'b> {
        let Scratch { products, coefficients, .. } = &self.scratch;
        Op::Pass(Pass {
            x: direction.all(),
            offsets: None,
            products: products.all(),
            loss: Some(MarginLoss { out: coefficients.all(), ..loss }),
            mat_t_vec: self.row_mean(coefficients, ridge_at, to),
        })
    }

    pub fn clamp_to_bounds(&self, point: &mut [f32]) {
        let (low, high) = self.penalty.f32_bounds();
        point[..self.design.penalized_len()].iter_mut().for_each(|w| *w = w.clamp(low, high));
    }

    /// The part of a checkpoint that both full-gradient and mini-batch solvers need.
    pub(super) fn save_or_restore_common(
        &mut self,
        checkpointer: &mut Checkpointer<'_>,
    ) -> Result<()> {
        checkpointer.value("spent", &mut self.work_done)?;
        self.space.save_or_restore(checkpointer)?;
        self.coupling.iter_mut().try_for_each(|coupling| coupling.save_or_restore(checkpointer))
    }
}

impl Certifiable for LinearObjective<'_> {
    type Pending = CertificateInputs;

    fn space(&self) -> &VectorSpace {
        &self.space
    }

    fn work_done(&mut self) -> &mut WorkDone {
        &mut self.work_done
    }

    fn begin_certificate(
        &mut self,
        stream: &mut Stream,
        x: &Buffer,
        dual: Option<&Buffer>,
    ) -> Result<CertificateInputs> {
        self.queue_certificate_inputs(stream, x, dual, None)
    }

    fn finish_certificate(&mut self, inputs: CertificateInputs) -> Result<Certificate> {
        self.certify(inputs)
    }

    /// The host is busy with streamed data anyway, and ranks wait for each other in every step.
    fn overlaps_host(&self) -> bool {
        let design = self.design;
        design.device.limits().cost_model.overlaps_host
            && !design.is_streamed
            && !design.device.may_need_streaming()
            && design.ranks().is_single_rank()
    }

    fn recompute_certificate(
        &mut self,
        stream: &mut Stream,
        point: &[f32],
        certificate: &Certificate,
    ) -> Result<Certificate> {
        let Scratch { row_mean: x, coefficients: alpha, .. } = &self.scratch;
        stream.write(x.all(), point)?;
        stream.write(alpha.all(), &certificate.dual_variables)?;
        let split = certificate.split.as_ref();
        self.certify(self.queue_certificate_inputs(stream, x, Some(alpha), split)?)
    }

    fn can_refine(&self) -> bool {
        self.supports_newton_correction()
    }

    fn refine(
        &mut self,
        stream: &mut Stream,
        certificate: &Certificate,
        tolerance: f64,
    ) -> Result<Refinement> {
        self.certify_by_newton(stream, certificate, tolerance)
    }

    fn coupling(&self) -> Option<&Coupling> {
        self.coupling.as_ref()
    }

    fn coupling_mut(&mut self) -> Option<&mut Coupling> {
        self.coupling.as_mut()
    }

    fn null_loss(&self) -> Option<f64> {
        Some(self.design.null_loss)
    }

    /// The margins are updated along with the point, so recomputing them would round them differently.
    fn save_or_restore(&mut self, checkpointer: &mut Checkpointer<'_>) -> Result<()> {
        self.save_or_restore_common(checkpointer)?;
        checkpointer.per_row_buffer("margins", &self.current.margins)?;
        checkpointer.per_row_buffer("slopes", &self.current.derivatives)?;
        checkpointer.buffer("rates", &self.preconditioner.on_device)?;
        self.loss.save_or_restore(checkpointer)?;
        if let Some(lookahead) = &mut self.lookahead {
            lookahead.save_or_restore(self.design.ranks(), checkpointer)?;
        }
        self.augmented.iter().try_for_each(|term| term.save_or_restore(checkpointer))
    }
}
