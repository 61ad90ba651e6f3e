//! Users, their permissions and their tokens. The store holds only a token's digest.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use super::permission::ADMIN;
use crate::journal::{check_name, millis};
use crate::store::{Transaction, Value, args};
use crate::{Actor, Client, Digest, DurationExt, Error, ErrorCode, Result, Store, Timestamp};

/// The purpose of a token that is presented as it is, with each request.
const BEARER: &str = "bearer";
/// Of the code in a sign-in link.
const SIGN_IN: &str = "sign_in";
/// Of the secret in a browser's cookie.
const SESSION: &str = "session";

/// Someone who can act with a token.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct User {
    /// The name that the journal records.
    pub name: String,
    /// What they may do.
    pub permissions: Vec<String>,
    /// How many of their tokens are still good.
    pub tokens: u64,
    /// When they were added.
    pub added_at: Timestamp,
    /// Who added them.
    pub added_by: String,
}

impl User {
    /// Refuses a name or a permission that [`Client::add_user`] would refuse in any store.
    pub fn check(name: &str, permissions: &[impl AsRef<str>]) -> Result<()> {
        user_name(name)?;
        permissions.iter().try_for_each(|permission| check_name("permission", permission.as_ref().trim()))
    }
}

/// A name in the one form that is stored, so that no two spellings count as two people. Having no colon, it cannot
/// pass for `local:…` or `run:…`.
fn user_name(name: &str) -> Result<String> {
    let name = name.trim().to_lowercase();
    check_name("user's name", &name)?;
    if !name.chars().all(|c| c.is_ascii_alphanumeric() || "._-@+".contains(c)) {
        return Err(Error::invalid("a user's name may hold only the letters a to z, digits and . _ - @ +"));
    }
    if name == Actor::worker().name() {
        return Err(Error::invalid(format_args!("the journal uses the name {name} for activities")));
    }
    Ok(name)
}

impl Client {
    /// Adds a user, and gives their first token, which cannot be shown again. Only an administrator manages users.
    pub async fn add_user(&self, name: &str, permissions: &[impl AsRef<str>]) -> Result<String> {
        self.screen("the name", [name])?;
        let (name, store) = (user_name(name)?, self.administered()?);
        let mut tx = store.begin().await?;
        let sql = "INSERT INTO tollgate.users VALUES ($1, $2, $3) ON CONFLICT DO NOTHING RETURNING name";
        if tx.query::<String>(sql, args![name.as_str(), store.now(), self.by()]).await?.is_empty() {
            return Err(Error::conflict(format_args!("there is a user {name} already")));
        }
        self.insert_grants(&mut tx, &name, permissions).await?;
        let token = self.mint(&mut tx, &name, BEARER, None).await?;
        tx.commit().await.map(|()| token)
    }

    /// Gives a user more permissions.
    pub async fn grant(&self, name: &str, permissions: &[impl AsRef<str>]) -> Result<()> {
        let (mut tx, name) = self.change_user(name).await?;
        self.insert_grants(&mut tx, &name, permissions).await?;
        tx.commit().await
    }

    /// Takes permissions from a user, who must hold them. Votes that they have cast still count.
    pub async fn revoke(&self, name: &str, permissions: &[impl AsRef<str>]) -> Result<()> {
        let (mut tx, name) = self.change_user(name).await?;
        let sql = "DELETE FROM tollgate.grants WHERE name = $1 AND permission = $2 RETURNING name";
        for permission in permissions.iter().map(|permission| permission.as_ref().trim()) {
            check_name("permission", permission)?;
            if tx.query::<String>(sql, args![name.as_str(), permission]).await?.is_empty() {
                return Err(Error::not_found(format_args!("{name} does not hold {permission}")));
            }
        }
        tx.commit().await
    }

    /// Gives a user another token, for a time or for good.
    pub async fn issue_token(&self, name: &str, lifetime: Option<Duration>) -> Result<String> {
        let (mut tx, name) = self.change_user(name).await?;
        let token = self.mint(&mut tx, &name, BEARER, lifetime).await?;
        tx.commit().await.map(|()| token)
    }

    /// Ends all of a user's tokens, sign-in codes and sessions. Their name stays taken, so that it means one person throughout the journal.
    pub async fn revoke_tokens(&self, name: &str) -> Result<()> {
        let (mut tx, name) = self.change_user(name).await?;
        tx.execute("DELETE FROM tollgate.tokens WHERE name = $1", args![name]).await?;
        tx.commit().await
    }

    /// Every user, by name.
    pub async fn users(&self) -> Result<Vec<User>> {
        let store = self.administered()?;
        let sql = "SELECT u.name, added_at, added_by, permission,
                (SELECT count(*) FROM tollgate.tokens t WHERE t.name = u.name AND purpose = $2 AND expires_at > $1)
            FROM tollgate.users u LEFT JOIN tollgate.grants g ON g.name = u.name ORDER BY u.name, permission";
        let mut users = BTreeMap::new();
        for row in store.read(sql, args![store.now(), BEARER]).await? {
            let (name, at, added_by, permission, tokens): (String, _, _, Option<String>, _) = row;
            let user = User {
                name: name.clone(),
                permissions: Vec::new(),
                tokens,
                added_at: Timestamp(at),
                added_by,
            };
            users.entry(name).or_insert(user).permissions.extend(permission);
        }
        Ok(users.into_values().collect())
    }

    /// The same client, acting as the user whose token this is, with the permissions that they now hold.
    pub async fn authenticate(&self, token: &str) -> Result<Self> {
        self.holder_of(token, BEARER).await
    }

    /// The same for the secret of a [session](Self::sign_in).
    pub async fn authenticate_session(&self, session: &str) -> Result<Self> {
        self.holder_of(session, SESSION).await
    }

    /// Gives a user a code that [signs them in](Self::sign_in) once, within a day, and is good for nothing else.
    pub async fn issue_sign_in_code(&self, name: &str) -> Result<String> {
        let (mut tx, name) = self.change_user(name).await?;
        let code = self.mint(&mut tx, &name, SIGN_IN, Some(1.days())).await?;
        tx.commit().await.map(|()| code)
    }

    /// Trades a sign-in code, which this uses up, or a token for the secret of a session. The session lasts 30 days,
    /// and no longer than the token.
    pub async fn sign_in(&self, secret: &str) -> Result<String> {
        let (digest, now) = (Digest::of(secret.trim()), self.store().now());
        let find = "SELECT name, purpose, expires_at FROM tollgate.tokens WHERE digest = $1 AND purpose <> $2 AND expires_at > $3";
        let unknown =
            || Error::new(ErrorCode::Forbidden, "that link or token is used up, expired or revoked");
        let found = self.store().read_one(find, args![&digest, SESSION, now]).await?;
        let (name, purpose, expires_at): (String, String, i64) = found.ok_or_else(unknown)?;
        // With the user locked, a second look settles any race with a revocation or with another use of the code.
        let (mut tx, name) = self.acting_as(Actor::local()).change_user(&name).await?;
        tx.query::<(String, String, i64)>(find, args![&digest, SESSION, now])
            .await?
            .pop()
            .ok_or_else(unknown)?;
        let spent = "DELETE FROM tollgate.tokens WHERE name = $1 AND (expires_at <= $2 OR (digest = $3 AND purpose = $4))";
        tx.execute(spent, args![name.as_str(), now, &digest, SIGN_IN]).await?;
        let left =
            if purpose == BEARER { Timestamp(expires_at).since(Timestamp(now)) } else { Duration::MAX };
        let session = self.mint(&mut tx, &name, SESSION, Some(left.min(30.days()))).await?;
        tx.commit().await.map(|()| session)
    }

    /// Ends a session.
    pub async fn sign_out(&self, session: &str) -> Result<()> {
        let sql = "DELETE FROM tollgate.tokens WHERE digest = $1 AND purpose = $2 RETURNING name";
        self.store().write::<String>(sql, args![&Digest::of(session), SESSION]).await.map(drop)
    }

    async fn holder_of(&self, token: &str, purpose: &str) -> Result<Self> {
        let sql =
            "SELECT t.name, permission FROM tollgate.tokens t LEFT JOIN tollgate.grants g ON g.name = t.name
            WHERE digest = $1 AND purpose = $2 AND expires_at > $3";
        let found: Vec<(String, Option<String>)> =
            self.store().glance(sql, args![&Digest::of(token.trim()), purpose, self.store().now()]).await?;
        let Some((name, _)) = found.first().cloned() else {
            return Err(Error::new(ErrorCode::Forbidden, "the token is unknown, expired or revoked"));
        };
        Ok(self.acting_as(Actor::person(name, found.into_iter().filter_map(|(_, permission)| permission))))
    }

    fn administered(&self) -> Result<&Store> {
        self.actor().require_person(ADMIN).map(|()| self.store())
    }

    async fn change_user(&self, name: &str) -> Result<(Transaction, String)> {
        let (name, mut tx) = (user_name(name)?, self.administered()?.begin().await?);
        let sql = "SELECT name FROM tollgate.users WHERE name = $1 FOR UPDATE";
        let found = tx.query(sql, args![name.as_str()]).await?.pop();
        let missing =
            || Error::not_found(format_args!("there is no user {name}; `tollgate user list` lists them"));
        Ok((tx, found.ok_or_else(missing)?))
    }

    async fn insert_grants(
        &self,
        tx: &mut Transaction,
        name: &str,
        permissions: &[impl AsRef<str>],
    ) -> Result<()> {
        let row = |permission: &str| {
            self.screen("a permission", [permission]).and(check_name("permission", permission))?;
            Ok(args![name, permission])
        };
        let rows: Vec<Vec<Value>> =
            permissions.iter().map(|one| row(one.as_ref().trim())).collect::<Result<_>>()?;
        tx.bulk("INSERT INTO tollgate.grants {rows} ON CONFLICT DO NOTHING", rows).await
    }

    /// A token is 256 random bits, so a fast hash protects it as well as a slow one would.
    async fn mint(
        &self,
        tx: &mut Transaction,
        name: &str,
        purpose: &str,
        lifetime: Option<Duration>,
    ) -> Result<String> {
        let token = format!("tollgate_{}", const_hex::encode(rand::random::<[u8; 32]>()));
        let now = self.store().now();
        let expires_at = lifetime.map_or(i64::MAX, |lifetime| now.saturating_add(millis(lifetime)));
        let sql = "INSERT INTO tollgate.tokens VALUES ($1, $2, $3, $4, $5)";
        tx.execute(sql, args![&Digest::of(&token), name, purpose, now, expires_at]).await.map(|()| token)
    }
}
