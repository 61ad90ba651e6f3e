//! Parameters and rows, as PostgreSQL wants them. A bulk statement's rows travel as arrays, or one row as it is.

use std::sync::Arc;

use sqlx::error::BoxDynError;
use sqlx::postgres::{PgArguments, PgRow};
use sqlx::{Arguments, AssertSqlSafe, PgConnection, Row as _, TypeInfo, ValueRef};

use crate::store::sql::{Cell, Row, Value};

/// A statement's parameters, as they are gathered.
#[derive(Default)]
pub(super) struct Parameters {
    arguments: PgArguments,
    fault: Option<BoxDynError>,
}

impl Parameters {
    pub fn of(values: Vec<Value>) -> Self {
        let mut this = Self::default();
        values.iter().for_each(|value| this.add(value));
        this
    }

    fn add(&mut self, value: &Value) {
        let added = match value {
            Value::Int(number) => self.arguments.add(number),
            Value::Bool(flag) => self.arguments.add(flag),
            Value::Text(_) | Value::Json(_) => self.arguments.add(as_text(value)),
            Value::List(items) => self.arguments.add(items),
        };
        self.fault = self.fault.take().or(added.err());
    }

    fn add_array<'a>(&mut self, sample: &Value, column: impl Iterator<Item = &'a Value>) {
        let added = match sample {
            Value::Int(_) => self.arguments.add(column.map(as_int).collect::<Vec<_>>()),
            Value::Bool(_) => {
                self.arguments.add(column.map(|cell| matches!(cell, Value::Bool(true))).collect::<Vec<_>>())
            }
            _ => self.arguments.add(column.map(as_text).collect::<Vec<_>>()),
        };
        self.fault = self.fault.take().or(added.err());
    }

    /// Adds rows, and gives the query that reads them back, whose columns are `c0`, `c1` and so on. A lone row
    /// needs no arrays, and the planner then makes no join of it.
    pub fn add_rows(&mut self, rows: &[Vec<Value>]) -> String {
        let mut columns = Vec::new();
        for (index, sample) in rows.first().into_iter().flatten().enumerate() {
            columns.push(if rows.len() == 1 {
                self.add(sample);
                format!("${} AS c{index}", self.arguments.len())
            } else {
                self.add_array(sample, rows.iter().map(|row| &row[index]));
                format!("unnest(${}) AS c{index}", self.arguments.len())
            });
        }
        format!("SELECT * FROM (SELECT {}) AS given", columns.join(", "))
    }

    pub async fn run(
        self,
        connection: &mut PgConnection,
        sql: impl Into<Arc<str>>,
    ) -> sqlx::Result<Vec<Row>> {
        if let Some(fault) = self.fault {
            return Err(sqlx::Error::Encode(fault));
        }
        let rows = sqlx::query_with(AssertSqlSafe(sql.into()), self.arguments).fetch_all(connection).await?;
        rows.iter().map(cells).collect()
    }
}

fn as_int(value: &Value) -> Option<i64> {
    if let Value::Int(number) = value { *number } else { None }
}

fn as_text(value: &Value) -> Option<&str> {
    match value {
        Value::Text(text) => text.as_deref(),
        Value::Json(text) => text.as_deref(),
        _ => None,
    }
}

fn cells(row: &PgRow) -> sqlx::Result<Row> {
    let cell = |index| {
        let raw = row.try_get_raw(index)?;
        Ok(match raw.type_info().name() {
            _ if raw.is_null() => Cell::Null,
            "INT8" | "INT4" => Cell::Int(row.try_get_unchecked(index)?),
            "BOOL" => Cell::Int(row.try_get_unchecked::<bool, _>(index)?.into()),
            _ => Cell::Text(row.try_get(index)?),
        })
    };
    (0..row.len()).map(cell).collect::<sqlx::Result<Vec<_>>>().map(|cells| Row(cells.into_iter()))
}
