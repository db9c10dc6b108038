//! The languages of the catalogue.

use serde::Serialize;

/// A key holds this and not the header, whose many spellings would each get an entry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub enum Language {
    /// English.
    #[default]
    #[serde(rename = "en")]
    English,
    /// German.
    #[serde(rename = "de")]
    German,
}

impl Language {
    /// The best one for an `Accept-Language` header.
    #[must_use]
    pub fn negotiate(header: Option<&str>) -> Self {
        // One at a time, since the parser's own sort can panic on `q=NaN`.
        let wishes = header.unwrap_or_default().split(',');
        let wishes = wishes.flat_map(accept_language::parse_with_quality);
        let offered = |(tag, quality): (String, f32)| {
            let primary = tag.split('-').next().filter(|_| quality > 0.0)?;
            let mut all = [Self::English, Self::German].into_iter();
            Some((
                all.find(|it| it.code().eq_ignore_ascii_case(primary))?,
                quality,
            ))
        };
        let best = wishes
            .filter_map(offered)
            .min_by(|a, b| b.1.total_cmp(&a.1));
        best.map(|(language, _)| language).unwrap_or_default()
    }

    pub(crate) fn code(self) -> &'static str {
        match self {
            Self::English => "en",
            Self::German => "de",
        }
    }
}
