//! The README's chart.

use std::error::Error;

use cache_benches::race::Outcome;
use plotters::prelude::*;

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/speed.svg");
const PANEL: (u32, u32) = (290, 200);
const COLUMNS: usize = 3;

pub fn draw(outcomes: &[Outcome]) -> Result<(), Box<dyn Error>> {
    let rows = outcomes.len().div_ceil(COLUMNS);
    let size = (PANEL.0 * COLUMNS as u32, PANEL.1 * rows as u32 + 40);
    let page = SVGBackend::new(PATH, size).into_drawing_area();
    page.fill(&WHITE)?;
    let title = "Time per call, relative to raw moka or raw fred. Shorter is better.";
    page.draw(&Text::new(title, (12, 12), ("sans-serif", 18)))?;
    let panels = page.margin(40, 0, 0, 0).split_evenly((rows, COLUMNS));
    for (panel, outcome) in panels.iter().zip(outcomes) {
        let bold = ("sans-serif", 16, FontStyle::Bold).into_font();
        panel.draw(&Text::new(&*outcome.title, (12, 8), bold))?;
        let longest = outcome.places.iter().map(|it| it.ratio).fold(1.0, f64::max);
        for (top, place) in (32..).step_by(26).zip(&outcome.places) {
            let end = 112 + (125.0 * place.ratio / longest) as i32;
            let colour = if place.name == crate::OURS {
                RGBColor(31, 111, 235)
            } else {
                RGBColor(175, 184, 193)
            };
            let label = |text, left| Text::new(text, (left, top + 4), ("sans-serif", 15));
            panel.draw(&label(place.name.clone(), 12))?;
            panel.draw(&Rectangle::new(
                [(112, top), (end, top + 18)],
                colour.filled(),
            ))?;
            panel.draw(&label(format!("{:.2}", place.ratio), end + 5))?;
        }
    }
    Ok(page.present()?)
}
