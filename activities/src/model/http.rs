//! The one HTTP exchange that all three APIs share.

use std::time::Duration;

use async_trait::async_trait;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Client, Response, redirect, retry};
use secrecy::{ExposeSecret, SecretString};
use tollgate_engine::Digest;

use super::error::request_id;
use super::wire::{self, request_body};
use super::{Api, Model, ModelConfig, ModelError, Prompt, Reply};
use crate::config::ConfigError;
use crate::redact::Redactor;

/// The largest response that is read. The longest replies that models give are a tenth of this.
pub const MAX_REPLY_BYTES: usize = 4 << 20;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const REPLY_TIMEOUT: Duration = Duration::from_secs(600);

/// A model behind any of the three HTTP APIs.
pub struct HttpModel {
    config: ModelConfig,
    client: Client,
    /// Servers quote a key that they reject.
    own_key: Redactor,
}

impl HttpModel {
    /// A client for `config`. It follows no redirect, so `key` goes only to the configured address.
    pub fn new(config: ModelConfig, key: Option<SecretString>) -> Result<Self, ConfigError> {
        let header = |text: &str, source: &str| {
            let mut value = HeaderValue::from_str(text).map_err(|_| {
                ConfigError::new(format!("{source} holds a character that HTTP does not allow"))
            })?;
            value.set_sensitive(true);
            Ok::<_, ConfigError>(value)
        };
        let key = key.as_ref().map(ExposeSecret::expose_secret);
        let mut headers =
            HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        if config.api == Api::Anthropic {
            headers
                .insert("anthropic-version", header(&config.options.anthropic_version, "anthropic_version")?);
        }
        match (key, config.api) {
            (Some(key), Api::Anthropic) => headers.insert("x-api-key", header(key, "AGENT_MODEL_KEY")?),
            (Some(key), _) => {
                headers.insert(AUTHORIZATION, header(&format!("Bearer {key}"), "AGENT_MODEL_KEY")?)
            }
            (None, _) => None,
        };
        let client = Client::builder()
            .default_headers(headers)
            .redirect(redirect::Policy::none())
            .retry(retry::never())
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(REPLY_TIMEOUT)
            .build()
            .map_err(|error| {
                ConfigError::new(format!("cannot set up HTTP: {}", crate::with_causes(&error)))
            })?;
        Ok(Self { config, client, own_key: Redactor::new(key) })
    }
}

#[async_trait]
impl Model for HttpModel {
    fn config(&self) -> &ModelConfig {
        &self.config
    }

    async fn complete(&self, prompt: &Prompt) -> Result<Reply, ModelError> {
        let url = format!("{}/{}", self.config.url, wire::of(self.config.api).path());
        let request = request_body(&self.config, prompt);
        let request_digest = Some(Digest::of(&request));
        let response = self.client.post(url).body(request).send().await.map_err(ModelError::transport)?;
        let (status, headers) = (response.status(), response.headers().clone());
        let body = read_bounded(response).await;
        if !status.is_success() {
            return Err(ModelError::refused(status, &headers, &self.own_key.text(&body.unwrap_or_default())));
        }
        let reply = wire::parse_reply(&self.config, prompt, body?)?;
        Ok(Reply { request_id: request_id(&headers), request_digest, ..reply })
    }
}

async fn read_bounded(mut response: Response) -> Result<String, ModelError> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(ModelError::transport)? {
        if body.len() + chunk.len() > MAX_REPLY_BYTES {
            let message = format!("the model's reply is over the limit of {} MiB", MAX_REPLY_BYTES >> 20);
            return Err(ModelError { retryable: false, ..ModelError::lost(message) });
        }
        body.extend_from_slice(&chunk);
    }
    Ok(String::from_utf8_lossy_owned(body))
}
