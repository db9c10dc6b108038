//! An array as PostgreSQL prints it, such as `{1,NULL,"a \"b\""}`.

/// The text of each element, or `None` for a NULL. `None` if it has more than one dimension.
pub(super) fn elements(text: &str) -> Option<Vec<Option<String>>> {
    // An array that does not count from 1 begins with its bounds, as in `[0:1]={a,b}`.
    let (_bounds, list) = text.strip_suffix('}')?.split_once('{')?;
    let (mut elements, mut characters) = (Vec::new(), list.chars().peekable());
    while characters.peek().is_some() {
        let (mut element, is_quoted) = (String::new(), characters.next_if_eq(&'"').is_some());
        loop {
            match characters.next() {
                Some('\\') => element.push(characters.next()?),
                Some('"') if is_quoted => {
                    characters.next_if_eq(&',');
                    break;
                }
                Some(',') | None if !is_quoted => break,
                Some('{') if !is_quoted => return None,
                character => element.push(character?),
            }
        }
        elements.push((is_quoted || element != "NULL").then_some(element));
    }
    Some(elements)
}

#[test]
fn quotes_nulls_and_bounds_are_read_and_a_second_dimension_is_not() {
    let some = |it: &str| Some(it.to_owned());
    let all = vec![some("a"), None, some("NULL"), some(""), some(r#"{,"\"#)];
    assert_eq!(elements(r#"{a,NULL,"NULL","","{,\"\\"}"#), Some(all));
    assert_eq!(elements("[0:0]={7}"), Some(vec![some("7")]));
    assert_eq!(elements("{}"), Some(Vec::new()));
    for wrong in ["{{1},{2}}", r#"{"a}"#, "", "{"] {
        assert_eq!(elements(wrong), None, "{wrong}");
    }
}
