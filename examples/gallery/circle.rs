//! A network of one hidden layer, h(a) = mean of vⱼ·relu(uⱼ·a), and its teacher, on the unit circle.
//!
//! Its parameters have a column for each neuron: the two values of u, then v.

use std::f64::consts::TAU;

use gradwell::ndarray::{Array1, Array2, Axis, concatenate, s};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

const POINTS: usize = 256;
pub const STEPS: usize = 5000;
pub const RATE: f64 = 0.5;

/// The teacher's five neurons, whose signs alternate.
pub fn teacher_angles() -> [f64; 5] {
    std::array::from_fn(|k| 0.3 + TAU * k as f64 / 5.0)
}

/// Neurons of this size at these angles, with signs that alternate.
pub fn neurons(size: f64, angles: &[f64]) -> Array2<f64> {
    Array2::from_shape_fn((3, angles.len()), |(part, j)| {
        size * [angles[j].cos(), angles[j].sin(), [1.0, -1.0][j % 2]][part]
    })
}

pub fn random_angles(count: usize, seed: u64) -> Vec<f64> {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    (0..count).map(|_| random.random_range(0.0..TAU)).collect()
}

/// The network at some parameters, on every point of the circle.
pub struct Network {
    /// The points as rows, and each one's value at each neuron.
    inputs: Array2<f64>,
    hidden: Array2<f64>,
    v: Array1<f64>,
}

impl Network {
    pub fn new(parameters: &Array2<f64>) -> Self {
        let point = |(i, part)| (TAU * (i as f64 / POINTS as f64 - part as f64 / 4.0)).cos();
        let inputs = Array2::from_shape_fn((POINTS, 2), point);
        let hidden = inputs.dot(&parameters.slice(s![..2, ..])).mapv_into(|z| z.max(0.0));
        Self { inputs, hidden, v: parameters.row(2).to_owned() }
    }

    pub fn teacher() -> Array1<f64> {
        5.0 * Self::new(&neurons(1.0, &teacher_angles())).outputs()
    }

    pub fn outputs(&self) -> Array1<f64> {
        self.hidden.dot(&self.v) / self.v.len() as f64
    }

    /// 1 where a neuron is active.
    pub fn gates(&self) -> Array2<f64> {
        self.hidden.mapv(|value| f64::from(value > 0.0))
    }

    /// The gradient of the loss of these errors, times the number of neurons. That keeps each neuron's
    /// pace the same however many there are.
    pub fn gradient(&self, errors: &Array1<f64>) -> Array2<f32> {
        let of_u = (&self.inputs.t() * errors).dot(&self.gates()) * &self.v;
        let of_v = errors.view().insert_axis(Axis(0)).dot(&self.hidden);
        let both = concatenate![Axis(0), of_u, of_v];
        Array2::from_shape_fn(both.dim(), |at| (both[at] / POINTS as f64) as f32)
    }

    /// How the outputs change with a move of the parameters, to first order.
    #[allow(dead_code, reason = "only one of the examples linearises")]
    pub fn tangent(&self, by: &Array2<f64>) -> Array1<f64> {
        let turned = self.gates().dot(&(&by.slice(s![..2, ..]) * &self.v).t());
        ((turned * &self.inputs).sum_axis(Axis(1)) + self.hidden.dot(&by.row(2)))
            / self.v.len() as f64
    }
}

pub fn loss(errors: &Array1<f64>) -> f64 {
    0.5 * errors.dot(errors) / POINTS as f64
}

/// The share of Σ|v|·‖u‖ that lies within 0.1 radians of a teacher's line.
pub fn alignment(parameters: &Array2<f64>) -> f64 {
    let (mut near, mut all) = (0.0, 0.0);
    for neuron in parameters.columns() {
        let (mass, angle) =
            (neuron[2].abs() * neuron[0].hypot(neuron[1]), neuron[1].atan2(neuron[0]));
        let is_near =
            teacher_angles().iter().any(|line| (angle - line).sin().abs() < 0.1_f64.sin());
        (near, all) = (near + mass * f64::from(is_near), all + mass);
    }
    near / all
}
