//! libpq's password file, whose lines are `host:port:database:user:password`.

use std::fs;
use std::path::Path;

/// The password on the first line whose fields each are `*` or the `wanted` one. As in libpq, a file
/// that others may read does not count.
pub(super) fn find(path: &Path, wanted: [&str; 4]) -> Option<String> {
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&fs::metadata(path).ok()?) & 0o077 != 0 {
        return None;
    }
    let text = fs::read_to_string(path).ok()?;
    let lines = text.lines().filter(|line| !line.starts_with('#'));
    lines.map(fields).find_map(|fields| {
        let fits = |(field, wanted): (&String, &str)| field == "*" || field == wanted;
        let password = fields.get(4)?;
        fields
            .iter()
            .zip(wanted)
            .all(fits)
            .then(|| password.clone())
    })
}

/// A backslash escapes the next character.
fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut characters) = (Vec::new(), String::new(), line.chars());
    while let Some(character) = characters.next() {
        match character {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            _ => field.push(character),
        }
    }
    fields.push(field);
    fields
}
