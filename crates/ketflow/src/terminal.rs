//! Keeping text from files from reaching a terminal as control codes.

/// Whether it is a control code, or a mark that reorders the text around it.
pub fn steers_terminal(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The line with whatever would steer a terminal written out as text.
pub fn escaped(line: &str) -> String {
    let escape = |letter: char| {
        if steers_terminal(letter) { letter.escape_default().to_string() } else { letter.into() }
    };
    line.chars().map(escape).collect()
}
