//! Penalties on the weights, one in each file.
//!
//! Those that have a proximal step make up a [`Penalty`], whose step is one fused formula. The others make up a
//! [`Structure`], which a solver must split off.

mod active;
mod bounds;
mod box_constraint;
mod constraint;
mod factors;
mod graph;
mod groups;
mod l1;
mod l2;
mod separable;
mod structure;
mod total_variation;

pub(crate) use active::ActiveWeights;
pub use constraint::Constraint;
pub(crate) use groups::group_list;
pub(crate) use separable::Penalty;
pub use structure::{Edge, Structure};

/// Every penalty. Error messages and the manual's table are built from it.
pub(crate) static REGISTRY: &[&PenaltySpec] = &[
    &l2::SPEC,
    &l1::SPEC,
    &factors::SPEC,
    &bounds::SPEC,
    &groups::DISJOINT,
    &groups::OVERLAPPING,
    &total_variation::SPEC,
    &graph::SPEC,
    &box_constraint::SPEC,
    &constraint::NORMS,
    &constraint::SPEC,
];

/// A row of the registry of penalties.
pub(crate) struct PenaltySpec {
    pub name: &'static str,
    /// How a user asks for it, as the manual says.
    pub usage: &'static str,
    pub formula: &'static str,
    pub form: PenaltyForm,
}

/// What a solver must be able to do to take a penalty.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PenaltyForm {
    /// Add its gradient.
    Smooth,
    /// Soft-threshold each weight.
    Threshold,
    /// Give each feature strengths of its own.
    PerFeature,
    /// Clamp each weight.
    Clamp,
    /// Shrink each of some disjoint groups.
    GroupShrinkage,
    /// Split off a sum of norms of Aw − c.
    Norms,
    /// Split off Aw + By = c.
    Equation,
}

/// The registry's row for each part of a problem's penalty. A row may repeat.
pub(crate) fn specs_in_use(penalty: &Penalty, structure: &Structure) -> Vec<&'static PenaltySpec> {
    let separable = [
        (&l2::SPEC, penalty.l2 > 0.0),
        (&l1::SPEC, penalty.l1 > 0.0),
        (&factors::SPEC, penalty.has_factors()),
        (&bounds::SPEC, penalty.is_bounded()),
        (&groups::DISJOINT, penalty.is_grouped()),
    ];
    let separable = separable.into_iter().filter_map(|(spec, is_used)| is_used.then_some(spec));
    let terms = structure.active().map(|(term, _)| term.spec());
    separable.chain(terms).chain(structure.constraints.iter().map(Constraint::spec)).collect()
}
