//! The objective of a linear model: a mean loss on the rows' margins, plus a penalty.
//!
//! A point holds one weight for each column of the [`DesignMatrix`] and each class, at `column * classes + class`. A
//! row's margins are its products with the point, less its target in a regression. Its loss derivatives are taken with
//! respect to its margins, and include its sample weight.

mod aliasing;
mod certificate;
mod consensus;
mod costs;
mod coupled;
mod design;
mod hessian;
mod lookahead;
mod mini_batch;
mod objective;
mod preconditioner;
mod problem_data;
mod restricted;
mod scores;
mod smooth;
mod smoothed_loss;
mod smoothness;
mod standardization;

pub(crate) use design::DesignMatrix;
pub(crate) use hessian::MAX_HESSIAN_WIDTH;
pub(crate) use mini_batch::{
    AsyncColumns, AsyncEpoch, Batching, MiniBatchObjective, SmoothnessConstants,
};
pub(crate) use objective::LinearObjective;
pub(crate) use preconditioner::Preconditioning;
pub(crate) use problem_data::{MemoryNeeds, ProblemData};
pub(crate) use restricted::{
    ColumnEntry, ColumnMajor, MAX_SPARSE_GRAM_WIDTH, Restriction, RowCurvatures, Trial,
};
pub(crate) use scores::score;
pub(crate) use standardization::Standardization;
