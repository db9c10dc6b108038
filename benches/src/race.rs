//! Contenders take turns, so that whatever else the machine does falls on all of them.

use std::thread::sleep;
use std::time::Duration;

const ROUNDS: usize = 11;

/// A contender frees its memory in the background, which must not fall on the next.
pub const SETTLE: Duration = Duration::from_millis(100);

/// One comparison. The first contender is the baseline.
pub struct Race<'a> {
    title: String,
    contenders: Vec<(String, Round<'a>)>,
}

/// Does the work once, and gives its cost in nanoseconds.
type Round<'a> = Box<dyn FnMut() -> f64 + 'a>;

pub struct Outcome {
    pub title: String,
    pub places: Vec<Place>,
}

pub struct Place {
    pub name: String,
    /// The median, over the rounds, of its cost to the baseline's in that round.
    pub ratio: f64,
}

impl<'a> Race<'a> {
    pub fn new(title: impl Into<String>) -> Self {
        Self {
            title: title.into(),
            contenders: Vec::new(),
        }
    }

    pub fn with(mut self, name: impl Into<String>, round: impl FnMut() -> f64 + 'a) -> Self {
        self.contenders.push((name.into(), Box::new(round)));
        self
    }

    /// Runs the rounds after one that warms up, and prints the result.
    pub fn run(mut self) -> Outcome {
        self.contenders.retain(|it| is_chosen(&self.title, &it.0));
        let count = self.contenders.len();
        let mut costs = vec![Vec::new(); count];
        for round in 0..=ROUNDS {
            for turn in (0..count).map(|turn| (turn + round) % count) {
                let cost = self.contenders[turn].1();
                sleep(SETTLE);
                costs[turn].extend((round > 0).then_some(cost));
            }
        }
        println!("\n{}", self.title);
        let place = |((name, _), own): ((String, _), &Vec<f64>)| {
            let ratio = median(own.iter().zip(&costs[0]).map(|(own, base)| own / base));
            let nanos = median(own.iter().copied());
            println!("  {name:<44} {nanos:>12.1} ns {ratio:>8.2}x");
            Place { name, ratio }
        };
        Outcome {
            title: self.title,
            places: self.contenders.into_iter().zip(&costs).map(place).collect(),
        }
    }
}

/// For a profile, `ONLY` can name parts of "title: contender", with `|` between them.
pub fn is_chosen(title: &str, contender: &str) -> bool {
    let only = std::env::var("ONLY").unwrap_or_default();
    let name = format!("{title}: {contender}");
    only.split('|').any(|part| name.contains(part))
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
