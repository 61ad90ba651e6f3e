//! Shared statements as the parts of one, which takes one round trip.

use super::dialect::Parameters;
use crate::run::Commit;
use crate::store::append::{ADVANCE, CREATE, SEQUELS, advance_rows, create_rows};
use crate::store::backend::Bulk;

/// Writes the commits that are accepted, and gives their runs with their mail counts.
pub(super) fn append(commits: &[&Commit]) -> (String, Parameters) {
    let mut parameters = Parameters::default();
    let (mut parts, mut accepted) = (Vec::new(), Vec::new());
    for (name, sql, rows) in
        [("advanced", ADVANCE, advance_rows(commits)), ("created", CREATE, create_rows(commits))]
    {
        if !rows.is_empty() {
            parts.push(part(name, sql, &parameters.add_rows(&rows)));
            accepted.push(format!("SELECT * FROM {name}"));
        }
    }
    parts.push(format!("accepted AS ({})", accepted.join(" UNION ALL ")));
    for (number, (sql, rows)) in SEQUELS.into_iter().enumerate() {
        let rows = rows(commits);
        if !rows.is_empty() {
            // `IS TRUE` makes the test a hashed lookup, where a join would be a loop within a loop.
            let source =
                format!("{} WHERE (c0 IN (SELECT id FROM accepted)) IS TRUE", parameters.add_rows(&rows));
            parts.push(part(&format!("sequel_{number}"), sql, &source));
        }
    }
    (format!("WITH {} SELECT * FROM accepted", parts.join(", ")), parameters)
}

pub(super) fn together(statements: &[Bulk]) -> (String, Parameters) {
    let mut parameters = Parameters::default();
    let parts = statements.iter().enumerate();
    let parts: Vec<_> = parts
        .map(|(number, (sql, rows))| part(&format!("part_{number}"), sql, &parameters.add_rows(rows)))
        .collect();
    (format!("WITH {} SELECT", parts.join(", ")), parameters)
}

fn part(name: &str, sql: &str, rows: &str) -> String {
    format!("{name} AS ({})", sql.replace("{rows}", rows))
}
