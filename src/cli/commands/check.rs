//! `verify` and `replay`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::{ArgGroup, Args};

use crate::cli::output::Output;
use crate::cli::text::{counted, quoted};
use crate::cli::{Failure, Outcome, Session, Table};
use crate::{Bundle, Client, ErrorCode, Fault, Keys, PublicKey, ReplayReport, Verification};

/// Check the audit: the hash chain, its signatures, the payloads' digests and the recorded outcome
#[derive(Args)]
#[command(group(ArgGroup::new("subject").required(true).multiple(true)))]
pub struct Verify {
    /// The run's id, or any part of it that is unambiguous
    #[arg(group = "subject", conflicts_with_all = ["all", "against", "bundle"])]
    run: Option<String>,
    /// Every run in the store
    #[arg(long, group = "subject")]
    all: bool,
    /// Every run, and that none in this checkpoint has been deleted or rolled back
    #[arg(long, group = "subject", value_name = "FILE")]
    against: Option<PathBuf>,
    /// The runs in this bundle, with no store
    #[arg(long, group = "subject", value_name = "FILE", conflicts_with_all = ["all", "against"])]
    bundle: Option<PathBuf>,
    /// Trust only this public key, or the one in this file; repeat it for several [default: those of `key list`]
    #[arg(long, value_name = "KEY", value_parser = super::keys::public_key)]
    trust: Vec<PublicKey>,
}

impl Verify {
    pub async fn run(self, session: &Session) -> Outcome {
        let keys = if self.trust.is_empty() { Keys::default() } else { Keys::trusting(self.trust) };
        if let Some(bundle) = self.bundle {
            return report_verification(&session.out, &Bundle::at(bundle).verify(&keys)?);
        }
        let client = session.client().await?;
        let client = Client::new(&client.store().with_keys(keys)).acting_as(client.actor().clone());
        let verification = match (&self.run, &self.against) {
            (Some(part), _) => client.verify(client.find_run(part).await?).await?,
            (_, Some(checkpoint)) => client.verify_against(checkpoint).await?,
            _ => client.verify_all().await?,
        };
        report_verification(&session.out, &verification)
    }
}

fn report_verification(out: &Output, verification: &Verification) -> Outcome {
    let Verification { ok, runs, events, fault_count, faults, file_fault, .. } = verification;
    out.answer(verification, || {
        show_faults(out, faults);
        file_fault.iter().for_each(|fault| out.line(fault));
        let count = fault_count + u64::from(file_fault.is_some());
        let found = if *ok { "the audit is intact".into() } else { counted(count, "fault") };
        out.line(format_args!("Checked {} and {}: {found}.", counted(runs, "run"), counted(events, "event")));
        let mut codes =
            faults.iter().map(|fault| fault.code).chain(file_fault.iter().map(|fault| fault.code()));
        if codes.any(|code| code == ErrorCode::UntrustedSigner) {
            out.next(
                "If you know the signer, get their key from `key show` on their machine",
                "key trust KEY",
            );
        }
    });
    if *ok { Ok(()) } else { Err(Failure::Reported) }
}

/// Replay runs on this build, with no effects and no writes
#[derive(Args)]
#[command(group(ArgGroup::new("subject").required(true)))]
pub struct Replay {
    /// The run's id, or any part of it that is unambiguous
    #[arg(group = "subject")]
    run: Option<String>,
    /// Every open run, to guard a deploy
    #[arg(long, group = "subject")]
    open: bool,
    /// The runs in this bundle, with no store
    #[arg(long, group = "subject", value_name = "FILE")]
    bundle: Option<PathBuf>,
}

impl Replay {
    pub async fn run(self, session: &Session) -> Outcome {
        if let Some(bundle) = self.bundle {
            return report_replay(&session.out, &Bundle::at(bundle).replay(&session.registry()?)?);
        }
        let client = session.client().await?;
        let report = match &self.run {
            Some(part) => client.replay(client.find_run(part).await?).await?,
            None => client.replay_open().await?,
        };
        report_replay(&session.out, &report)
    }
}

fn report_replay(out: &Output, report: &ReplayReport) -> Outcome {
    out.answer(report, || {
        show_faults(out, &report.faults);
        let found = if report.ok {
            "none diverges".into()
        } else {
            format!("this build cannot carry on {}", report.faults.len())
        };
        out.line(format_args!("Replayed {}: {found}.", counted(report.runs, "run")));
        let mut patches = BTreeMap::<&str, usize>::new();
        report.old_branches.iter().for_each(|old| *patches.entry(&old.patch).or_default() += 1);
        for (patch, count) in patches {
            let purpose = format!(
                "{} took the old branch of {patch}. To list those that are open",
                counted(count, "run")
            );
            out.next(&purpose, format_args!("runs --old-branch {}", quoted(patch)));
        }
    });
    report.ok.ok_or(Failure::Reported)
}

fn show_faults(out: &Output, faults: &[Fault]) {
    let mut table = Table::new(&["RUN", "FAULT"]);
    faults.iter().for_each(|fault| table.row(&[&fault.run_id.short(), &fault.message]));
    out.table(&mut table);
}
