//! The small pieces that pages are made of.

use std::fmt::Display;
use std::time::Duration;

use maud::{Html, ToHtml, html};
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use serde::Serialize;
use tollgate_activities::text::outline::indented;
use tollgate_activities::text::{visible, visible_lines};
use tollgate_engine::{Payload, RunId, Timestamp, format_duration};

/// Text from outside. maud escapes its markup; this writes out the characters that would hide or reorder it.
pub(super) fn text(text: impl Display) -> String {
    visible_lines(&text.to_string())
}

/// A message of the engine's, to stand alone. A first word that may be a name keeps its case.
pub(super) fn sentence(message: &str) -> String {
    const OPENERS: [&str; 12] =
        ["a", "an", "the", "this", "that", "there", "it", "no", "nothing", "gate", "run", "waiting"];
    let first = message.split(' ').next().unwrap_or_default();
    if OPENERS.contains(&first) { capitalised(&text(message)) } else { text(message) }
}

fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// `awaiting_approval` as "Awaiting approval".
pub(super) fn words(name: impl Display) -> String {
    capitalised(&visible(name).replace('_', " "))
}

/// The class that colours a state, a status or an outcome.
pub(super) fn tone(name: &str) -> &'static str {
    match name {
        "complete" | "completed" | "done" | "low" | "passing" | "kept" | "accepted" | "approved"
        | "addressed" | "resolved" | "active" => "good",
        "in_progress" | "reviewing" | "running" | "review" => "busy",
        "awaiting_approval" | "awaiting_input" | "paused" | "open" | "proposed" | "draft" | "medium"
        | "pending" | "void" | "warning" | "no_worker_running" | "illustrative" => "wait",
        "failed" | "timed_out" | "high" | "failing" | "error" => "bad",
        _ if name.starts_with("blocked") => "bad",
        _ => "plain",
    }
}

pub(super) fn badge(name: impl Display) -> Html {
    badge_saying(&name, &words(&name))
}

pub(super) fn badge_saying(name: impl Display, label: &str) -> Html {
    html! { span.badge.(tone(&name.to_string())) { (label) } }
}

pub(super) fn risk(risk: impl Display) -> Html {
    badge_saying(&risk, &format!("{} risk", words(&risk)))
}

/// A duration in its largest unit alone.
pub(super) fn roughly(duration: Duration) -> String {
    let whole = format_duration(duration);
    let unit = whole.trim_start_matches(|c: char| c.is_ascii_digit());
    let rest = unit.trim_start_matches(char::is_alphabetic);
    whole[..whole.len() - rest.len()].to_owned()
}

/// "3h ago" or "in 2d", with the exact time on hover.
pub(super) fn when(at: Timestamp, now: Timestamp) -> Html {
    let words = match (now.since(at), at.since(now)) {
        (past, _) if past.as_secs() >= 60 => format!("{} ago", roughly(past)),
        (_, ahead) if ahead.as_secs() >= 1 => format!("in {}", roughly(ahead)),
        _ => "just now".to_owned(),
    };
    html! { time datetime=(at) title=(at) { (words) } }
}

pub(super) fn run_link(run: RunId) -> Html {
    html! { a.id href={ "/runs/" (run) } { (run.short()) } }
}

/// `path` with the parameters that have a value.
pub(super) fn url(path: &str, query: &impl Serialize) -> String {
    let query = serde_urlencoded::to_string(query).unwrap_or_default();
    let pairs: Vec<_> = query.split('&').filter(|pair| !pair.is_empty() && !pair.ends_with('=')).collect();
    if pairs.is_empty() { path.to_owned() } else { format!("{path}?{}", pairs.join("&")) }
}

/// What was typed into a filter, unless that is nothing.
pub(super) fn typed(value: &str) -> Option<String> {
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Cuts a list that was read with one to spare. Gives its last item if there is another page.
pub(super) fn cut<T>(items: &mut Vec<T>, page: u32) -> Option<&T> {
    let has_more = items.len() > page as usize;
    items.truncate(page as usize);
    items.last().filter(|_| has_more)
}

/// Links to other pages of a list: each one's label, and its address if it exists.
pub(super) fn pager(links: [(&str, Option<String>); 2]) -> Html {
    html! {
        @if links.iter().any(|(_, address)| address.is_some()) {
            nav.pager aria-label="Pages" {
                @for (label, address) in links {
                    @if let Some(address) = address { a.button href=(address) { (label) } }
                }
            }
        }
    }
}

pub(super) fn heading(title: &str, purpose: &str) -> Html {
    html! { header.title { div { h1 { (title) } p.muted { (purpose) } } } }
}

/// What a list shows when it has nothing.
pub(super) fn empty(title: &str, advice: impl ToHtml) -> Html {
    html! { div #empty .card.empty { h2 { (title) } p.muted { (advice) } } }
}

/// One entry of a `dl.facts`, if there is a value.
pub(super) fn fact(name: &str, value: Option<impl ToHtml>) -> Html {
    html! { @if let Some(value) = value { div { dt { (name) } dd { (value) } } } }
}

pub(super) fn json(payload: &Payload) -> Html {
    html! { pre.code { (indented(payload)) } }
}

/// Markdown as it reads, but inert: HTML is shown as typed, and a link or an image as its words and its address.
pub(super) fn prose(markdown: &str) -> Html {
    let mut addresses = Vec::new();
    let events = Parser::new_ext(markdown, Options::ENABLE_STRIKETHROUGH).map(|event| match event {
        Event::Text(words) | Event::Html(words) | Event::InlineHtml(words) => Event::Text(text(words).into()),
        Event::Code(code) => Event::Code(text(code).into()),
        Event::SoftBreak => Event::HardBreak,
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
            addresses.push(dest_url);
            Event::Text("".into())
        }
        Event::End(TagEnd::Link | TagEnd::Image) => {
            Event::Text(addresses.pop().map_or_default(|address| format!(" ({})", text(address))).into())
        }
        // The words after a fence would become classes, with which an author could hide the block.
        Event::Start(Tag::CodeBlock(_)) => Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)),
        Event::Start(Tag::HtmlBlock) => Event::Start(Tag::Paragraph),
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::Paragraph),
        event => event,
    });
    let mut rendered = String::new();
    pulldown_cmark::html::push_html(&mut rendered, events);
    html! { div.prose { (Html::from_already_escaped(rendered)) } }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prose_has_no_markup_link_or_hidden_character_of_its_authors() {
        let page =
            prose("**a** <b>b</b> [c](javascript:d) ![e](//f) &#x202e;\n\n<script>g</script>").into_string();
        let expected = "<div class=\"prose\"><p><strong>a</strong> &lt;b&gt;b&lt;/b&gt; c (javascript:d) e (//f) \
            \\u{202e}</p>\n<p>&lt;script&gt;g&lt;/script&gt;</p>\n</div>";
        assert_eq!(page, expected);
        assert!(prose("```x\tskip\nshown\n```").into_string().contains("<pre><code>shown"));
    }
}
