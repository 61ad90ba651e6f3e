//! Exports the engine's `attempt` spans to OpenTelemetry. Each names its trace, so no process need remember one.

use std::mem::DropGuard;

use opentelemetry::trace::{
    Span as _, SpanContext, SpanId, Status, TraceContextExt, TraceFlags, TraceId, TraceState, Tracer,
    TracerProvider,
};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider, Span};
use tracing::Subscriber;
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing_subscriber::filter::{LevelFilter, filter_fn};
use tracing_subscriber::layer::{self, Layer};
use tracing_subscriber::registry::LookupSpan;

/// A layer that exports, if the standard variables name a collector, and a guard that sends what is left as it drops.
pub fn export<S: Subscriber + for<'a> LookupSpan<'a>>() -> Option<(impl Layer<S>, impl Drop + use<S>)> {
    ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"]
        .into_iter()
        .find_map(std::env::var_os)?;
    let exporter = opentelemetry_otlp::SpanExporter::builder().with_http().build();
    let exporter =
        exporter.inspect_err(|error| eprintln!("warning: no traces will be sent: {error}")).ok()?;
    let service = std::env::var("OTEL_SERVICE_NAME").unwrap_or_else(|_| "tollgate".into());
    let resource = Resource::builder().with_service_name(service).build();
    let provider = SdkTracerProvider::builder().with_resource(resource).with_batch_exporter(exporter).build();
    let attempts = filter_fn(|span| span.name() == "attempt" && span.target().starts_with("tollgate_engine"));
    let layer =
        Attempts(provider.tracer("tollgate")).with_filter(attempts.with_max_level_hint(LevelFilter::DEBUG));
    Some((layer, DropGuard::new(provider, |provider| _ = provider.shutdown())))
}

struct Attempts(SdkTracer);

#[derive(Default)]
struct Fields {
    trace_id: u128,
    activity: String,
    has_failed: bool,
    attributes: Vec<KeyValue>,
}

impl Visit for Fields {
    fn record_u128(&mut self, _: &Field, trace_id: u128) {
        self.trace_id = trace_id;
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "activity" => self.activity = value.to_owned(),
            "outcome" => self.has_failed = value == "failed",
            _ => {}
        }
        self.attributes.push(KeyValue::new(format!("tollgate.{field}"), value.to_owned()));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn std::fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

/// A span ends as it is dropped, along with the `tracing` span that holds it.
impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Attempts {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, spans: layer::Context<'_, S>) {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        let (trace, root) = (TraceId::from(fields.trace_id), SpanId::from(fields.trace_id as u64));
        let parent = SpanContext::new(trace, root, TraceFlags::SAMPLED, true, TraceState::NONE);
        let span = self.0.span_builder(fields.activity).with_attributes(fields.attributes);
        let span = span.start_with_context(&self.0, &Context::new().with_remote_span_context(parent));
        if let Some(holder) = spans.span(id) {
            holder.extensions_mut().insert(span);
        }
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, spans: layer::Context<'_, S>) {
        let mut fields = Fields::default();
        values.record(&mut fields);
        if let Some(holder) = spans.span(id)
            && let Some(span) = holder.extensions_mut().get_mut::<Span>()
        {
            span.set_attributes(fields.attributes);
            if fields.has_failed {
                span.set_status(Status::error("the attempt failed"));
            }
        }
    }
}
