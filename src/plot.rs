//! Curves as SVG.

use std::path::Path;

use plotters::coord::ranged1d::{AsRangedCoord, ValueFormatter};
use plotters::prelude::*;

use crate::{BoxError, Error, Result};

type Area<'a> = DrawingArea<SVGBackend<'a>, plotters::coord::Shift>;

/// Okabe and Ito's colours, which colour-blind readers can tell apart, and a grey.
const COLOURS: [RGBColor; 8] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
    RGBColor(153, 153, 153),
];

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
    curves: Vec<(String, Vec<(f64, f64)>)>,
    logarithmic: bool,
}

impl Chart {
    /// A chart with no curves yet.
    pub fn new(title: &str, x_axis: &str, y_axis: &str) -> Self {
        Self {
            title: printable(title),
            axes: [x_axis, y_axis].map(printable),
            curves: Vec::new(),
            logarithmic: false,
        }
    }

    /// Makes the y axis logarithmic however little positive values span.
    #[must_use]
    pub fn logarithmic(self) -> Self {
        Self { logarithmic: true, ..self }
    }

    /// Adds a curve through these points. Those that are not finite are left out.
    #[must_use]
    pub fn curve(mut self, name: &str, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        let points: Vec<_> =
            points.into_iter().filter(|(x, y)| x.is_finite() && y.is_finite()).collect();
        self.curves.extend((!points.is_empty()).then(|| (printable(name), points)));
        self
    }

    /// Adds a curve of values at x = 1, 2, …
    #[must_use]
    pub fn series(self, name: &str, values: &[f64]) -> Self {
        self.curve(name, (1..).map(f64::from).zip(values.iter().copied()))
    }

    /// Writes the chart.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Self::save_side_by_side(std::slice::from_ref(self), path)
    }

    /// Writes several charts as one picture.
    pub fn save_side_by_side(charts: &[Self], path: impl AsRef<Path>) -> Result<()> {
        let (mut svg, count) = (String::new(), charts.len().max(1));
        let mut draw = || -> Result<(), BoxError> {
            let page =
                SVGBackend::with_string(&mut svg, (760 * count as u32, 460)).into_drawing_area();
            page.fill(&WHITE)?;
            charts
                .iter()
                .zip(page.split_evenly((1, count)))
                .try_for_each(|(chart, area)| chart.fill(&area))?;
            Ok(page.present()?)
        };
        draw().map_err(|cause| Error::file(path.as_ref(), cause))?;
        crate::storage::write_atomically(path.as_ref(), |file| file.write_all(svg.as_bytes()))
    }

    fn fill(&self, area: &Area<'_>) -> Result<(), BoxError> {
        let (low, high) = self.range(|point| point.1);
        if low > 0.0 && (self.logarithmic || high > 10.0 * low) {
            return self.draw(area, (low / 1.2..high * 1.2).log_scale());
        }
        let margin = 0.05 * (high - low).max(1e-3 * high.abs()).max(1e-30);
        self.draw(area, low - margin..high + margin)
    }

    fn range(&self, coordinate: impl Fn(&(f64, f64)) -> f64) -> (f64, f64) {
        let values = self.curves.iter().flat_map(|(_, points)| points).map(coordinate);
        values.map(|x| (x, x)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or((0.0, 1.0))
    }

    fn draw<Y>(&self, area: &Area<'_>, y_range: Y) -> Result<(), BoxError>
    where
        Y: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>,
    {
        let (left, right) = self.range(|point| point.0);
        let mut chart = ChartBuilder::on(area)
            .caption(&self.title, ("sans-serif", 22))
            .margin(16)
            .x_label_area_size(44)
            .y_label_area_size(72)
            .build_cartesian_2d(
                if left < right { left..right } else { left - 1.0..right + 1.0 },
                y_range,
            )?;
        (chart.configure_mesh())
            .x_desc(&self.axes[0])
            .y_desc(&self.axes[1])
            .x_label_formatter(&short)
            .y_label_formatter(&short)
            .label_style(("sans-serif", 16))
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.1))
            .draw()?;
        for ((name, points), colour) in self.curves.iter().zip(COLOURS.iter().cycle()) {
            let (style, dot) =
                (colour.filled().stroke_width(2), if points.len() <= 20 { 3 } else { 0 });
            (chart.draw_series(LineSeries::new(points.iter().copied(), style).point_size(dot))?)
                .label(name)
                .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
        }
        (chart.configure_series_labels())
            .position(SeriesLabelPosition::UpperRight)
            .label_font(("sans-serif", 16))
            .background_style(WHITE.mix(0.85))
            .draw()?;
        Ok(())
    }
}

/// plotters escapes markup, but XML has no way to hold a control character, or these two.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ")
}

/// An axis value without the noise of its last digits.
fn short(value: &f64) -> String {
    let rounded: f64 = format!("{value:.5e}").parse().unwrap_or(*value);
    if rounded == 0.0 || (1e-3..1e6).contains(&rounded.abs()) {
        format!("{rounded}")
    } else {
        format!("{rounded:e}")
    }
}
