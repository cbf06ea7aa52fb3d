//! The picture of a regularisation path.

use std::path::Path;

use ndarray::Array2;

use super::Chart;
use crate::{PathPenalty, PathPoint, RegularizationPath, Result};

/// The coefficients that are drawn, and how many of those are named.
const MAX_DRAWN: usize = 200;
const MAX_NAMED: usize = 7;
/// The most characters of a name in the legend.
const MAX_NAME_LEN: usize = 40;

impl RegularizationPath {
    /// Draws the largest coefficients against the penalty and, below them, any cross-validated loss, as SVG.
    pub fn plot(&self, path: impl AsRef<Path>) -> Result<()> {
        let penalty =
            |point: &PathPoint| if self.over() == PathPenalty::L1 { point.l1 } else { point.l2 };
        let penalties = Vec::from_iter(self.points().iter().map(penalty));
        let charts = [Some(self.coefficient_chart(&penalties)), self.validation_chart(&penalties)];
        Chart::save_grid(&Vec::from_iter(charts.into_iter().flatten()), 1, path)
    }

    /// Coefficients are those of the standardised features, if the penalty is on those.
    fn coefficient_chart(&self, penalties: &[f64]) -> Chart {
        let model = self.model(0);
        let coefficients = |point: usize| {
            let mut weights = self.model(point).weights.layers.swap_remove(0).weight;
            for (mut column, &deviation) in
                weights.columns_mut().into_iter().zip(&model.training.deviations)
            {
                column *= deviation as f32;
            }
            model.training.offset.iter().for_each(|&feature| weights[(0, feature)] = 0.0);
            weights
        };
        let mut sizes = Array2::<f32>::zeros(model.weights.layers[0].weight.dim());
        (0..penalties.len())
            .for_each(|point| sizes.zip_mut_with(&coefficients(point), |size, w| *size += w.abs()));
        let mut drawn =
            Vec::from_iter(sizes.indexed_iter().filter(|(_, size)| **size > 0.0).map(|(at, _)| at));
        drawn.sort_by(|&a, &b| sizes[b].total_cmp(&sizes[a]));
        drawn.truncate(MAX_DRAWN);
        let mut curves = vec![Vec::new(); drawn.len()];
        for (point, &penalty) in penalties.iter().enumerate() {
            let weights = coefficients(point);
            curves
                .iter_mut()
                .zip(&drawn)
                .for_each(|(curve, &at)| curve.push((penalty, weights[at].into())));
        }

        let y_axis = if model.training.deviations.is_empty() {
            "coefficient"
        } else {
            "standardised coefficient"
        };
        let mut chart =
            Chart::new(&format!("{}: coefficients", model.loss), &self.over().to_string(), y_axis);
        let others = curves.split_off(curves.len().min(MAX_NAMED));
        chart = chart.trails("others", others);
        let (names, labels) = (model.feature_names(), model.labels().filter(|_| sizes.nrows() > 1));
        for (curve, (class, feature)) in curves.into_iter().zip(drawn) {
            let name = labels.map_or(names[feature].clone(), |labels| {
                format!("{}, for {}", names[feature], labels[class])
            });
            chart = chart.curve(&String::from_iter(name.chars().take(MAX_NAME_LEN)), curve);
        }
        Chart { log_x: true, ..chart }
    }

    fn validation_chart(&self, penalties: &[f64]) -> Option<Chart> {
        let (best, simplest) = self.best().zip(self.within_one_standard_error())?;
        let curve = |errors: f64| {
            let loss =
                move |point: &PathPoint| Some(point.cv_loss? + errors * point.cv_standard_error?);
            Vec::from_iter(penalties.iter().copied().zip(self.points().iter().filter_map(loss)))
        };
        let (below, above) = (curve(-1.0), curve(1.0));
        let low = below.iter().map(|&(_, loss)| loss).fold(f64::MAX, f64::min);
        let high = above.iter().map(|&(_, loss)| loss).fold(f64::MIN, f64::max);
        let upright = |point: usize| [(penalties[point], low), (penalties[point], high)];
        let chart = Chart::new("cross-validation", &self.over().to_string(), "held-out loss")
            .curve("mean", curve(0.0))
            .add("± standard error", [below, above], super::Stroke::Dashed(4))
            .curve("best", upright(best))
            .dashed("within one standard error", upright(simplest));
        Some(Chart { log_x: true, ..chart })
    }
}
