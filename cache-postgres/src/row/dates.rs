//! Dates and times. The feed's sessions print them in ISO style and in UTC, as in
//! `2030-01-02 03:04:05.6+00`. `infinity` and years BC do not fit.

use super::column::{Cell, Column, ColumnType, Decode, columns};

#[cfg(feature = "chrono")]
columns! {
    chrono::NaiveDate: &["date_out"], |text| text.parse().ok();
    chrono::NaiveTime: &["time_out"], |text| text.parse().ok();
    chrono::NaiveDateTime: &["timestamp_out"], |text| text.replace(' ', "T").parse().ok();
    chrono::DateTime<chrono::Utc>: &["timestamptz_out"], |text| format!("{text}:00").parse().ok();
}

#[cfg(feature = "time")]
use time::format_description::well_known::Iso8601;

#[cfg(feature = "time")]
columns! {
    time::Date: &["date_out"], |text| Self::parse(text, &Iso8601::PARSING).ok();
    time::Time: &["time_out"], |text| Some(time_in_utc(&format!("2000-01-01 {text}+00"))?.time());
    time::PrimitiveDateTime: &["timestamp_out"], |text| {
        time_in_utc(&format!("{text}+00")).map(|it| Self::new(it.date(), it.time()))
    };
    time::OffsetDateTime: &["timestamptz_out"], time_in_utc;
}

/// Not as `Iso8601`, whose parser takes the fraction of a second through a float.
#[cfg(feature = "time")]
fn time_in_utc(text: &str) -> Option<time::OffsetDateTime> {
    let text = format!("{}:00", text.replace(' ', "T"));
    time::OffsetDateTime::parse(&text, &time::format_description::well_known::Rfc3339).ok()
}
