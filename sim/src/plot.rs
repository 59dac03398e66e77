//! The plot of held-out score over rounds.

use plotters::prelude::*;

/// Okabe and Ito's colours, which stay apart for colour-blind readers.
const COLOURS: [RGBColor; 8] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(86, 180, 233),
    RGBColor(213, 94, 0),
    RGBColor(120, 120, 120),
    RGBColor(0, 0, 0),
];

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct CannotDraw(DrawingAreaErrorKind<std::io::Error>);

#[deprecated(note = "use `svg`")]
pub fn scores(lines: &[(String, Vec<f64>)]) -> Result<String, String> {
    svg(lines).map_err(|error| error.to_string())
}

/// An SVG with one line for each name. A line's scores start at round 0.
pub fn svg(lines: &[(String, Vec<f64>)]) -> Result<String, CannotDraw> {
    let mut svg = String::new();
    let draw = |svg: &mut String| {
        let root = SVGBackend::with_string(svg, (760, 440)).into_drawing_area();
        root.fill(&WHITE)?;
        let rounds = lines.iter().map(|(_, scores)| scores.len()).max().unwrap_or(0).max(2) - 1;
        let mut chart = ChartBuilder::on(&root)
            .margin(16)
            .x_label_area_size(44)
            .y_label_area_size(56)
            .build_cartesian_2d(0..rounds, 0.0..1.0)?;
        let mut mesh = chart.configure_mesh();
        mesh.x_desc("round")
            .y_desc("held-out score")
            .light_line_style(TRANSPARENT)
            .label_style(("sans-serif", 15))
            .draw()?;
        for ((name, scores), colour) in lines.iter().rev().zip(COLOURS.iter().cycle()) {
            let style = colour.stroke_width(2);
            let series =
                chart.draw_series(LineSeries::new(scores.iter().copied().enumerate(), style))?;
            series.label(name).legend(move |(x, y)| PathElement::new([(x, y), (x + 18, y)], style));
        }
        let mut legend = chart.configure_series_labels();
        legend
            .position(SeriesLabelPosition::UpperLeft)
            .label_font(("sans-serif", 15))
            .background_style(WHITE.mix(0.85))
            .draw()?;
        root.present()
    };
    draw(&mut svg).map_err(CannotDraw)?;
    Ok(svg)
}
