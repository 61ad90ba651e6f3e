//! A `postgres://` URL, read so that no part of its password can reach a message or a log.

use std::net::IpAddr;

use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};

use crate::{Error, Result};

/// sqlx would log any other parameter with its value, and connect without it: in the clear, for a mistyped `sslmode`.
const PARAMETERS: &[&str] = &[
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "password",
    "application_name",
    "options",
];

/// The URL's settings, and the URL without its credentials.
pub(in crate::store) fn parse(location: &str) -> Result<(PgConnectOptions, String)> {
    let (location, lower) = (location.trim(), location.trim().to_lowercase());
    let refuse = |why: &str| Err(Error::invalid(format_args!("the store's URL {why}")));
    if !["postgres://", "postgresql://"].iter().any(|scheme| lower.starts_with(scheme)) {
        return refuse("must begin with postgres://, or else be a file's path");
    }
    let rest = location.split_once("://").map_or("", |(_, rest)| rest);
    let (authority, tail) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let (path, query) = tail.split_once('?').unwrap_or((tail, ""));
    let invalid = || {
        refuse(
            "is not valid; check its port and sslmode, and percent-encode any of @ / ? # & in its password",
        )
    };
    if tail.contains(['@', '#']) {
        return invalid();
    }
    let names: Vec<_> =
        query.split('&').filter(|pair| !pair.is_empty()).filter_map(|pair| pair.split('=').next()).collect();
    if !names.iter().all(|name| PARAMETERS.contains(name)) {
        return refuse(&format!("has a parameter that is not one of {}", PARAMETERS.join(", ")));
    }
    let Ok(mut options) = location.parse::<PgConnectOptions>() else { return invalid() };
    // The usual default, `prefer`, gives the password and the journal to whoever answers, in the clear if they ask.
    let is_chosen = names.contains(&"sslmode")
        || std::env::var("PGSSLMODE").is_ok_and(|mode| mode.parse::<PgSslMode>().is_ok());
    if !is_chosen && !is_on_this_machine(&options, query) {
        options = options.ssl_mode(PgSslMode::VerifyFull);
    }
    let name = options.get_application_name().unwrap_or("tollgate").to_owned();
    // PgBouncer refuses a client that sends `extra_float_digits`.
    let options = options.application_name(&name).extra_float_digits(None).statement_cache_capacity(500);
    let shown = format!("postgres://{}{path}", authority.rsplit('@').next().unwrap_or_default());
    Ok((options.disable_statement_logging(), shown))
}

fn is_on_this_machine(options: &PgConnectOptions, query: &str) -> bool {
    // An address is connected to in place of the host, and sqlx does not give it back.
    let inherited = std::env::var("PGHOSTADDR").ok();
    let address = query.rsplit('&').find_map(|pair| pair.strip_prefix("hostaddr=")).or(inherited.as_deref());
    let host = address.unwrap_or(options.get_host());
    options.get_socket().is_some()
        || host.starts_with('/')
        || host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_elsewhere_must_prove_its_name_unless_the_url_says_otherwise() {
        let is_verified = |place: &&str| {
            let (options, _) = parse(&format!("postgres://tollgate:secret@{place}")).unwrap();
            matches!(options.get_ssl_mode(), PgSslMode::VerifyFull)
        };
        let elsewhere = [
            "db.example.com/app",
            "192.0.2.1/app",
            "localhost/app?host=db.example.com",
            "localhost/app?hostaddr=192.0.2.1",
        ];
        let here = ["localhost/app", "127.0.0.1:5433/app", "[::1]/app", "%2Frun%2Fpostgresql/app"];
        if ["PGSSLMODE", "PGHOSTADDR"].iter().all(|name| std::env::var_os(name).is_none()) {
            assert!(elsewhere.iter().all(is_verified));
            assert!(!here.iter().any(is_verified));
        }
        assert!(!is_verified(&"db.example.com/app?sslmode=disable"));
    }
}
