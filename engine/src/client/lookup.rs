//! Finding a run or a gate by any unambiguous part of its id.

use std::str::FromStr;

use super::permission::READ;
use crate::store::args;
use crate::{Client, Error, GateId, Result, RunId};

impl Client {
    /// The run whose id holds `part`.
    pub async fn find_run(&self, part: &str) -> Result<RunId> {
        // Twelve digits in a row can only be the last group of an id, so the search stops at the newest that has them.
        let search = match const_hex::decode_to_array::<_, 6>(part.trim()) {
            Ok(_) => {
                "SELECT id FROM tollgate.runs WHERE substr(id, 36) = substr($1, 13, 1) AND id LIKE $1 ORDER BY id DESC LIMIT 1"
            }
            Err(_) => "SELECT id FROM tollgate.runs WHERE id LIKE $1 LIMIT 2",
        };
        self.find("run", &[search], part).await
    }

    /// The gate whose id holds `part`. Open gates are looked at first.
    pub async fn find_gate(&self, part: &str) -> Result<GateId> {
        let open = "SELECT id FROM tollgate.gates WHERE state = 'open' AND id LIKE $1 LIMIT 2";
        let any = "SELECT id FROM tollgate.gates WHERE id LIKE $1 LIMIT 2";
        // A short part could be meant for a gate that has closed, and must not land on another that is open.
        self.find("gate", &[open, any][usize::from(part.trim().len() < 12)..], part).await
    }

    pub(crate) async fn find<T: FromStr<Err = Error>>(
        &self,
        noun: &str,
        searches: &[&str],
        part: &str,
    ) -> Result<T> {
        let part = part.trim().to_lowercase();
        if let Ok(whole) = part.parse() {
            return Ok(whole);
        }
        let store = self.allowed(READ)?;
        let could_match =
            (1..=36).contains(&part.len()) && part.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
        for search in searches.iter().filter(|_| could_match) {
            match &store.read::<String>(search, args![format!("%{part}%")]).await?[..] {
                [] => {}
                [only] => return only.parse(),
                [a, b, ..] => {
                    return Err(Error::invalid(format_args!(
                        "{part} is part of several {noun}s' ids, such as {a} and {b}"
                    )));
                }
            }
        }
        Err(Error::not_found(format_args!("there is no {noun} {:?}", crate::error::shorten(&part, 64))))
    }
}
