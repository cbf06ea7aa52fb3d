//! The README and the manual, included as doc comments so that `cargo test --doc` compiles their
//! Rust snippets.

#[doc = include_str!("../README.md")]
mod readme {}

#[doc = include_str!("../docs/tutorial.md")]
mod tutorial {}

#[doc = include_str!("../docs/networks.md")]
mod networks {}

#[doc = include_str!("../docs/neural-fields.md")]
mod neural_fields {}

#[doc = include_str!("../docs/linear-models.md")]
mod linear_models {}

#[doc = include_str!("../docs/structured-penalties.md")]
mod structured_penalties {}

#[doc = include_str!("../docs/data-files.md")]
mod data_files {}

#[doc = include_str!("../docs/predicting.md")]
mod predicting {}

#[doc = include_str!("../docs/checkpoints.md")]
mod checkpoints {}

#[doc = include_str!("../docs/scaling.md")]
mod scaling {}

#[doc = include_str!("../docs/embedding.md")]
mod embedding {}

#[doc = include_str!("../docs/browser.md")]
mod browser {}

#[doc = include_str!("../docs/python.md")]
mod python {}

#[doc = include_str!("../docs/rules.md")]
mod rules {}

#[doc = include_str!("../docs/new-gpu.md")]
mod new_gpu {}

#[doc = include_str!("../docs/performance.md")]
mod performance {}

#[doc = include_str!("../docs/gallery.md")]
mod gallery {}

#[doc = include_str!("../docs/reference/solvers.md")]
mod solvers {}

#[doc = include_str!("../docs/reference/certificate.md")]
mod certificate {}

#[doc = include_str!("../docs/reference/defaults.md")]
mod defaults {}

#[doc = include_str!("../docs/reference/file-formats.md")]
mod file_formats {}

#[doc = include_str!("../docs/reference/command-line.md")]
mod command_line {}

#[doc = include_str!("../docs/reference/limits.md")]
mod limits {}
