//! Prints results, as text or as JSON.

use std::fmt::{self, Display};
use std::io::{self, Write};
use std::time::Duration;

use comfy_table::{CellAlignment, Table, presets};
use percent_encoding::{CONTROLS, utf8_percent_encode};
use serde::{Serialize, Serializer};

use crate::error::{Error, Result};

#[derive(Clone, Copy)]
pub(crate) struct Output {
    json: bool,
}

impl Output {
    pub(crate) fn new(json: bool) -> Self {
        Self { json }
    }

    /// Prints a result on stdout.
    pub(crate) fn print(self, report: &(impl Display + Serialize)) -> Result<()> {
        let text = if self.json {
            serde_json::to_string(report).map_err(|error| Error::Output(error.into()))?
        } else {
            report.to_string()
        };
        writeln!(io::stdout(), "{text}").map_err(|error| match error.kind() {
            io::ErrorKind::BrokenPipe => Error::OutputClosed,
            _ => Error::Output(error),
        })
    }

    /// Prints an error on stderr, and as JSON on stdout too.
    pub(crate) fn error(self, error: &Error) {
        note(format_args!("error: {error}"));
        if self.json {
            let mut report =
                serde_json::json!({ "error": error.kind(), "message": Text::new(error) });
            if let Some(known) = error.known() {
                report["known"] = known.iter().map(|it| Text::new(it).0).collect();
            }
            _ = self.print(&report);
        }
    }
}

/// Prints a line on stderr. Unlike `eprintln!`, it does not panic if that is closed.
pub(crate) fn note(line: impl Display) {
    _ = writeln!(io::stderr(), "{}", Text::new(line));
}

/// Text that is safe on a terminal: all but printable ASCII is percent-encoded, as it is in a key.
/// Whatever comes from Redis is printed as one of these.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Text(String);

impl Text {
    pub(crate) fn new(text: impl Display) -> Self {
        Self(utf8_percent_encode(&text.to_string(), CONTROLS).to_string())
    }
}

impl Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A duration: rounded in text, and a number of seconds in JSON.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Seconds(pub(crate) Duration);

impl Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rounded = match self.0.as_secs() {
            0 => Duration::from_millis(self.0.subsec_millis().into()),
            seconds => Duration::from_secs(seconds),
        };
        humantime::format_duration(rounded).fmt(f)
    }
}

impl Serialize for Seconds {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.0.as_secs_f64())
    }
}

/// A table whose first column has names, and whose others have numbers.
pub(crate) fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.set_header(header).add_rows(rows);
    for (index, column) in table.column_iter_mut().enumerate() {
        if index == 0 {
            column.set_padding((0, 1));
        } else {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}
