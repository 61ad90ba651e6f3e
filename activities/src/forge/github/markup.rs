//! Keeping text that others wrote from doing anything when GitHub shows it.

use sha2::{Digest, Sha256};

/// How everything that we post begins.
pub(super) const MARK: &str = "<!-- tollgate:";
/// Shows as nothing, and parts the two characters that GitHub would have acted on.
const ZERO_WIDTH_SPACE: char = '\u{200b}';

/// The hidden first line that ties a post to one action.
pub(super) fn marker(key: &str) -> String {
    format!("{MARK}{} -->", const_hex::encode(&Sha256::digest(key)[..16]))
}

/// Markdown that reads the same, but mentions nobody, refers to no other issue, loads no image and holds no HTML,
/// and so no marker. A code block that is fenced from the left margin is inert already, and is kept as it is.
pub fn inert(markdown: &str) -> String {
    let backticks = |line: &str| line.bytes().take_while(|&byte| byte == b'`').count();
    let mut fence = None;
    let markdown = markdown.replace("\r\n", "\n").replace('\r', "\n");
    let lines = markdown.split('\n').map(|line| {
        let unindented = line.trim_start_matches(' ');
        let (length, rest) = (backticks(unindented), unindented.trim_start_matches('`'));
        let indent = line.len() - unindented.len();
        match fence {
            Some(open) if indent < 4 && length >= open && rest.trim_matches([' ', '\t']).is_empty() => {
                fence = None
            }
            Some(_) => {}
            None if indent == 0 && length >= 3 && ["", "diff", "text"].contains(&rest) => {
                fence = Some(length)
            }
            None => return inert_line(line),
        }
        line.to_owned()
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// The same for text that has no code blocks, such as a commit's message, where `Fixes #7` would close an issue.
pub(super) fn inert_line(text: &str) -> String {
    let mut inert = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        inert.push(c);
        // GitHub looks for references once escapes and entities have been read.
        let (before, after) = (text[..at].trim_suffix('\\'), &text[at + c.len_utf8()..]);
        let follows = |word: &str| {
            before
                .get(before.len().saturating_sub(word.len())..)
                .is_some_and(|it| it.eq_ignore_ascii_case(word))
        };
        let numbered = after.starts_with(|c: char| c.is_ascii_digit());
        let acts = match c {
            '@' => after.starts_with(|c: char| c.is_ascii_alphanumeric()),
            '#' => numbered,
            '-' => numbered && follows("gh"),
            '/' => numbered && ["/issues", "/pull", "/discussions"].into_iter().any(follows),
            '<' => after.starts_with(|c: char| c.is_ascii_alphabetic() || "!/?".contains(c)),
            '&' => after.starts_with('#') || after.trim_start_matches(char::is_alphanumeric).starts_with(';'),
            '!' => after.starts_with('['),
            '`' => after.starts_with("``"),
            '~' => after.starts_with("~~"),
            _ => false,
        };
        inert.extend(acts.then_some(ZERO_WIDTH_SPACE));
    }
    inert
}

/// `text` as a code block of the kind `diff` or `text`, with a fence that nothing in it can close.
pub fn fenced(kind: &str, text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{kind}\n{}\n{fence}", text.trim_end_matches('\n'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_mention_refer_or_forge_a_marker() {
        for text in [
            "cc @admins",
            "&#64;admins",
            "Fixes #7",
            r"Fixes GH\-7",
            r"github.com\/acme\/widgets\/issues\/7",
            "github.com/acme/widgets/pull&sol;7",
            "<!-- tollgate:0 -->",
            "![](https://example.invalid/pixel)",
            "~~~\n```\n~~~\n```\n@admins",
            "```\ncode\r```\r@admins",
            "<pre>\n```\n</pre>\n```\n@admins",
        ] {
            let made = inert(text);
            assert_ne!(made, text);
            assert!(!made.contains("@admins") && !made.contains(MARK), "{made:?}");
            assert_eq!(made.replace(ZERO_WIDTH_SPACE, ""), text.replace('\r', "\n"));
            assert_eq!(inert(&made), made, "a second pass changes what was approved");
        }
    }

    #[test]
    fn suggested_code_is_left_exactly_as_it_is() {
        let block = fenced("diff", "+@Override\n```\n+List<T> x; // #7\n");
        assert_eq!(inert(&block), block);
        assert!(inert(&format!("{block}\n@admins")).ends_with("@\u{200b}admins"));
    }
}
