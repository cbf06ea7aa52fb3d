//! What is timed. Each workload runs the code that training runs.

use std::fmt;

use super::synthetic::{Problem, noisy};
use crate::bounds::at_least_one;
use crate::device::op::{Op, Operands};
use crate::device::{Buffer, Stream};
use crate::models::check_size;
use crate::scheduler::Stepper;
use crate::{Activation, Adam, Device, Error, Loss, OptimizerState, Result, Rule};

const LARGE: usize = 1 << 24;
/// A network's batches are drawn from this many random rows, or a few more.
const ROWS: usize = 8192;

/// Takes so many steps, and waits for the device.
pub type Steps<'a> = &'a mut dyn FnMut(u64) -> Result<()>;

/// One kind of step, at one size.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Workload {
    /// A copy between two buffers, which shows the memory's speed.
    Copy {
        /// The values copied.
        len: usize,
    },
    /// One rule on tensors that lie in one buffer.
    Update {
        /// The rule's name.
        rule: String,
        /// Their number.
        tensors: usize,
        /// The values in each.
        len: usize,
    },
    /// Gather, forward, softmax, backward and Adam, with ReLU.
    Mlp {
        /// The features, then each layer's units.
        widths: Vec<usize>,
        /// The rows in a step.
        batch: usize,
    },
}

impl Workload {
    /// What runs when nothing is named.
    pub const STANDARD: [&str; 4] = ["adam-16m", "adam-200x1000", "mlp-small", "mlp-wide"];

    /// `mlp-small`, `mlp-wide`, `copy-16m`, `RULE-16m` or `RULE-200x1000`.
    pub fn named(name: &str) -> Result<Self> {
        let update = |rule: &str, tensors, len| Self::Update { rule: rule.into(), tensors, len };
        let known = |rule: &str| Rule::names().any(|name| name == rule);
        match name.to_lowercase().rsplit_once('-') {
            Some(("mlp", "small")) => Ok(Self::Mlp { widths: vec![64, 64, 64, 10], batch: 64 }),
            Some(("mlp", "wide")) => Ok(Self::Mlp { widths: vec![784, 256, 128, 10], batch: 128 }),
            Some(("copy", "16m")) => Ok(Self::Copy { len: LARGE }),
            Some((rule, "16m")) if known(rule) => Ok(update(rule, 1, LARGE)),
            Some((rule, "200x1000")) if known(rule) => Ok(update(rule, 200, 1000)),
            _ => Err(Error::setting(
                "benchmark",
                format!(
                    "{name:?} is not mlp-small, mlp-wide, copy-16m, RULE-16m or RULE-200x1000, \
                     where RULE is one of {}",
                    Rule::names().collect::<Vec<_>>().join(", ")
                ),
            )),
        }
    }

    /// The bytes that a step must read and write, where memory sets its speed.
    pub fn bytes(&self) -> Option<f64> {
        match self {
            Self::Copy { len } => Some(8.0 * *len as f64),
            Self::Update { rule, tensors, len } => {
                let passes = 3 + 2 * Rule::named(rule).ok()?.moments().len();
                Some(4.0 * passes as f64 * *tensors as f64 * *len as f64)
            }
            Self::Mlp { .. } => None,
        }
    }

    /// Sets the workload up on `device`, and lends its steps to `time`.
    pub fn with<T>(&self, device: &Device, time: impl FnOnce(Steps<'_>) -> T) -> Result<T> {
        let mut stream = device.stream();
        match *self {
            Self::Copy { len } => {
                let [from, to] = pair(device, &mut stream, 1, len)?;
                let mut copy = |stream: &mut Stream| {
                    stream.record(Op::Copy { from: from.all(), to: to.all() })
                };
                Ok(time(&mut |steps| repeat(&mut stream, steps, &mut copy)))
            }
            Self::Update { ref rule, tensors, len } => {
                let [values, gradient] = pair(device, &mut stream, tensors, len)?;
                let mut optimizer = OptimizerState::new(device.clone(), Rule::named(rule)?.into())?;
                let ids: Vec<_> =
                    (0..tensors).map(|_| optimizer.add(len)).collect::<Result<_>>()?;
                let mut step = |stream: &mut Stream| {
                    let given = ids.iter().zip((0..).step_by(len)).map(|(&id, at)| {
                        let [values, gradient] =
                            [&values, &gradient].map(|all| all.span(at..at + len));
                        (id, Operands::Device { values, gradient, mask: None })
                    });
                    optimizer.record(stream, given.collect()).map(|ticket| ticket.done())
                };
                Ok(time(&mut |steps| repeat(&mut stream, steps, &mut step)))
            }
            Self::Mlp { ref widths, batch } => {
                let problem = random_problem(widths, batch)?;
                let (bench, order, tally) = problem.upload(device, &mut stream, batch)?;
                let mut objective = bench.objective()?;
                let mut stepper = Stepper::new(device, &Adam::default().into(), &mut objective)?;
                let batches: Vec<_> = order.batches().collect();
                let mut batches = batches.iter().cycle();
                let mut step = |stream: &mut Stream| {
                    let rows = *batches.next().expect("a cycle");
                    stepper.step(stream, &mut objective, rows, tally.slots(0, batch))
                };
                Ok(time(&mut |steps| repeat(&mut stream, steps, &mut step)))
            }
        }
    }
}

/// The size, and for a standard workload its name.
impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(name) =
            Self::STANDARD.iter().find(|name| Self::named(name).ok().as_ref() == Some(self))
        {
            return f.write_str(name);
        }
        match self {
            Self::Copy { len: LARGE } => write!(f, "copy-16m"),
            Self::Copy { len } => write!(f, "copy-{len}"),
            Self::Update { rule, tensors: 1, len: LARGE } => write!(f, "{rule}-16m"),
            Self::Update { rule, tensors, len } => write!(f, "{rule}-{tensors}x{len}"),
            Self::Mlp { widths, batch } => {
                write!(f, "mlp")?;
                widths.iter().try_for_each(|width| write!(f, "-{width}"))?;
                write!(f, "-batch-{batch}")
            }
        }
    }
}

/// The most values that a workload's data may hold.
const MAX_VALUES: usize = 1 << 29;

fn check_values(count: usize, each: usize) -> Result<usize> {
    at_least_one("benchmark size", count.min(each) as u64)?;
    let past =
        || Error::Limit(format!("{count} × {each} values are past the limit of {MAX_VALUES}"));
    count.checked_mul(each).filter(|&all| all <= MAX_VALUES).ok_or_else(past)
}

fn pair(device: &Device, stream: &mut Stream, tensors: usize, len: usize) -> Result<[Buffer; 2]> {
    let len = check_values(tensors, len)?;
    Ok([noisy(device, stream, len, 0)?, noisy(device, stream, len, 1)?])
}

fn random_problem(widths: &[usize], batch: usize) -> Result<Problem> {
    let &[features, .., classes @ (2..)] = widths else {
        return Err(Error::setting("widths", "they run from the features to at least two classes"));
    };
    check_size(widths)?;
    check_values(batch, features)?;
    let rows = ROWS.max(classes).next_multiple_of(batch);
    check_values(rows, features)?;
    Problem::random(widths, Activation::Relu, Loss::Softmax, rows)
}

fn repeat(
    stream: &mut Stream,
    steps: u64,
    step: &mut (impl FnMut(&mut Stream) -> Result<()> + Send),
) -> Result<()> {
    stream.run(|stream| {
        for _ in 0..steps {
            step(stream)?;
            if stream.is_full() {
                stream.submit()?;
            }
        }
        stream.finish()
    })
}
