//! Line charts, saved as SVG.

mod draw;
mod path;

use std::path::Path;

use plotters::prelude::*;

use crate::{BoxError, Error, Result};

/// A line chart. Its y axis is logarithmic when the values are positive and span a factor of ten.
///
/// ```no_run
/// let chart = gradwell::plot::Chart::new("Adam", "epoch", "loss");
/// chart.series("training", &[0.9, 0.4, 0.3]).save("loss.svg")?;
/// # Ok::<(), gradwell::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Chart {
    title: String,
    x_label: String,
    y_label: String,
    curves: Vec<Curve>,
    log_x: bool,
    log_y: bool,
    is_plane: bool,
    /// The number of colours assigned so far.
    colours_used: usize,
}

/// One or more paths that share a style and an entry in the legend.
#[derive(Clone, Debug)]
struct Curve {
    name: String,
    paths: Vec<Vec<(f64, f64)>>,
    colour: usize,
    stroke: Stroke,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stroke {
    Solid,
    /// A dashed line, with the length of a dash in pixels.
    Dashed(i32),
    /// A faint line with a dot at its end.
    Trail,
}

impl Chart {
    /// A chart with no curves yet.
    pub fn new(title: &str, x_axis: &str, y_axis: &str) -> Self {
        Self {
            title: sanitize(title),
            x_label: sanitize(x_axis),
            y_label: sanitize(y_axis),
            curves: Vec::new(),
            log_x: false,
            log_y: false,
            is_plane: false,
            colours_used: 0,
        }
    }

    /// Makes the y axis logarithmic if the values are positive, however small their range.
    #[must_use]
    pub fn logarithmic(self) -> Self {
        Self { log_y: true, ..self }
    }

    /// Makes each axis logarithmic, if its values are positive and, for x, span a factor of two.
    #[must_use]
    pub fn log_log(self) -> Self {
        Self { log_x: true, log_y: true, ..self }
    }

    /// Makes the chart a square about the origin, with one scale on both axes.
    #[must_use]
    pub fn plane(self) -> Self {
        Self { is_plane: true, ..self }
    }

    /// Adds a curve through these points. Those that are NaN or past ±1e300 are left out. After every
    /// eight curves the colours repeat, with a different dash pattern.
    #[must_use]
    pub fn curve(mut self, name: &str, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        let stroke = match self.colours_used / draw::COLOURS.len() {
            0 => Stroke::Solid,
            cycle => Stroke::Dashed([8, 2, 16, 5][(cycle - 1) % 4]),
        };
        self.colours_used += 1;
        self.add(name, [points], stroke)
    }

    /// Adds a dashed curve in the colour of the previous curve.
    #[must_use]
    pub fn dashed(mut self, name: &str, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        self.colours_used = self.colours_used.max(1);
        self.add(name, [points], Stroke::Dashed(8))
    }

    /// Adds faint paths of one colour and name, each with a dot where it ends.
    #[must_use]
    pub fn trails(
        mut self,
        name: &str,
        paths: impl IntoIterator<Item: IntoIterator<Item = (f64, f64)>>,
    ) -> Self {
        self.colours_used += 1;
        self.add(name, paths, Stroke::Trail)
    }

    /// Adds a curve of values at x = 1, 2, …
    #[must_use]
    pub fn series(self, name: &str, values: &[f64]) -> Self {
        self.curve(name, (1..).map(f64::from).zip(values.iter().copied()))
    }

    fn add(
        mut self,
        name: &str,
        paths: impl IntoIterator<Item: IntoIterator<Item = (f64, f64)>>,
        stroke: Stroke,
    ) -> Self {
        let is_finite = |(x, y): &(f64, f64)| x.abs() <= 1e300 && y.abs() <= 1e300;
        let paths =
            paths.into_iter().map(|path| Vec::from_iter(path.into_iter().filter(is_finite)));
        let paths: Vec<_> = paths.filter(|path| !path.is_empty()).collect();
        if !paths.is_empty() {
            self.curves.push(Curve {
                name: sanitize(name),
                paths,
                colour: self.colours_used - 1,
                stroke,
            });
        }
        self
    }

    /// Writes the chart.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Self::save_grid(std::slice::from_ref(self), 1, path)
    }

    /// Writes several charts as one picture, in a grid with `across` columns.
    pub fn save_grid(charts: &[Self], across: usize, path: impl AsRef<Path>) -> Result<()> {
        let across = across.min(charts.len()).max(1);
        let largest = |size: fn(&Self) -> u32| charts.iter().map(size).max().unwrap_or(1);
        let width = largest(Self::width);
        let height = draw::PLOT_HEIGHT + draw::LEGEND_ROW_HEIGHT * largest(Self::legend_rows);
        let grid_rows = charts.len().div_ceil(across).max(1);
        let mut svg = String::new();
        let mut draw = || -> Result<(), BoxError> {
            let size = (width * across as u32, height * grid_rows as u32);
            let page = SVGBackend::with_string(&mut svg, size).into_drawing_area();
            page.fill(&WHITE)?;
            for (chart, area) in charts.iter().zip(page.split_evenly((grid_rows, across))) {
                chart.render(&area.shrink((0, 0), (chart.width(), height)))?;
            }
            Ok(page.present()?)
        };
        draw().map_err(|cause| Error::file(path.as_ref(), cause))?;
        crate::storage::write_text(path.as_ref(), &svg)
    }
}

/// Replaces the characters that XML cannot hold by spaces: control characters, U+FFFE and U+FFFF.
/// plotters escapes markup itself.
fn sanitize(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_values_give_a_picture_with_ticks_on_its_axes() {
        let folder = tempfile::tempdir().unwrap();
        let values =
            [0.0, 5e-324, 1e-299, 1.3, 1.5, 1e17, 1e17 + 16.0, 1e300, -1e300, f64::MAX, f64::NAN];
        let blank = || Chart::new("", "", "");
        for (a, b) in values.into_iter().flat_map(|a| values.map(|b| (a, b))) {
            for chart in [blank(), blank().log_log(), blank().plane()] {
                let path = folder.path().join("chart.svg");
                chart.curve("", [(a, a), (b, b)]).save(&path).unwrap();
                let svg = std::fs::read_to_string(path).unwrap();
                let has_ticks = svg.contains("text-anchor=\"end\"") && !svg.contains("NaN");
                assert!(has_ticks, "{a:e} to {b:e}");
            }
        }
    }
}
