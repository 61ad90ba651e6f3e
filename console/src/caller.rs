//! Who is behind a request.

use std::ops::Deref;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures::{Stream, StreamExt};
use tokio::sync::OwnedSemaphorePermit;
use tollgate_engine::{Client, ErrorCode};

use crate::App;
use crate::app::MAX_STREAMS;
use crate::problem::{Problem, Result};
use crate::sign_in::{SESSION, cookie};

/// How often an open stream checks that its user is still who they were.
const RECHECK: Duration = Duration::from_secs(2);

/// A client that acts as the user whose token or session came with the request, confined to what is allowed.
#[derive(Clone)]
pub(crate) struct Caller {
    client: Client,
    app: App,
    credential: Credential,
}

#[derive(Clone)]
enum Credential {
    Token(String),
    Session(String),
}

impl Credential {
    async fn holder(&self, app: &App) -> Result<Client> {
        let holder = match self {
            Self::Token(token) => app.nobody.authenticate(token).await,
            Self::Session(session) => app.nobody.authenticate_session(session).await,
        };
        holder.map_err(|error| match error.code() {
            ErrorCode::Forbidden => Problem::unauthenticated(error),
            _ => error.into(),
        })
    }
}

impl FromRequestParts<App> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self> {
        // A request with any `Authorization` is judged by that alone, which the check against forgery relies on.
        let credential = match request.headers.get(header::AUTHORIZATION) {
            Some(value) => (value.to_str().ok().and_then(|value| value.split_once(' ')))
                .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
                .map(|(_, token)| Credential::Token(token.to_owned())),
            None => cookie(app, &request.headers, SESSION).map(Credential::Session),
        };
        let credential = credential.ok_or_else(|| {
            Problem::unauthenticated("send a token in the header `Authorization: Bearer TOKEN`")
        })?;
        Ok(Self { client: credential.holder(app).await?, app: app.clone(), credential })
    }
}

impl Deref for Caller {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Caller {
    /// Sends `events` until they end, the server stops, or the user's access changes. Open streams are limited.
    pub fn stream(&self, events: impl Stream<Item = Event> + Send + 'static) -> Result<Response> {
        let (caller, place) = (self.clone(), self.place()?);
        let events = events.take_until(async move {
            caller.is_cut_off().await;
            drop(place);
        });
        let events = Sse::new(events.map(Ok::<_, !>)).keep_alive(KeepAlive::default());
        Ok(([("x-accel-buffering", "no")], events).into_response())
    }

    /// One of the places for requests that stay open.
    pub fn place(&self) -> Result<OwnedSemaphorePermit> {
        self.app.streams.clone().try_acquire_owned().map_err(|_| {
            let detail = format_args!("{MAX_STREAMS} requests are streaming or waiting already");
            Problem::new(StatusCode::TOO_MANY_REQUESTS, ErrorCode::LimitExceeded, detail)
        })
    }

    async fn is_cut_off(&self) {
        let access_changes = async {
            loop {
                tokio::time::sleep(RECHECK).await;
                if !self.credential.holder(&self.app).await.is_ok_and(|now| now.actor() == self.actor()) {
                    break;
                }
            }
        };
        self.app.stopping.run_until_cancelled(access_changes).await;
    }
}
