//! The list of schedules.

use axum::Form;
use axum::extract::Query;
use axum::response::Redirect;
use maud::{Html, html};
use serde::Deserialize;
use tollgate_engine::{Client, ScheduleStatus, permission};

use super::frame::Page;
use super::parts::{badge, cut, empty, fact, heading, pager, run_link, text, url, when};
use crate::caller::Caller;
use crate::problem::Result;

const PAGE: u32 = 50;

#[derive(Deserialize)]
pub(super) struct Place {
    after: Option<String>,
}

fn address(after: Option<&str>) -> String {
    url("/schedules", &[("after", after)])
}

pub(super) async fn list(caller: Caller, Query(Place { after }): Query<Place>) -> Result<Html> {
    let mut schedules = caller.schedules().await?;
    schedules.retain(|schedule| Some(&schedule.name) > after.as_ref());
    schedules.sort_by(|a, b| a.name.cmp(&b.name));
    let next = cut(&mut schedules, PAGE).map(|last| address(Some(&last.name)));
    let content = html! {
        (heading("Schedules", "Runs that start by the clock."))
        @for schedule in &schedules { (card(&caller, schedule, after.as_deref())) }
        @if schedules.is_empty() && after.is_none() {
            (empty("No schedules yet", html! { "Make one with " code { "tollgate schedule create" } "." }))
        }
        (pager([("First page", after.as_ref().map(|_| address(None))), ("Next page", next)]))
    };
    Ok(Page::of("Schedules").show(&caller, content))
}

fn card(client: &Client, schedule: &ScheduleStatus, after: Option<&str>) -> Html {
    let ScheduleStatus { name, paused_by, started, waiting, skipped, missed, .. } = schedule;
    let is_late = schedule.next_at.is_some_and(|at| client.now().since(at).as_secs() > 60);
    html! {
        section.card.padded.stack id={ "schedule-" (name) } {
            header.title {
                h2.row { (text(name)) (badge(if paused_by.is_some() { "paused" } else { "active" })) }
                @if client.actor().has(permission::MANAGE) {
                    form.row method="post" action=(address(after)) {
                        input type="hidden" name="name" value=(name);
                        button name="order" value="trigger" { "Run now" }
                        @if paused_by.is_some() { button name="order" value="resume" { "Resume" } }
                        @else { button name="order" value="pause" { "Pause" } }
                    }
                }
            }
            @if is_late { p.banner.wait { "It is overdue: no worker that has its workflow is running." } }
            dl.facts {
                (fact("Workflow", Some(text(&schedule.workflow))))
                (fact("When", Some(html! { code { (text(&schedule.expression)) } span.muted { " in " (text(&schedule.time_zone)) } })))
                (fact("Next", schedule.next_at.map(|at| when(at, client.now()))))
                (fact("Paused by", paused_by.as_ref().map(text)))
                (fact("Last run", schedule.last_run_id.map(run_link)))
                (fact("Runs", Some(html! {
                    a href=(url("/runs", &[("q", format!("schedule={name}"))])) { (started) " started" }
                    @for (count, what) in [(waiting, "waiting"), (skipped, "skipped"), (missed, "missed")] {
                        @if *count > 0 { ", " (count) " " (what) }
                    }
                })))
            }
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Steering {
    name: String,
    order: Order,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Order {
    Pause,
    Resume,
    Trigger,
}

pub(super) async fn steer(
    caller: Caller,
    Query(Place { after }): Query<Place>,
    Form(Steering { name, order }): Form<Steering>,
) -> Result<Redirect> {
    match order {
        Order::Pause => caller.pause_schedule(&name).await?,
        Order::Resume => caller.resume_schedule(&name).await?,
        Order::Trigger => {
            return Ok(Redirect::to(&format!("/runs/{}", caller.trigger_schedule(&name).await?)));
        }
    };
    Ok(Redirect::to(&address(after.as_deref())))
}
