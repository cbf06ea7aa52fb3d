//! Problems in `f64`.

use gradwell::ndarray::{Array1, Array2};
use gradwell::{Dataset, Features, Loss, Model, Problem, Solution, Structure};

#[derive(Clone)]
pub struct Reference {
    pub rows: Vec<Vec<(usize, f64)>>,
    pub features: usize,
    /// The class, counted from 0, or the value.
    pub targets: Vec<f64>,
    pub weights: Vec<f64>,
    pub loss: Loss,
    /// The quantile, or Huber's δ, unless it is the default.
    pub parameter: Option<f64>,
    pub intercept: bool,
    /// The feature whose weight is 1, and is not penalised.
    pub offset: Option<usize>,
    pub l2: f64,
    pub l1: f64,
    /// Each feature's factor on both, if there are any.
    pub factors: Vec<f64>,
    pub groups: (Vec<Vec<usize>>, f64),
    pub edges: (Vec<(usize, usize, f64)>, f64),
    pub bounds: (f64, f64),
}

/// Uniform in ±1.
pub fn draws() -> impl FnMut() -> f64 {
    let mut state: u64 = 1;
    move || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 40) as f64 / f64::from(1 << 23) - 1.0
    }
}

/// A target that suits `loss`, and rises with `score`.
fn target(loss: Loss, score: f64) -> f64 {
    match loss {
        Loss::Softmax => f64::from(score > -1.0) + f64::from(score > 2.0),
        Loss::Poisson => (0.4 * score).exp().floor(),
        Loss::Gamma => (0.4 * score).exp(),
        _ if !loss.takes_classes() => score,
        _ => f64::from(score > 0.0),
    }
}

impl Reference {
    pub fn new(rows: Vec<Vec<(usize, f64)>>, targets: Vec<f64>, loss: Loss) -> Self {
        Self {
            features: rows.iter().flatten().map(|entry| entry.0 + 1).max().unwrap(),
            weights: vec![1.0; rows.len()],
            l2: 1.0 / rows.len() as f64,
            rows,
            targets,
            loss,
            parameter: None,
            intercept: true,
            offset: None,
            l1: 0.0,
            factors: Vec::new(),
            groups: (Vec::new(), 0.0),
            edges: (Vec::new(), 0.0),
            bounds: (f64::NEG_INFINITY, f64::INFINITY),
        }
    }

    /// 20 correlated columns, and targets that suit `loss`. With 1,024 rows and the logistic loss, the
    /// minimum is 0.500943456006.
    pub fn correlated(count: usize, loss: Loss) -> Self {
        let (mut draw, mut rows, mut targets) = (draws(), Vec::new(), Vec::new());
        for _ in 0..count {
            let mut value = 0.0;
            let row: Vec<_> = (0..20)
                .map(|column| {
                    value = 0.8 * value + draw();
                    (column, value)
                })
                .collect();
            let sum = |part: &[(usize, f64)]| part.iter().map(|entry| entry.1).sum::<f64>();
            let score = 0.5 * (sum(&row[..5]) - sum(&row[15..])) + 0.5 + 4.0 * draw();
            targets.push(target(loss, score));
            rows.push(row);
        }
        Self::new(rows, targets, loss)
    }

    /// A lasso whose columns have this `correlation` with their neighbours, and of which every tenth counts.
    pub fn lasso(count: usize, features: usize, correlation: f64, loss: Loss) -> Self {
        let mut draw = draws();
        let mut row = || {
            let mut value = draw();
            let mut next = |column| {
                value = correlation * value + (1.0 - correlation * correlation).sqrt() * draw();
                (column, f64::from(value as f32))
            };
            let row = Vec::from_iter((0..features).map(&mut next));
            let score =
                row.iter().step_by(10).take(8).map(|&(at, x)| x * (at as f64).cos()).sum::<f64>()
                    + draw();
            (row, f64::from(target(loss, 2.0 * score) as f32))
        };
        let (rows, targets) = (0..count).map(|_| row()).unzip();
        Self { l2: 0.0, ..Self::new(rows, targets, loss) }
    }

    /// Rows of a few words from a long list, the early ones far more often.
    pub fn words(count: usize, features: usize) -> Self {
        let mut draw = draws();
        let mut row = || {
            let mut words: Vec<_> =
                (0..8).map(|_| (features as f64).powf(0.5 + 0.5 * draw()) as usize - 1).collect();
            words.sort_unstable();
            words.dedup();
            let score = words.iter().map(|&word| (word as f64).cos()).sum::<f64>() + draw();
            (
                words.into_iter().map(|word| (word, 0.375)).collect::<Vec<_>>(),
                f64::from(score > 0.0),
            )
        };
        let (rows, targets) = (0..count).map(|_| row()).unzip();
        Self { features, ..Self::new(rows, targets, Loss::Logistic) }
    }

    pub fn matrix(&self, sparse: bool) -> Features {
        let starts = [0].into_iter().chain(self.rows.iter().scan(0, |end, row| {
            *end += row.len();
            Some(*end)
        }));
        let (indices, values) =
            self.rows.iter().flatten().map(|&(at, value)| (at as u32, value as f32)).unzip();
        let matrix = Features::csr(self.features, starts.collect(), indices, values).unwrap();
        if sparse { matrix } else { matrix.to_dense().unwrap().into() }
    }

    pub fn dataset(&self, sparse: bool) -> Dataset {
        let data = match self.loss.takes_classes() {
            true => Dataset::classes(self.matrix(sparse), &self.targets),
            false => Dataset::values(
                self.matrix(sparse),
                Array1::from_iter(self.targets.iter().map(|&y| y as f32)),
            ),
        };
        data.unwrap()
            .weighted(&self.weights.iter().map(|&weight| weight as f32).collect::<Vec<_>>())
            .unwrap()
    }

    pub fn problem_on(&self, data: &Dataset) -> Problem {
        self.unpenalized_on(data).l2(self.l2).l1(self.l1)
    }

    /// With neither l1 nor l2 set.
    pub fn unpenalized_on(&self, data: &Dataset) -> Problem {
        let mut problem = Problem::new(data, self.loss).intercept(self.intercept);
        let set = if self.loss == Loss::Huber { Problem::huber_delta } else { Problem::quantile };
        problem = self.parameter.into_iter().fold(problem, set);
        problem = self.offset.into_iter().fold(problem, Problem::offset);
        if !self.factors.is_empty() {
            problem = problem.penalty_factors(self.factors.clone());
        }
        problem.structure(self.structure()).bounds(self.bounds.0, self.bounds.1)
    }

    pub fn structure(&self) -> Structure {
        let graph = Structure::graph(self.edges.0.clone(), self.edges.1);
        Structure::groups(self.groups.0.clone(), self.groups.1).and(graph)
    }

    /// With total variation along the features.
    pub fn chained(self, strength: f64) -> Self {
        Self { edges: ((1..self.features).map(|at| (at - 1, at, 1.0)).collect(), strength), ..self }
    }

    pub fn problem(&self, sparse: bool) -> Problem {
        self.problem_on(&self.dataset(sparse))
    }

    fn row_loss(&self, z: &[f64], y: f64) -> f64 {
        let (short, error) = ((1.0 - (2.0 * y - 1.0) * z[0]).max(0.0), (z[0] - y).abs());
        let (delta, quantile) = (self.parameter.unwrap_or(1.0), self.parameter.unwrap_or(0.5));
        let huber = |e: f64| if e <= delta { 0.5 * e * e } else { delta * (e - 0.5 * delta) };
        let mean = z[0].exp();
        match self.loss {
            Loss::Logistic => ((1.0 - 2.0 * y) * z[0]).exp().ln_1p(),
            Loss::Softmax => z.iter().map(|other| (other - z[y as usize]).exp()).sum::<f64>().ln(),
            Loss::Square => 0.5 * error * error,
            Loss::Huber => huber(error),
            Loss::LogCosh => error + (-2.0 * error).exp().ln_1p() - std::f64::consts::LN_2,
            Loss::Hinge => short,
            Loss::SmoothedHinge => huber(short),
            Loss::SquaredHinge => short * short,
            Loss::Poisson if y == 0.0 => mean,
            Loss::Poisson => y * (y / mean).ln() - y + mean,
            Loss::Gamma => (mean / y).ln() + y / mean - 1.0,
            Loss::Quantile => error * if y > z[0] { quantile } else { 1.0 - quantile },
            other => panic!("{other} has no reference"),
        }
    }

    fn value(&self, w: &Array2<f64>, b: &Array1<f64>) -> f64 {
        let mut total = 0.0;
        for ((row, &y), weight) in self.rows.iter().zip(&self.targets).zip(&self.weights) {
            let margin = |k| b[k] + row.iter().map(|&(at, value)| value * w[(k, at)]).sum::<f64>();
            total += weight * self.row_loss(&(0..b.len()).map(margin).collect::<Vec<_>>(), y);
        }
        let norm = |group: &Vec<usize>| {
            group.iter().flat_map(|&at| w.column(at)).map(|w| w * w).sum::<f64>().sqrt()
        };
        let edge = |&(j, k, weight): &(usize, usize, f64)| {
            (&w.column(j) - weight.signum() * &w.column(k)).abs().sum() * weight.abs()
        };
        let of_weight = |((_, at), w): ((usize, usize), &f64)| {
            let factor =
                if self.offset == Some(at) { &0.0 } else { self.factors.get(at).unwrap_or(&1.0) };
            factor * (0.5 * self.l2 * w * w + self.l1 * w.abs())
        };
        let penalty: f64 = w.indexed_iter().map(of_weight).sum();
        total / self.weights.iter().sum::<f64>()
            + penalty
            + self.edges.1 * self.edges.0.iter().map(edge).sum::<f64>()
            + self.groups.1 * self.groups.0.iter().map(norm).sum::<f64>()
    }

    pub fn objective(&self, model: &Model) -> f64 {
        let (w, b) = layer(model);
        assert!(
            w.iter().all(|w| (self.bounds.0..=self.bounds.1).contains(w)),
            "a weight is out of bounds"
        );
        assert!(self.offset.is_none_or(|at| w[(0, at)] == 1.0));
        assert!(self.intercept || b.iter().all(|&b| b == 0.0));
        self.value(&w, &b)
    }

    /// The lowest objective that moving one weight at a time finds from `model`. Where `model` is not
    /// the minimum of a smooth loss, this is lower.
    pub fn polished(&self, model: &Model) -> f64 {
        let (mut w, mut b) = layer(model);
        let mut lowest = self.value(&w, &b);
        for (k, at) in (0..b.len())
            .flat_map(|k| (0..self.features + usize::from(self.intercept)).map(move |at| (k, at)))
            .filter(|&(_, at)| self.offset != Some(at))
        {
            for share in [1e-1, -1e-1, 1e-2, -1e-2, 1e-3, -1e-3, 1e-4, -1e-4] {
                let (mut next_w, mut next_b) = (w.clone(), b.clone());
                match next_w.get_mut((k, at)) {
                    Some(w) => {
                        *w = (*w + share * if *w == 0.0 { 0.1 } else { *w })
                            .clamp(self.bounds.0, self.bounds.1)
                    }
                    None => next_b[k] += share,
                }
                let value = self.value(&next_w, &next_b);
                if value < lowest {
                    (w, b, lowest) = (next_w, next_b, value);
                }
            }
        }
        lowest
    }

    /// The solution reports its own objective, and a gap no less than its distance from `lowest`.
    #[track_caller]
    pub fn assert_honest(&self, solution: &Solution, lowest: f64) -> f64 {
        let (objective, name) = (self.objective(solution.model()), solution.solver());
        assert!(
            (solution.objective() / objective - 1.0).abs() < 1e-6,
            "{name}: {} for {objective}",
            solution.objective()
        );
        let (excess, gap) =
            ((objective / lowest - 1.0).min(1.0), solution.gap().expect("a certificate"));
        assert!(gap >= excess, "{name}: a gap of {gap:e} is below {excess:e}");
        assert!(!solution.converged() || gap <= solution.tolerance());
        excess
    }

    #[track_caller]
    pub fn assert_solved(&self, solution: &Solution, lowest: f64) {
        let (name, gap, epochs) = (solution.solver(), solution.gap(), solution.report().epochs());
        let excess = self.assert_honest(solution, lowest);
        assert!(
            solution.converged(),
            "{name} on {}: gap {gap:?} and excess {excess:e} after {epochs}",
            self.loss
        );
    }
}

pub fn layer(model: &Model) -> (Array2<f64>, Array1<f64>) {
    let (w, b) = model.weights().layers().next().unwrap();
    (w.mapv(f64::from), b.mapv(f64::from))
}
