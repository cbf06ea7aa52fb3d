//! The optimizer and the trainer for parameters in host memory: slices and ndarray views.

mod gradient;
mod optimizer;
mod tensor;

pub use gradient::{Gradient, train, train_with};
pub use optimizer::Optimizer;
pub use tensor::Tensor;
