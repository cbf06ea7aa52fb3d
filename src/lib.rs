//! Fast optimizers, convex solvers and small-network training on wgpu, with a native CPU backend.
//!
//! | to | start at |
//! |---|---|
//! | train a network | [`Mlp`], on a [`Dataset`] and a [`Device`] |
//! | fit an image, a distance field or a radiance cache | [`InputEncoding`], and `Network` in `wgpu31`, `wgpu30` or [`host`] |
//! | fit a linear model, with a certificate | [`Problem`] and [`Solver`] |
//! | choose its penalty by cross-validation | [`Problem::path`] |
//! | judge a model, or read its coefficients | [`Model::metrics`] and [`Model::coefficients`] |
//! | tie its weights by a graph, total variation or groups | [`Structure`] and [`Constraint`] |
//! | step your own wgpu buffers | `Optimizer` in the module `wgpu31` or `wgpu30` |
//! | step slices or ndarray views | [`host::Optimizer`] |
//! | train a model that has its own gradient | [`Trainer`] |
//! | choose a rule | [`Adam`], [`AdamW`], [`Sgd`], [`Muon`], [`Adafactor`], [`Lion`] and the others |
//! | write your own rule | [`CustomRule`] |
//! | step matrices, or `f16` and `bf16` values | [`ParamSpec`] |
//! | outgrow one GPU | [`Device::with_memory_budget`] and [`Ranks`] |
//! | add a schedule, clipping or averaging | [`Recipe`] |
//!
//! # Cargo features
//!
//! | feature | adds |
//! |---|---|
//! | `wgpu-31` (default), `wgpu-30` | the GPU backend and the module of that version; they combine |
//! | `files` | readers for LIBSVM, CSV, `.npz` and IDX, and the embedded digits |
//! | `parquet` (default) | the reader for Parquet, with `files` |
//! | `sprs` | [`Features`] from that crate's sparse matrices |
//! | `mpi` | [`Ranks::world`], on the system's MPI library |
//! | `jspi` | on WebAssembly, `browser::run`, in which blocking calls suspend and the page goes on |
//! | `plot` | curves as SVG |
//! | `cli` (default) | the `gradwell` command, with `files` and `plot` |
//!
//! Warnings go to the `log` crate.

#![warn(missing_docs)]

#[macro_use]
mod device;
#[macro_use]
mod bounds;

mod blocking;
/// Training and solving in a browser.
#[cfg(all(target_family = "wasm", feature = "jspi"))]
pub mod browser {
    pub use crate::blocking::browser::run;
}
mod counts;
mod data;
#[doc(hidden)]
pub mod diagnostics;
mod driver;
mod error;
pub mod files;
pub mod host;
mod linear;
mod loss;
#[cfg(all(doctest, feature = "files", feature = "wgpu-31"))]
mod manual;
mod memory;
mod model;
mod nn;
mod objective;
mod optimizer;
mod penalty;
#[cfg(feature = "plot")]
pub mod plot;
mod ranks;
mod solvers;
mod splitting;
mod storage;
mod vec_pool;
mod vector;
mod weights;
#[cfg(feature = "wgpu-30")]
pub mod wgpu30;
#[cfg(feature = "wgpu-31")]
pub mod wgpu31;

pub use data::{Column, Dataset, Features, Role, Sampling};
pub use device::{Counters, DType, Device, DeviceInfo};
pub use driver::{Progress, Report, Round};
pub use error::{BoxError, Error, Result};
pub use half;
pub use loss::Loss;
pub use model::{ClassMetrics, Coefficient, Metrics, Model, Predictions};
pub use ndarray;
pub use nn::{Activation, InputEncoding, Precision};
pub use optimizer::{
    Adadelta, Adafactor, Adagrad, Adam, AdamW, Adamax, Average, CustomRule, CustomStep, Element,
    Ftml, Ftrl, GroupId, Lamb, Lion, Muon, NAdam, OptimizerState, ParamId, ParamSpec, RAdam,
    Recipe, RmsProp, Rule, Schedule, ScheduleFreeAdamW, Sgd,
};
pub use penalty::{Constraint, Edge, Structure};
pub use ranks::Ranks;
pub use solvers::{
    Acceleration, Fit, Mlp, NetworkState, PathPenalty, PathPoint, PathSettings, Problem,
    RegularizationPath, Snapshot, Solution, Solver, Trainer, Uploaded,
};
pub use splitting::Residuals;
pub use weights::Weights;
