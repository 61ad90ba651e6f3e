//! Declaring a route once, for both the router and the OpenAPI document.

use axum::Router;
use axum::extract::Request;
use axum::response::Response;
use axum::routing::{MethodFilter, on};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use super::input::{Incoming, Input};
use super::output::Output;
use crate::App;
use crate::caller::Caller;
use crate::problem::{PROBLEM_JSON, Problem, Result};

/// A route's part of the document, as its input and output fill it in.
pub(super) struct Operation<'a> {
    pub schemas: &'a mut SchemaGenerator,
    pub parameters: Vec<Value>,
    pub json: Value,
}

impl Operation<'_> {
    pub fn schema<T: JsonSchema>(&mut self) -> Value {
        self.schemas.subschema_for::<T>().to_value()
    }

    pub fn parameter(&mut self, place: &str, name: &str, schema: Value) -> &mut Value {
        self.parameters
            .push_mut(json!({ "in": place, "name": name, "required": place == "path", "schema": schema }))
    }

    pub fn response(&mut self, status: &str, description: &str, content: Option<(&str, Value)>) {
        self.json["responses"][status]["description"] = description.into();
        if let Some((kind, schema)) = content {
            self.json["responses"][status]["content"][kind]["schema"] = schema;
        }
    }
}

/// An async function from a caller and an input to an output. Its name is the operation's id.
pub(super) trait Handler<I, O>: Copy + Send + Sync + 'static {
    fn call(self, caller: Caller, input: I) -> impl Future<Output = Result<O>> + Send;
}

impl<I, O, F, H> Handler<I, O> for H
where
    H: Fn(Caller, I) -> F + Copy + Send + Sync + 'static,
    F: Future<Output = Result<O>> + Send,
{
    fn call(self, caller: Caller, input: I) -> impl Future<Output = Result<O>> + Send {
        self(caller, input)
    }
}

pub(super) struct Api {
    prefix: &'static str,
    router: Router<App>,
    paths: Value,
    schemas: SchemaGenerator,
}

macro_rules! methods {
    ($($method:ident $filter:ident),*) => {$(
        pub fn $method<I: Input, O: Output>(self, path: &str, permission: &'static str, summary: &str, handler: impl Handler<I, O>) -> Self {
            self.add((stringify!($method), MethodFilter::$filter), path, permission, summary, handler)
        }
    )*};
}

impl Api {
    pub fn new() -> Self {
        let mut settings = SchemaSettings::draft2020_12();
        settings.definitions_path = "/components/schemas".into();
        Self { prefix: "", router: Router::new(), paths: json!({}), schemas: settings.into_generator() }
    }

    /// Puts the routes that follow under a prefix.
    pub fn under(self, prefix: &'static str) -> Self {
        Self { prefix, ..self }
    }

    methods!(get GET, post POST, delete DELETE);

    fn add<I: Input, O: Output, H: Handler<I, O>>(
        mut self,
        (method, filter): (&str, MethodFilter),
        path: &str,
        permission: &'static str,
        summary: &str,
        handler: H,
    ) -> Self {
        let (path, id) = (format!("{}{path}", self.prefix), std::any::type_name::<H>().rsplit("::").next());
        let json = json!({ "operationId": id, "summary": summary, "security": [{ "token": [permission] }] });
        let mut operation = Operation { schemas: &mut self.schemas, parameters: Vec::new(), json };
        for name in path.split('/').filter_map(|part| part.strip_circumfix('{', '}')) {
            let mut schema = json!({ "type": "string", "minLength": 1 });
            if name.ends_with("_id") {
                schema["format"] = "uuid".into();
            }
            operation.parameter("path", name, schema);
        }
        I::describe(&mut operation);
        O::describe(&mut operation);
        let problem = operation.schema::<Problem>();
        operation.response("default", "Refused or failed", Some((PROBLEM_JSON, problem)));
        let Operation { parameters, mut json, .. } = operation;
        let in_query = parameters.iter().filter(|parameter| parameter["in"] == "query");
        let known: Vec<String> =
            in_query.filter_map(|parameter| Some(parameter["name"].as_str()?.into())).collect();
        json["parameters"] = parameters.into();
        self.paths[&path][method] = json;

        // Nothing is parsed, or even received, for a caller who lacks the permission.
        let serve = move |caller: Caller, request: Request| async move {
            caller.actor().require(permission)?;
            let input = I::read(&Incoming::receive(request, &known).await?)?;
            Ok::<Response, Problem>(handler.call(caller, input).await?.respond())
        };
        Self { router: self.router.route(&path, on(filter, serve)), ..self }
    }

    pub fn finish(mut self) -> (Router<App>, Value) {
        let document = json!({
            "openapi": "3.1.0",
            "info": { "title": "Tollgate", "version": env!("CARGO_PKG_VERSION") },
            "paths": self.paths,
            "components": {
                "schemas": self.schemas.take_definitions(true),
                "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
            },
        });
        (self.router, document)
    }
}
