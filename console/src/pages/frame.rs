//! What is round every page, the two pages that need no user, and the built-in files.

use std::sync::LazyLock;

use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use maud::{DOCTYPE, Html, html};
use tollgate_activities::text::visible;
use tollgate_engine::{Client, Digest};

use super::parts::{sentence, text};
use crate::problem::Problem;

const LOGO: &str = include_str!("../../static/icon.svg");
const FILES: [(&str, &str, &str); 3] = [
    ("console.css", "text/css; charset=utf-8", include_str!("../../static/console.css")),
    ("console.js", "text/javascript; charset=utf-8", include_str!("../../static/console.js")),
    ("icon.svg", "image/svg+xml", LOGO),
];

/// Each section's name, its path, and its icon on a grid of 24.
const SECTIONS: [(&str, &str, &str); 6] = [
    ("Inbox", "/", "M3 13h5l2 3h4l2-3h5M3 13l3-8h12l3 8v6H3z"),
    ("Runs", "/runs", "M3 6h9M8 12h9M13 18h8"),
    ("Records", "/records", "M6 3h8l5 5v13H6zM14 3v5h5M10 13h5M10 17h5"),
    ("Threads", "/threads", "M4 5h16v11H10l-4 4v-4H4z"),
    ("Schedules", "/schedules", "M12 3a9 9 0 100 18 9 9 0 000-18M12 7v5l3 2"),
    ("Workers", "/workers", "M4 4h16v7H4zM4 13h16v7H4zM8 7.5h.01M8 16.5h.01"),
];

/// A file's address changes with the files, so a browser may keep it for good.
fn address(file: &str) -> String {
    static VERSION: LazyLock<Digest> = LazyLock::new(|| Digest::of(FILES.map(|(.., body)| body).concat()));
    format!("/static/{file}?v={:.12}", VERSION.as_str())
}

pub(super) async fn static_file(Path(file): Path<String>) -> Response {
    let Some((_, kind, body)) = FILES.into_iter().find(|(name, ..)| *name == file) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    ([(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "max-age=31536000, immutable")], body)
        .into_response()
}

/// A page for someone who is signed in.
pub(super) struct Page<'a> {
    /// The name of one of the [`SECTIONS`].
    pub section: &'static str,
    pub title: &'a str,
    /// Whether the script keeps it current.
    pub is_live: bool,
}

impl Page<'_> {
    /// The first page of a section.
    pub fn of(section: &'static str) -> Self {
        Self { section, title: section, is_live: true }
    }

    pub fn show(self, client: &Client, content: Html) -> Html {
        let body = html! {
            a.skip href="#main" { "Skip to the content" }
            header.side {
                (brand())
                nav aria-label="Sections" {
                    @for (name, path, icon) in SECTIONS {
                        a href=(path) aria-current=[(name == self.section).then_some("page")] {
                            svg viewBox="0 0 24 24" aria-hidden="true" { path d=(icon) {} }
                            (name)
                        }
                    }
                }
                form.user method="post" action="/sign-out" data-plain {
                    span { (text(client.actor().name())) }
                    button.link { "Sign out" }
                }
            }
            main #main data-live[self.is_live] { (content) }
            p #notice role="alert" {}
        };
        document(self.title, "console", body)
    }
}

fn brand() -> Html {
    html! { a.brand href="/" { (Html::from_already_escaped_const(LOGO)) "Tollgate" } }
}

fn document(title: &str, class: &str, body: Html) -> Html {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (visible(title)) " · Tollgate" }
                link rel="icon" href=(address("icon.svg"));
                link rel="stylesheet" href=(address("console.css"));
                script type="module" src=(address("console.js")) {}
            }
            body class=(class) { (body) }
        }
    }
}

fn alone(title: &str, content: Html) -> Html {
    document(title, "alone", html! { (brand()) main.card.padded.stack { h1 { (title) } (content) } })
}

/// The form that posts `secret` to `/sign-in`: a link's `code`, or else whatever link or token is pasted in.
pub(crate) fn sign_in(code: Option<&str>, refusal: Option<&str>) -> Html {
    let content = html! {
        @if let Some(refusal) = refusal { p.banner.bad role="alert" { (sentence(refusal)) } }
        form.stack method="post" action="/sign-in" data-plain {
            @if let Some(code) = code {
                p.muted { "This link signs you in on this device. It works once." }
                input type="hidden" name="secret" value=(code);
            } @else {
                label { "Sign-in link or token" input type="password" name="secret" required autofocus; }
            }
            button.primary { "Sign in" }
        }
        @if code.is_none() {
            p.muted { "An administrator makes a link with " code { "tollgate user link NAME" } "." }
        }
    };
    alone("Sign in", content)
}

pub(crate) fn problem(problem: &Problem) -> Html {
    let content = html! {
        p role="alert" { (sentence(&problem.detail)) }
        p.muted { code { (problem.code) } }
        a.button href="/" { "Go to the inbox" }
        @if problem.status() == StatusCode::FORBIDDEN {
            form.stack method="post" action="/sign-out" data-plain { button { "Sign in as someone else" } }
        }
    };
    alone(problem.title, content)
}
