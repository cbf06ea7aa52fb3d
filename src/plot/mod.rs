//! Curves as SVG.

mod draw;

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
    axes: [String; 2],
    curves: Vec<Curve>,
    logarithmic: [bool; 2],
    is_plane: bool,
    /// The colours that have been given out.
    colours: usize,
}

/// One entry of the legend.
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
    /// With dashes of so many pixels.
    Dashed(i32),
    /// Faint, with a dot at its end.
    Trail,
}

impl Chart {
    /// A chart with no curves yet.
    pub fn new(title: &str, x_axis: &str, y_axis: &str) -> Self {
        Self {
            title: printable(title),
            axes: [x_axis, y_axis].map(printable),
            curves: Vec::new(),
            logarithmic: [false; 2],
            is_plane: false,
            colours: 0,
        }
    }

    /// Makes the y axis logarithmic however little positive values span.
    #[must_use]
    pub fn logarithmic(self) -> Self {
        Self { logarithmic: [self.logarithmic[0], true], ..self }
    }

    /// Makes each axis logarithmic, if its values are positive and, for x, span a factor of two.
    #[must_use]
    pub fn log_log(self) -> Self {
        Self { logarithmic: [true; 2], ..self }
    }

    /// Makes the chart a square about the origin, with one scale on both axes.
    #[must_use]
    pub fn plane(self) -> Self {
        Self { is_plane: true, ..self }
    }

    /// Adds a curve through these points. Those that are NaN or past ±1e300 are left out. After every
    /// eight curves the colours come round again, with other dashes.
    #[must_use]
    pub fn curve(mut self, name: &str, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        let stroke = match self.colours / draw::COLOURS.len() {
            0 => Stroke::Solid,
            round => Stroke::Dashed([8, 2, 16, 5][(round - 1) % 4]),
        };
        self.colours += 1;
        self.add(name, [points], stroke)
    }

    /// Adds a dashed curve in the colour of the one before, as its companion.
    #[must_use]
    pub fn dashed(mut self, name: &str, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        self.colours = self.colours.max(1);
        self.add(name, [points], Stroke::Dashed(8))
    }

    /// Adds faint paths of one colour and name, each with a dot where it ends.
    #[must_use]
    pub fn trails(
        mut self,
        name: &str,
        paths: impl IntoIterator<Item: IntoIterator<Item = (f64, f64)>>,
    ) -> Self {
        self.colours += 1;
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
                name: printable(name),
                paths,
                colour: self.colours - 1,
                stroke,
            });
        }
        self
    }

    /// Writes the chart.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Self::save_grid(std::slice::from_ref(self), 1, path)
    }

    /// Writes several charts as one picture, so many `across`.
    pub fn save_grid(charts: &[Self], across: usize, path: impl AsRef<Path>) -> Result<()> {
        let across = across.min(charts.len()).max(1);
        let most = |size: fn(&Self) -> u32| charts.iter().map(size).max().unwrap_or(1);
        let (width, height) =
            (most(Self::width), draw::HEIGHT + draw::ROW * most(Self::legend_rows));
        let (mut svg, down) = (String::new(), charts.len().div_ceil(across).max(1));
        let mut draw = || -> Result<(), BoxError> {
            let size = (width * across as u32, height * down as u32);
            let page = SVGBackend::with_string(&mut svg, size).into_drawing_area();
            page.fill(&WHITE)?;
            for (chart, area) in charts.iter().zip(page.split_evenly((down, across))) {
                chart.fill(&area.shrink((0, 0), (chart.width(), height)))?;
            }
            Ok(page.present()?)
        };
        draw().map_err(|cause| Error::file(path.as_ref(), cause))?;
        crate::storage::write_atomically(path.as_ref(), |file| file.write_all(svg.as_bytes()))
    }
}

/// plotters escapes markup, but XML has no way to hold a control character, or these two.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_values_give_a_picture_with_marks_on_its_axes() {
        let folder = tempfile::tempdir().unwrap();
        let values =
            [0.0, 5e-324, 1e-299, 1.3, 1.5, 1e17, 1e17 + 16.0, 1e300, -1e300, f64::MAX, f64::NAN];
        let blank = || Chart::new("", "", "");
        for (a, b) in values.into_iter().flat_map(|a| values.map(|b| (a, b))) {
            for chart in [blank(), blank().log_log(), blank().plane()] {
                let path = folder.path().join("chart.svg");
                chart.curve("", [(a, a), (b, b)]).save(&path).unwrap();
                let svg = std::fs::read_to_string(path).unwrap();
                let is_marked = svg.contains("text-anchor=\"end\"") && !svg.contains("NaN");
                assert!(is_marked, "{a:e} to {b:e}");
            }
        }
    }
}
