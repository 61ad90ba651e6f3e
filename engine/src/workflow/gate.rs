//! Approval gates, as workflow code sees them.

use std::marker::PhantomData;
use std::panic::Location;
use std::pin::Pin;
use std::task::{Context as Task, Poll, ready};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::call::call_name;
use super::command::Command;
use super::operation::Operation;
use super::scope::Outcome;
use crate::activity::Declaration;
use crate::error::shorten;
use crate::journal::{Millis, Verdict, check_name, millis};
use crate::{Action, Call, Context, Error, ErrorCode, GateId, Gated, Payload, Proposal, Result, Rule, Vote};

impl Context {
    /// Opens a gate on an action. The run waits on disk until a person decides; dropping the future withdraws it.
    ///
    /// A gate cannot be skipped:
    ///
    /// ```compile_fail,E0277
    /// # use tollgate_engine::*;
    /// const PAY: Gated<u64, ()> = Activity::once("pay").gated();
    /// async fn skip(ctx: Context) -> Result<()> {
    ///     ctx.call(PAY, &5).await
    /// }
    /// ```
    #[track_caller]
    pub fn propose<I: Serialize, O>(&self, activity: Gated<I, O>, action: &I) -> Propose<I, O> {
        Propose::new(self, activity, None, Payload::encode(action))
    }

    /// Opens a gate on one of the many actions that an activity serves. People see `name` as the action's name.
    #[track_caller]
    pub fn propose_action<I: Serialize, O>(
        &self,
        activity: Gated<I, O>,
        name: &str,
        action: &I,
    ) -> Propose<I, O> {
        Propose::new(self, activity, Some(name), Payload::encode(action))
    }

    /// Runs an approved action, with the bytes that were approved.
    ///
    /// An approval is used once:
    ///
    /// ```compile_fail,E0382
    /// # use tollgate_engine::*;
    /// async fn twice(ctx: Context, action: Approved<u64, ()>) -> Result<()> {
    ///     ctx.execute(action).await?;
    ///     ctx.execute(action).await
    /// }
    /// ```
    ///
    /// It cannot be copied:
    ///
    /// ```compile_fail,E0599
    /// # use tollgate_engine::*;
    /// fn copy(action: Approved<u64, ()>) -> Approved<u64, ()> {
    ///     action.clone()
    /// }
    /// ```
    ///
    /// Nor can it be made up:
    ///
    /// ```compile_fail,E0451
    /// # use tollgate_engine::*;
    /// fn inflate(action: Approved<u64, ()>) -> Approved<u64, ()> {
    ///     Approved { action: 1000, ..action }
    /// }
    /// ```
    #[track_caller]
    pub fn execute<I, O>(&self, approved: Approved<I, O>) -> Call<O> {
        self.call_named(Ok(approved.name), approved.activity, Ok(approved.arguments), Some(approved.gate))
    }
}

/// What a person said. A gate that expires gives an error, `gate_expired`, instead.
#[must_use]
pub enum Decision<I, O> {
    /// Yes. Pass it to [`Context::execute`].
    Approved(Approved<I, O>),
    /// No.
    Declined {
        /// Why.
        reason: String,
        /// Who declined.
        by: String,
    },
}

/// The right to run one action once. Only a gate makes one.
#[must_use = "an approved action runs only when it is passed to `Context::execute`"]
pub struct Approved<I, O> {
    action: I,
    arguments: Payload,
    name: String,
    activity: Declaration,
    gate: GateId,
    votes: Vec<Vote>,
    edited: bool,
    output: PhantomData<fn() -> O>,
}

impl<I, O> Approved<I, O> {
    /// The action that will run, after any edit.
    pub fn action(&self) -> &I {
        &self.action
    }

    /// The gate that passed it.
    pub fn gate(&self) -> GateId {
        self.gate
    }

    /// Who approved it, when, and with what notes.
    pub fn votes(&self) -> &[Vote] {
        &self.votes
    }

    /// Whether a person changed the action before approving it.
    pub fn is_edited(&self) -> bool {
        self.edited
    }
}

type Validator<I> = Box<dyn Fn(&I) -> Result<(), String> + Send + Sync>;

/// An open gate. Set its options before the next `await`.
#[must_use = "dropping a proposal withdraws its gate"]
pub struct Propose<I, O> {
    ctx: Context,
    operation: Operation,
    activity: Declaration,
    /// Kept so that the original can be offered again after an edit is refused.
    offer: Box<Offer>,
    validator: Option<Validator<I>>,
    output: PhantomData<fn() -> O>,
}

struct Offer {
    name: String,
    proposal: Proposal,
    expires_in: Option<Millis>,
}

impl Offer {
    fn command(&self) -> Command {
        Command::Gate {
            name: self.name.clone(),
            proposal: Box::new(self.proposal.clone()),
            expires_in: self.expires_in,
        }
    }
}

const MAX_TITLE_CHARS: usize = 500;

impl<I, O> Propose<I, O> {
    #[track_caller]
    fn new(ctx: &Context, activity: Gated<I, O>, action: Option<&str>, arguments: Result<Payload>) -> Self {
        let shown = action.unwrap_or(activity.name());
        let name = call_name(activity.name(), action);
        let proposal = Proposal {
            action: Action { name: shown.to_owned(), arguments: arguments.clone().unwrap_or_default() },
            title: shown.to_owned(),
            context: None,
            rules: Vec::new(),
            schema: None,
            editable: Vec::new(),
            permission: None,
            quorum: 1,
            excluded: None,
            notice: None,
        };
        let offer = Box::new(Offer { name: name.clone().unwrap_or_default(), proposal, expires_in: None });
        let command =
            name.and(arguments).map(|_| offer.command()).map_err(|e| e.about("the proposed action"));
        let operation = Operation::new(ctx, Location::caller(), command);
        Self {
            ctx: ctx.clone(),
            operation,
            activity: activity.0.declaration,
            offer,
            validator: None,
            output: PhantomData,
        }
    }

    /// One line that says what will happen.
    pub fn title(self, title: impl AsRef<str>) -> Self {
        self.set(|proposal| proposal.title = shorten(title.as_ref(), MAX_TITLE_CHARS))
    }

    /// Whatever else helps the person to judge. The activity can read it from its [approval](crate::ActivityContext::approval).
    pub fn context(self, context: &impl Serialize) -> Self {
        let context = Payload::encode(context);
        self.amend(|offer| context.map(|context| offer.proposal.context = Some(context)))
    }

    /// Records a rule that called for this gate.
    pub fn rule(self, id: impl Into<String>, description: impl Into<String>) -> Self {
        let rule = Rule { id: id.into(), description: description.into() };
        self.set(|proposal| proposal.rules.push(rule))
    }

    /// Closes the gate, with the error `gate_expired`, if nobody has decided by then. By default it never expires.
    pub fn expires_in(self, duration: Duration) -> Self {
        self.amend(|offer| {
            offer.expires_in = Some(millis(duration));
            Ok(())
        })
    }

    /// Only people who hold this permission may decide.
    pub fn permission(self, permission: impl Into<String>) -> Self {
        let permission = permission.into();
        self.amend(|offer| {
            check_name("permission", &permission).map(|()| offer.proposal.permission = Some(permission))
        })
    }

    /// This many distinct people must say yes. One no declines it.
    pub fn quorum(self, people: u32) -> Self {
        self.set(|proposal| proposal.quorum = people.max(1))
    }

    /// The person who started the run may not approve, and nor may one who forked it or made its schedule.
    pub fn exclude_requester(self) -> Self {
        let requester = self.ctx.requested_by();
        self.set(|proposal| proposal.excluded = Some(requester))
    }

    /// Lets a person change these top-level fields before approving. By default nothing can be edited.
    pub fn editable(self, fields: impl IntoIterator<Item = impl Into<String>>) -> Self
    where
        I: JsonSchema,
    {
        let fields: Vec<_> = fields.into_iter().map(Into::into).collect();
        let schema = Payload::of(&schemars::schema_for!(I));
        self.set(|proposal| {
            proposal.editable = fields;
            proposal.schema.get_or_insert(schema);
        })
    }

    /// Sets the JSON Schema that edits must satisfy, in place of the one derived from the action's type.
    pub fn schema(self, schema: &impl Serialize) -> Self {
        let schema = Payload::encode(schema);
        self.amend(|offer| schema.map(|schema| offer.proposal.schema = Some(schema)))
    }

    /// Judges an edited action before it can run. If it refuses, the original is offered again, with the reason.
    pub fn validate(mut self, validator: impl Fn(&I) -> Result<(), String> + Send + Sync + 'static) -> Self {
        self.validator = Some(Box::new(validator));
        self
    }

    fn set(self, change: impl FnOnce(&mut Proposal)) -> Self {
        self.amend(|offer| {
            change(&mut offer.proposal);
            Ok(())
        })
    }

    fn amend(mut self, change: impl FnOnce(&mut Offer) -> Result<()>) -> Self {
        let changed = change(&mut self.offer);
        self.operation.amend(|command, _| changed.map(|()| *command = self.offer.command()));
        self
    }

    /// Why an edited action may not run, if it may not.
    fn objection(&self, edited: &Result<I>) -> Option<String> {
        match edited {
            Ok(action) => self.validator.as_ref()?(action).err(),
            Err(error) => Some(error.to_string()),
        }
    }
}

impl<I: DeserializeOwned, O> Future for Propose<I, O> {
    type Output = Result<Decision<I, O>>;

    fn poll(mut self: Pin<&mut Self>, task: &mut Task<'_>) -> Poll<Self::Output> {
        let Outcome::Gate { gate, verdict, proposal, votes } = ready!(self.operation.poll_outcome(task))?
        else {
            return Poll::Pending;
        };
        let Action { name, arguments } =
            ready!(self.operation.or_diverge(proposal.decode::<Proposal>())).action;
        let mut votes: Vec<Vote> = ready!(self.operation.or_diverge(votes.decode()));
        if verdict == Verdict::Expired {
            return Poll::Ready(Err(Error::new(
                ErrorCode::GateExpired,
                format_args!("nobody decided on {name} in time"),
            )));
        }
        if verdict == Verdict::Declined {
            let (by, reason) = votes.pop().map_or_default(|vote| (vote.by, vote.note.unwrap_or_default()));
            return Poll::Ready(Ok(Decision::Declined { reason, by }));
        }
        let action = arguments.decode();
        let edited = self.offer.proposal.action.arguments.difference(&arguments).is_some();
        if let Some(reason) = edited.then(|| self.objection(&action)).flatten() {
            self.offer.proposal.notice =
                Some(format!("an edit was refused: {}", shorten(&reason, MAX_TITLE_CHARS)));
            self.operation = Operation::new(&self.ctx, self.operation.source, Ok(self.offer.command()));
            return self.poll(task);
        }
        let action = ready!(self.operation.or_diverge(action));
        let (name, activity) = (self.offer.name.clone(), self.activity);
        let approved =
            Approved { action, arguments, name, activity, gate, votes, edited, output: PhantomData };
        Poll::Ready(Ok(Decision::Approved(approved)))
    }
}
