//! Whether a solver fits a problem, by its row of the registry.

use std::sync::Arc;

use super::Solver;
use super::admm::{linearized, online};
use super::batch::{fista, lbfgs, multiplier};
use super::spec::{OnGeneral, OnLinear, Penalties, SolverSpec};
use super::working_set::WORKING_SET;
use crate::device::Curvature;
use crate::penalty::{Penalty, specs_in_use};
use crate::splitting::SplitTerms;
use crate::{Error, Loss, Result, Structure};

/// The defaults of `auto`, in order of preference.
static PREFERRED: [&SolverSpec; 6] = [
    &lbfgs::LBFGS,
    &fista::FISTA,
    &multiplier::MULTIPLIER,
    &linearized::LINEARIZED_ADMM,
    &online::OPG_ADMM,
    &WORKING_SET,
];

/// Lists the solvers that pass a test, for an error message.
pub(super) fn names_where(test: impl Fn(&Solver) -> bool) -> String {
    let solvers = Solver::names().flat_map(Solver::named).filter(test);
    Vec::from_iter(solvers.map(|solver| solver.name)).join(", ")
}

/// The kind of model that is fitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ModelKind {
    Linear,
    Network,
    /// A caller's model, which brings its own gradient.
    Custom,
}

impl ModelKind {
    /// Why the solver does not fit such a model, if it does not.
    fn refusal_reason(self, solver: &Solver) -> Option<&'static str> {
        const LINEAR_ONLY: Option<&str> = Some("is for linear models");
        if self == Self::Linear {
            return if let OnLinear::Refused(why) = solver.spec.linear { Some(why) } else { None };
        }
        match solver.spec.general {
            _ if solver.acceleration.is_some() => LINEAR_ONLY,
            OnGeneral::Refused if matches!(solver.spec.linear, OnLinear::Auto) => None,
            OnGeneral::Refused => LINEAR_ONLY,
            OnGeneral::Gradients(_) | OnGeneral::Curvature { matrix: Curvature::Hessian, .. } => {
                None
            }
            OnGeneral::Curvature { matrix: Curvature::GaussNewton, .. } => (self == Self::Custom)
                .then_some("needs Gauss-Newton products, which only an Mlp has"),
        }
    }
}

/// What is to be minimised.
pub(super) struct Task {
    loss: Loss,
    penalty: Penalty,
    /// The penalties that have no proximal step.
    structure: Structure,
    features: usize,
    classes: usize,
    /// Whether ranks share the rows, so that only solvers that stream are suggested.
    pub is_distributed: bool,
}

/// A solver that fits a task, and the task's penalty as that solver takes it.
#[derive(Clone)]
pub(super) struct Choice {
    pub solver: Solver,
    pub penalty: Penalty,
    /// All of the penalty but the ridge, for a solver that splits it off.
    pub terms: Option<Arc<SplitTerms>>,
    /// Whether any part of the penalty has no proximal step.
    pub has_structure: bool,
}

impl Task {
    pub fn new(
        loss: Loss,
        penalty: &Penalty,
        structure: &Structure,
        features: usize,
        classes: usize,
    ) -> Result<Self> {
        let (penalty, structure) = penalty.merge_disjoint_groups(structure, features, classes)?;
        Ok(Self { loss, penalty, structure, features, classes, is_distributed: false })
    }

    /// Checks a solver's settings, and that it fits. `auto` becomes the first of its preferred solvers that does.
    pub fn choose(self, solver: &Solver, model: ModelKind) -> Result<Choice> {
        let refusal_reason = |solver: &Solver| {
            model.refusal_reason(solver).map(String::from).or_else(|| self.refusal_reason(solver))
        };
        let solver = match PREFERRED.iter().find(|spec| refusal_reason(&Solver::of(spec)).is_none())
        {
            Some(spec) if matches!(solver.spec.linear, OnLinear::Auto) => solver.with_method(spec),
            None if model == ModelKind::Linear => return Err(self.no_solver_error()),
            Some(_) | None => solver.clone(),
        };
        solver.check_settings()?;
        if let Some(why) = refusal_reason(&solver) {
            let others = names_where(|other| {
                refusal_reason(other).is_none() && (!self.is_distributed || other.spec.streams)
            });
            let reason = format!("{} {why}; these fit: {others}", solver.name);
            return Err(Error::setting("solver", reason));
        }
        let splits = match solver.spec.penalties {
            Penalties::Ridge
            | Penalties::ElasticNet
            | Penalties::PerWeight
            | Penalties::Simple
            | Penalties::SimpleWithFactors => false,
            Penalties::Split | Penalties::SplitNorms => true,
            Penalties::SimpleOrNorms => self.has_norms(),
        };
        let terms = splits
            .then(|| SplitTerms::new(&self.penalty, &self.structure, self.features, self.classes))
            .transpose()?;
        Ok(Choice {
            solver,
            terms: terms.map(Arc::new),
            has_structure: !self.structure.is_empty(),
            penalty: self.penalty,
        })
    }

    fn no_solver_error(&self) -> Error {
        let mut names = Vec::from_iter(
            specs_in_use(&self.penalty, &self.structure).iter().map(|used| used.name),
        );
        names.dedup();
        let reason =
            format!("none takes the {} loss with all of these: {}", self.loss, names.join(", "));
        Error::setting("solver", reason)
    }

    /// Whether the penalty has anything to split off, and may be split.
    fn has_norms(&self) -> bool {
        let is_smooth = self.penalty.is_smooth() && self.structure.is_empty();
        !is_smooth && !self.penalty.is_bounded()
    }

    /// Why the solver does not fit the loss and the penalty, if it does not.
    fn refusal_reason(&self, solver: &Solver) -> Option<String> {
        let spec = solver.spec;
        let is_accelerated = solver.acceleration.is_some();
        if matches!(spec.linear, OnLinear::Auto) {
            return None;
        }
        if let Some(refused) = specs_in_use(&self.penalty, &self.structure)
            .iter()
            .rfind(|used| !spec.penalties.takes(used.form))
        {
            Some(format!("takes no {}", refused.name))
        } else if spec.penalties == Penalties::SimpleOrNorms
            && self.loss.is_smooth()
            && !self.has_norms()
        {
            Some(
                "is for the hinge and quantile losses, or for L1 or a structure without bounds"
                    .into(),
            )
        } else if spec.needs_ridge && self.penalty.l2 == 0.0 && !is_accelerated {
            Some("needs an L2 penalty, which --l2 sets".into())
        } else if self.loss.is_multiclass() && !spec.takes_softmax {
            Some(format!("takes no {}, only losses on one margin", self.loss))
        } else if !self.loss.is_smooth() && (!spec.takes_any_loss || is_accelerated) {
            Some(format!("needs a smooth loss, which the {} is not", self.loss))
        } else if self.loss.has_log_link() && !spec.takes_log_link {
            Some(format!("needs a bound on the curvature, which the {} loss has not", self.loss))
        } else {
            None
        }
    }
}
