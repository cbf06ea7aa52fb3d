//! The group lasso. Groups that do not overlap have a proximal step, and others are split off.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::structure::Term;
use super::{Penalty, PenaltyForm, PenaltySpec, Structure};
use crate::device::op::{MAX_GROUP_LEN, MapDomain};
use crate::storage::RunIdentity;
use crate::{Error, Result};

pub(super) static DISJOINT: PenaltySpec = PenaltySpec {
    name: "groups",
    usage: "`--groups`",
    formula: "strength·Σ ‖w of a group‖",
    form: PenaltyForm::GroupShrinkage,
};

pub(super) static OVERLAPPING: PenaltySpec = PenaltySpec {
    name: "overlapping groups",
    usage: "`--groups`",
    formula: "as for groups",
    form: PenaltyForm::Norms,
};

/// The sorted features of each group.
pub(crate) type Groups = Arc<[Vec<usize>]>;

impl Structure {
    /// strength·Σ‖w<sub>group</sub>‖, which makes whole groups zero.
    ///
    /// Groups may overlap, and a feature is then zero if any of its groups is. An empty group adds
    /// nothing, a feature counts once in a group, and one in no group is left to L1 and L2.
    pub fn groups(
        groups: impl IntoIterator<Item: IntoIterator<Item = usize>>,
        strength: f64,
    ) -> Self {
        Self::from_term(collect_groups(groups), strength)
    }

    /// The groups and their strength, if the structure is only groups that do not overlap.
    pub(super) fn disjoint_groups(&self) -> Option<(Groups, f64)> {
        let [(term, strength)] = self.active().collect::<Vec<_>>()[..] else { return None };
        let groups =
            collect_groups(term.groups()?.iter().filter(|group| !group.is_empty()).cloned());
        let are_disjoint = first_overlap(&groups).is_none();
        (are_disjoint && self.constraints.is_empty()).then_some((groups, *strength))
    }
}

impl Term for Groups {
    fn spec(&self) -> &'static PenaltySpec {
        &OVERLAPPING
    }

    fn check(&self, _: f64, features: usize, classes: usize) -> Result<()> {
        check_groups(self, features, "features", classes)
    }

    fn identify(&self, suffix: &str, identity: &mut RunIdentity) {
        identify_groups(&format!("groups{suffix}"), self, identity);
    }

    fn groups(&self) -> Option<&[Vec<usize>]> {
        Some(self)
    }
}

impl Penalty {
    /// Checks the penalty and `structure`. If that is only disjoint groups, which have a proximal step, it is merged
    /// into the penalty. Returns the penalty, and the structure that must still be split off.
    pub fn merge_disjoint_groups(
        &self,
        structure: &Structure,
        features: usize,
        classes: usize,
    ) -> Result<(Self, Structure)> {
        structure.check(features, classes)?;
        if self.is_bounded() && !structure.is_empty() {
            return Err(Error::setting(
                "bounds",
                "they cannot be combined with groups or another structure",
            ));
        }
        self.check()?;
        self.check_factors(features)?;
        Ok(match structure.disjoint_groups() {
            Some((groups, group_strength)) => {
                (Self { groups, group_strength, ..self.clone() }, Structure::default())
            }
            None => (self.clone(), structure.clone()),
        })
    }

    pub fn is_grouped(&self) -> bool {
        !self.groups.is_empty()
    }

    /// The indices of each group's weights.
    pub fn group_indices(
        &self,
        classes: usize,
    ) -> impl Iterator<Item = impl Iterator<Item = usize> + Clone> {
        self.groups.iter().map(move |group| {
            group.iter().flat_map(move |feature| feature * classes..(feature + 1) * classes)
        })
    }

    pub(crate) fn group_list(&self, len: usize, classes: usize) -> (MapDomain, Vec<u32>) {
        group_list(len, self.group_indices(classes))
    }

    /// Replaces the curvatures within each group by their mean, because a group's proximal step needs a single one.
    pub fn average_within_groups(&self, curvatures: &mut [f64]) {
        for group in self.groups.iter() {
            let mean =
                group.iter().map(|&feature| curvatures[feature]).sum::<f64>() / group.len() as f64;
            group.iter().for_each(|&feature| curvatures[feature] = mean);
        }
    }
}

pub(super) fn identify_groups(name: &str, groups: &Groups, identity: &mut RunIdentity) {
    identity.add_digest(name, |digest| {
        groups.iter().for_each(|group| _ = digest.update_indices(group))
    });
}

/// The first index that is met in a second group.
pub(super) fn first_overlap(groups: &Groups) -> Option<usize> {
    let mut seen = HashSet::new();
    groups.iter().flatten().copied().find(|&index| !seen.insert(index))
}

/// Sorts each group, and drops its repeats.
pub(super) fn collect_groups(
    groups: impl IntoIterator<Item: IntoIterator<Item = usize>>,
) -> Groups {
    groups.into_iter().map(|group| BTreeSet::from_iter(group).into_iter().collect()).collect()
}

pub(super) fn check_groups(groups: &Groups, len: usize, noun: &str, classes: usize) -> Result<()> {
    for (index, members) in groups.iter().enumerate() {
        let reason = match (members.last(), members.len() * classes) {
            (Some(&last), _) if last >= len => format!("names index {last}, past the {len} {noun}"),
            (_, ..=MAX_GROUP_LEN) => continue,
            (_, size) => format!("has {size} weights, past the limit of {MAX_GROUP_LEN}"),
        };
        return Err(Error::setting("groups", format!("group {index} (counting from 0) {reason}")));
    }
    Ok(())
}

/// The workspace's list for [`MapDomain::Groups`], in which each ungrouped index is a group of its own. With
/// or without groups it starts with an unused word, which sparse batches overwrite.
pub(crate) fn group_list(
    len: usize,
    groups: impl Iterator<Item: Iterator<Item = usize>>,
) -> (MapDomain, Vec<u32>) {
    let mut indices = Vec::new();
    let mut offsets = vec![0];
    let mut is_grouped = vec![false; len];
    for members in groups {
        indices.extend(members.inspect(|&index| is_grouped[index] = true));
        offsets.push(indices.len());
    }
    let penalized_count = offsets.len() - 1;
    if penalized_count == 0 {
        return (MapDomain::All, vec![0]);
    }
    for index in (0..len).filter(|&index| !is_grouped[index]) {
        indices.push(index);
        offsets.push(indices.len());
    }
    let count = offsets.len() - 1;
    let indices_start = 1 + offsets.len();
    let offsets = offsets.into_iter().map(|offset| indices_start + offset);
    let list = [0].into_iter().chain(offsets).chain(indices);
    (MapDomain::Groups { count, penalized_count }, list.map(|word| word as u32).collect())
}
