//! Records: what runs proposed, with their citations, and what people made of them.

use axum::Form;
use axum::extract::{Path, Query};
use axum::response::Redirect;
use maud::{Html, html};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tollgate_engine::{Choice, Client, Payload, Record, RecordFilter, RecordId, Ruling, RunId};

use super::editor::{Editor, Posted};
use super::frame::Page;
use super::parts::{badge, cut, empty, heading, json, pager, prose, run_link, text, typed, url, when, words};
use crate::caller::Caller;
use crate::problem::{Problem, Result};

const PAGE: u32 = 30;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Filters {
    kind: String,
    status: String,
    run: Option<RunId>,
    before: Option<RecordId>,
}

fn fields(content: Option<&Payload>) -> Map<String, Value> {
    content.and_then(|content| content.decode().ok()).unwrap_or_default()
}

/// Takes a field out, if it is text.
fn take(fields: &mut Map<String, Value>, name: &str) -> Option<String> {
    let value = fields.get(name)?.as_str()?.to_owned();
    fields.remove(name).and(Some(value))
}

fn headline(record: &Record, fields: &mut Map<String, Value>) -> String {
    take(fields, "title").map_or_else(|| words(&record.kind), text)
}

/// Whether a stand-in for a model made it.
fn is_illustrative(fields: &mut Map<String, Value>) -> bool {
    fields.remove("illustrative") == Some(Value::Bool(true))
}

pub(super) async fn list(caller: Caller, Query(filters): Query<Filters>) -> Result<Html> {
    let (kind, status, run, before) =
        (typed(&filters.kind), typed(&filters.status), filters.run, filters.before);
    let [kind, status] = [kind, status].map(|name| name.map(|name| name.to_lowercase().replace(' ', "_")));
    let mut records =
        caller.records(&RecordFilter { run, kind, status, before, limit: Some(PAGE + 1) }).await?;
    let at = |before| url("/records", &Filters { before, ..filters.clone() });
    let older = cut(&mut records, PAGE).map(|last| at(Some(last.record_id)));
    let content = html! {
        (heading("Records", "What runs have proposed. Only a person changes a record's status."))
        form #filters .filters action="/records" role="search" {
            @if let Some(run) = run { input type="hidden" name="run" value=(run); }
            label { "Kind" input name="kind" value=(filters.kind) placeholder="Any" data-key="/"; }
            label { "Status" input name="status" value=(filters.status) placeholder="Any"; }
            button { "Filter" }
        }
        @if !records.is_empty() {
            div.card.list { @for record in &records { (row(&caller, record)) } }
        } @else if at(before) == "/records" {
            (empty("No records yet", html! { "A run such as " code { "tollgate research" } " files its records when it completes." }))
        } @else {
            (empty("No record matches", html! { a href="/records" { "Show all records" } }))
        }
        (pager([("Newest", before.map(|_| at(None))), ("Older", older)]))
    };
    Ok(Page::of("Records").show(&caller, content))
}

pub(super) fn row(client: &Client, record: &Record) -> Html {
    let mut fields = fields(record.content.as_ref());
    html! {
        a.item id={ "record-" (record.record_id) } href={ "/records/" (record.record_id) } {
            div {
                p.clipped { strong { (headline(record, &mut fields)) } }
                p.meta {
                    span { (words(&record.kind)) }
                    @if is_illustrative(&mut fields) { span { "illustrative" } }
                    span.id { (record.record_id.short()) }
                }
            }
            (badge(&record.status))
            span.muted { (when(record.filed_at, client.now())) }
        }
    }
}

pub(super) async fn show(caller: Caller, Path(record): Path<String>) -> Result<Html> {
    let record = caller.record(caller.find_record(&record).await?).await?;
    let mut fields = fields(record.content.as_ref());
    fields.retain(|name, value| name != "kind" || *value != record.kind);
    let (title, citations) = (headline(&record, &mut fields), fields.remove("citations"));
    let content = html! {
        header.title { div {
            p.meta { span { a href="/records" { "Records" } } span.id { (record.record_id.short()) } }
            h1.row { (words(&record.kind)) (badge(&record.status)) @if is_illustrative(&mut fields) { (badge("illustrative")) } }
        } }
        section #content .card.padded.fields {
            h2 { (title) }
            @if let Some(body) = take(&mut fields, "text") { (prose(&body)) }
            (described(&fields))
            @match &record.content {
                Some(content) => details.more { summary { "Exact content" } (json(content)) },
                None => p.muted { "Its content has been erased." },
            }
            @if let Some(original) = &record.original { details.more { summary { "As proposed" } (json(original)) } }
        }
        @if let Some(citations) = citations.as_ref().and_then(Value::as_array).filter(|all| !all.is_empty()) {
            section #citations .card.padded.fields { h2 { "Citations" } @for citation in citations { (cited(citation)) } }
        }
        (decisions(&caller, &record))
    };
    Ok(Page { title: &title, ..Page::of("Records") }.show(&caller, content))
}

/// Each field that holds something, under its name.
fn described(fields: &Map<String, Value>) -> Html {
    let is_empty =
        |value: &Value| value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty);
    html! {
        dl.facts {
            @for (name, value) in fields.iter().filter(|(_, value)| !is_empty(value)) {
                div.whole[value.to_string().len() > 40] { dt { (words(name)) } dd { (shown(value)) } }
            }
        }
    }
}

fn shown(value: &Value) -> Html {
    html! {
        @match value {
            Value::String(words) => (prose(words)),
            Value::Bool(is) => { @if *is { "Yes" } @else { "No" } },
            Value::Array(items) => div.stack { @for item in items { (shown(item)) } },
            Value::Object(fields) => (described(fields)),
            _ => (value),
        }
    }
}

/// A quotation exactly as it was cited, over where it is from.
pub(super) fn cited(citation: &Value) -> Html {
    let field = |name: &str| citation[name].as_str().map(text);
    let Some(quote) = field("quote") else { return shown(citation) };
    html! {
        blockquote.cited {
            p { (quote) }
            p.meta {
                @if let Some(source) = field("source") { span title=[field("sha256")] { (source) } }
                @if let Some(line) = citation["line"].as_u64() { span { "line " (line) } }
            }
        }
    }
}

fn decisions(client: &Client, record: &Record) -> Html {
    let now = client.now();
    html! {
        section #decisions .card.padded.stack {
            h2 { "Decisions" }
            ul.grounds {
                li { "Proposed by run " (run_link(record.run_id)) " " (when(record.filed_at, now)) }
                @for decision in &record.decisions {
                    li {
                        strong { (text(&decision.by)) }
                        @if decision.content.is_some() { " wrote version " (decision.version) " and" }
                        " set it to " strong { (text(&decision.status)) } " " (when(decision.at, now))
                        @if let Some(note) = &decision.note { ": " q { (text(note)) } }
                    }
                }
            }
            // The id changes with the record, so that what was typed for one version is never sent for the next.
            div.actions id={ "choices-" (record.decisions.len()) } {
                @for choice in &record.choices { (offer(client, record, choice)) }
                @if record.choices.is_empty() { p.muted { "This record is final." } }
            }
        }
    }
}

fn editor(record: &Record, choice: &Choice) -> Option<Editor> {
    let content = record.content.as_ref().filter(|_| !choice.editable.is_empty())?;
    Some(Editor::new(content, &choice.editable, record.schema.as_ref()))
}

fn offer(client: &Client, record: &Record, choice: &Choice) -> Html {
    let label =
        if choice.to == record.status { "Edit".to_owned() } else { format!("Set to {}", text(&choice.to)) };
    if !client.actor().has(&choice.permission) {
        return html! { p.muted { (label) " needs the permission " code { (text(&choice.permission)) } "." } };
    }
    html! {
        details.panel name="choice" {
            summary.button { (label) }
            form.stack method="post" action={ "/records/" (record.record_id) } {
                input type="hidden" name="status" value=(choice.to);
                input type="hidden" name="version" value=(record.version);
                @if let Some(editor) = editor(record, choice) { (editor.controls()) }
                label {
                    span { "Note" @if !choice.needs_note { span.muted { ", if any" } } }
                    input name="note" required[choice.needs_note] autocomplete="off";
                }
                button.primary { "Save the decision" }
            }
        }
    }
}

pub(super) async fn decide(
    caller: Caller,
    Path(id): Path<RecordId>,
    Form(posted): Form<Posted>,
) -> Result<Redirect> {
    let [status, version, note] =
        ["status", "version", "note"].map(|name| posted.get(name).unwrap_or_default());
    let version =
        version.parse().map_err(|_| Problem::invalid("the form must name the version that it showed"))?;
    let record = caller.record(id).await?;
    let choice = record.choices.iter().find(|choice| choice.to == status);
    let edit =
        choice.and_then(|choice| editor(&record, choice)).map(|editor| editor.read(&posted)).transpose()?;
    let ruling = Ruling::new(status).note(note).on_version(version);
    caller.decide_record(id, edit.into_iter().fold(ruling, Ruling::edit)).await?;
    Ok(Redirect::to(&format!("/records/{id}")))
}
