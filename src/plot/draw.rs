//! Drawing a chart, with its legend beneath it where it hides no curve.

use plotters::coord::combinators::WithKeyPoints;
use plotters::coord::ranged1d::{AsRangedCoord, ValueFormatter};
use plotters::prelude::*;

use super::{Chart, Curve, Stroke};
use crate::BoxError;

pub(super) type Area<'a> = DrawingArea<SVGBackend<'a>, plotters::coord::Shift>;

/// Okabe and Ito's colours, which colour-blind readers can tell apart, and a grey.
pub(super) const COLOURS: [RGBColor; 8] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
    RGBColor(153, 153, 153),
];

const FONT: (&str, u32) = ("sans-serif", 16);
/// The pixels of a chart above its legend, and of each of the legend's rows.
pub(super) const HEIGHT: u32 = 440;
pub(super) const ROW: u32 = 24;
const MARGIN: u32 = 16;

impl Chart {
    /// A plane's width leaves its axes a square.
    pub(super) fn width(&self) -> u32 {
        if self.is_plane { HEIGHT + MARGIN } else { 680 }
    }

    /// The pixels across an entry of the legend, and the entries in a row.
    fn legend_columns(&self) -> (u32, usize) {
        let longest = self.curves.iter().map(|curve| curve.name.chars().count()).max().unwrap_or(0);
        let each = 44 + 8 * longest.min(200) as u32;
        (each, ((self.width() - 2 * MARGIN) / each).max(1) as usize)
    }

    pub(super) fn legend_rows(&self) -> u32 {
        self.curves.len().div_ceil(self.legend_columns().1) as u32
    }

    pub(super) fn fill(&self, area: &Area<'_>) -> Result<(), BoxError> {
        let (above, below) = area.split_vertically(HEIGHT);
        self.draw_legend(&below)?;
        let (left, right) = self.range(|point| point.0);
        if self.is_plane {
            let reach = 1.05 * self.range(|(x, y)| x.abs().max(y.abs())).1.max(1e-30);
            self.draw(&above, -reach..reach, -reach..reach)
        } else if right - left <= 1e-9 * right.abs() + 1e-300 {
            let margin = (1e-3 * right.abs()).max(1.0);
            self.draw_over(&above, left - margin..right + margin)
        } else if self.logarithmic[0] && left > 1e-300 && right >= 2.0 * left {
            self.draw_over(&above, logarithmic(left, right))
        } else {
            self.draw_over(&above, left..right)
        }
    }

    fn range(&self, coordinate: impl Fn(&(f64, f64)) -> f64) -> (f64, f64) {
        let values = self.curves.iter().flat_map(|curve| &curve.paths).flatten().map(coordinate);
        values.map(|x| (x, x)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or((0.0, 1.0))
    }

    fn draw_over<X>(&self, area: &Area<'_>, x_range: X) -> Result<(), BoxError>
    where
        X: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>,
    {
        let (low, high) = self.range(|point| point.1);
        if low > 1e-300 && (self.logarithmic[1] || high > 10.0 * low) {
            return self.draw(area, x_range, logarithmic(low / 1.2, high * 1.2));
        }
        let margin = 0.05 * (high - low).max(1e-3 * high.abs()).max(1e-30);
        self.draw(area, x_range, low - margin..high + margin)
    }

    fn draw<X, Y>(&self, area: &Area<'_>, x_range: X, y_range: Y) -> Result<(), BoxError>
    where
        X: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>,
        Y: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>,
    {
        let mut chart = ChartBuilder::on(area)
            .caption(&self.title, (FONT.0, 22))
            .margin(MARGIN)
            .margin_right(2 * MARGIN)
            .x_label_area_size(44)
            .y_label_area_size(72)
            .build_cartesian_2d(x_range, y_range)?;
        (chart.configure_mesh())
            .x_desc(&self.axes[0])
            .y_desc(&self.axes[1])
            .x_label_formatter(&short)
            .y_label_formatter(&short)
            .label_style(FONT)
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.1))
            .draw()?;
        for curve in &self.curves {
            for path in &curve.paths {
                let (points, style) = (path.iter().copied(), curve.style());
                match curve.stroke {
                    Stroke::Solid => {
                        let dot = if path.len() <= 20 { 3 } else { 0 };
                        chart.draw_series(LineSeries::new(points, style).point_size(dot))?
                    }
                    Stroke::Dashed(dash) => {
                        chart.draw_series(DashedLineSeries::new(points, dash, 5, style))?
                    }
                    Stroke::Trail => {
                        chart.draw_series(LineSeries::new(points, style.color.mix(0.45)))?;
                        chart.draw_series(path.last().map(|&end| Circle::new(end, 3, style)))?
                    }
                };
            }
        }
        Ok(())
    }

    fn draw_legend(&self, area: &Area<'_>) -> Result<(), BoxError> {
        let (each, rows) = (self.legend_columns().0, self.legend_rows().max(1));
        let left =
            self.width().saturating_sub(each * (self.curves.len() as u32).div_ceil(rows)) / 2;
        for (index, curve) in (0..).zip(&self.curves) {
            let (x, y) = ((left + each * (index / rows)) as i32, (ROW * (index % rows) + 6) as i32);
            let dash = if let Stroke::Dashed(dash) = curve.stroke { dash } else { 28 };
            for start in (0..28).step_by(dash as usize + 4) {
                let ends = [start, (start + dash).min(28)].map(|along| (x + along, y));
                area.draw(&PathElement::new(ends, curve.style()))?;
            }
            area.draw(&Text::new(curve.name.as_str(), (x + 34, y - 6), FONT))?;
        }
        Ok(())
    }
}

impl Curve {
    fn style(&self) -> ShapeStyle {
        COLOURS[self.colour % COLOURS.len()].filled().stroke_width(2)
    }
}

/// An axis whose marks are as fine as leaves at most ten.
fn logarithmic(low: f64, high: f64) -> WithKeyPoints<LogCoord<f64>> {
    let decades = low.log10().floor() as i32..=high.log10() as i32;
    let marks = |digits: &[f64], every: i32| {
        let powers = decades.clone().filter(|power| power % every == 0);
        let all = powers.flat_map(|power| digits.iter().map(move |&d| d * 10_f64.powi(power)));
        Vec::from_iter(all.filter(|mark| (0.999 * low..=1.001 * high).contains(mark)))
    };
    let fine =
        [marks(&[1.0, 1.2, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 8.0], 1), marks(&[1.0, 2.0, 5.0], 1)];
    let mut choices = fine.into_iter().chain((1..).map(|every| marks(&[1.0], every)));
    (low..high)
        .log_scale()
        .with_key_points(choices.find(|marks| marks.len() <= 10).unwrap_or_default())
}

/// An axis value without the noise of its last digits.
fn short(value: &f64) -> String {
    let rounded: f64 = format!("{value:.5e}").parse().unwrap_or(*value);
    if rounded == 0.0 || (1e-3..1e5).contains(&rounded.abs()) {
        format!("{rounded}")
    } else {
        format!("{rounded:e}")
    }
}
